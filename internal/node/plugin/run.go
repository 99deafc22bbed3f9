// Package plugin is kerf-plugin: it joins the other packages under node to each
// other, to the kubelet and to the API server. Its files fall into four groups:
//
//   - Starting and wiring: command.go, options.go and run.go.
//   - Serving claims: kubelet.go takes the kubelet's calls, wants.go tells each
//     GPU's worker what to carve, and review.go notices new allocations.
//   - Finding what is wrong: troubles.go for a GPU, outages.go and obstacles.go for
//     the node, occupants.go for stray processes, overruns.go for containers above their
//     memory, and pauses.go after a failed Prepare.
//   - Reporting: view.go takes a snapshot of all that, and reporting.go turns it into
//     ResourceSlices, the GPUNode's status, claims' statuses, device health and Events.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/claimstatus"
	"github.com/kerf-gpu/kerf/internal/node/gpunode"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/limits"
	"github.com/kerf-gpu/kerf/internal/node/mps"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/podsync"
	"github.com/kerf-gpu/kerf/internal/node/preflight"
	"github.com/kerf-gpu/kerf/internal/node/prepare"
	"github.com/kerf-gpu/kerf/internal/node/publish"
	"github.com/kerf-gpu/kerf/internal/node/state"
	"github.com/kerf-gpu/kerf/internal/node/usage"
	"github.com/kerf-gpu/kerf/internal/node/usage/access"
	"github.com/kerf-gpu/kerf/internal/node/wake"
)

// node is the plugin's parts, joined.
type node struct {
	options      Options
	started      time.Time
	client       kubernetes.Interface
	reservations *state.Reservations
	inventory    *inventory.Inventory
	preparer     *prepare.Preparer
	kubelet      *kubeletService
	usage        *usage.Tracker
	strays       *usage.Strays
	limits       *limits.Enforcer

	hooks       *hooks
	certificate access.Certificate

	plan *gpunode.Plan
	// lastHints holds a carve.Want for each GPU's UUID.
	lastHints sync.Map
	server    atomic.Pointer[publish.Server]
	obstacles atomic.Pointer[[]preflight.Obstacle]
	runtime   atomic.Pointer[preflight.Runtime]
	outages   atomic.Pointer[outages]
	pauses    *pauses
	// drains is nil until the Node has been seen.
	drains atomic.Pointer[leaving.Drains]

	// replanned wakes the goroutine that reviews claims, which sets reviewed after its first round.
	replanned wake.Signal
	reviewed  atomic.Bool

	// changes wakes the goroutine that reports, through the writers below.
	changes     wake.Signal
	publisher   *publish.Publisher
	gpuNode     *gpunode.Syncer
	claimStatus *claimstatus.Writer
	podSync     *podsync.Requester
	notices     *notices
	metrics     *metrics
}

// Run serves the node until ctx ends. It waits for neither the GPU driver nor
// the API server before it serves the kubelet, so that pods can always end.
// To let go of a driver, it replaces the process.
func Run(ctx context.Context, options Options, config *rest.Config) error {
	err := serve(ctx, options, config)
	switch {
	case !errors.Is(err, inventory.ErrMustUnload):
		return err
	case ctx.Err() != nil:
		return nil
	default:
		return reexec(klog.FromContext(ctx), err)
	}
}

func serve(ctx context.Context, options Options, config *rest.Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lock, err := lockNode(ctx, options.stateDir())
	if err != nil {
		return err
	}
	defer lock.Close()
	n, err := newNode(ctx, options, config)
	if err != nil {
		return err
	}
	n.findObstacles(ctx)
	n.findOutages(ctx)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.serveProbes(ctx) })
	group.Go(func() error { return n.serveUsage(ctx) })
	group.Go(func() error { return n.useDriver(ctx) })
	group.Go(func() error {
		return n.keepChecking(ctx, func() {
			group.Go(func() error { return n.kubelet.serve(ctx, options, n.client) })
			group.Go(func() error { return n.publisher.Run(ctx) })
		})
	})
	for _, loop := range []func(context.Context){
		n.keepProbing, n.keepReporting, n.keepCollecting, n.keepRefreshing, n.keepFollowingPods, n.keepFindingOutages,
		n.keepInstalling, n.keepReviewing, n.keepHearingStarts, n.gpuNode.Run, n.claimStatus.Run, n.podSync.Run,
	} {
		group.Go(func() error {
			loop(ctx)
			return nil
		})
	}
	return group.Wait()
}

func newNode(ctx context.Context, options Options, config *rest.Config) (*node, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	specs, err := claimspec.Open(options.CDIDir, options.DriverName)
	if err != nil {
		return nil, err
	}
	stored, err := state.Open(options.stateDir(), specs.Backups())
	if err != nil {
		return nil, err
	}
	monitor, setAside, err := health.Open(filepath.Join(options.stateDir(), "faults"), options.Health)
	if err != nil {
		return nil, err
	}
	n := &node{
		options:      options,
		hooks:        installHooks(options.HookBinary, options.stateDir()),
		started:      time.Now(),
		client:       client,
		reservations: stored.Reservations,
		plan:         gpunode.New(),
		notices:      newNotices(ctx, client, options.NodeName),
		changes:      wake.New(),

		replanned: wake.New(),
	}
	if n.certificate, err = access.OpenCertificate(ctx, options.keyPath(), options.NodeName); err != nil {
		return nil, fmt.Errorf("make a TLS certificate: %w", err)
	}
	n.usage = usage.NewTracker(usage.Config{
		Interval: options.SampleInterval, HostRoot: options.HostRoot, DCGM: options.DCGMNames, Clock: clock.RealClock{},
	}, stored.Reservations.Claims())
	n.strays = &usage.Strays{HostRoot: options.HostRoot, Interval: min(2*time.Second, options.ScanInterval), ClaimsOn: stored.Reservations.ClaimsOn, Changed: n.changed}
	n.limits, n.metrics = n.newEnforcer(), n.newMetrics()
	for _, repair := range append(stored.Repairs, setAside...) {
		n.notices.raise(notice{"RecordRepaired", repair})
	}
	n.inventory = inventory.New(inventory.Config{
		HostRoot:   options.HostRoot,
		DriverRoot: options.DriverRoot,
		HookPath:   options.hookPath(),
		HooksErr:   n.hooks.Err,
		Journal:    stored.Journal,
		Health:     monitor,
		Want:       n.want,
		Claims:     n.claimsFor,
		Sample:     n.sample,
		Changed:    n.changed,
		Interval:   options.ScanInterval,
		Deadline:   options.GPUDeadline,
	})
	n.preparer = &prepare.Preparer{
		Driver:       options.DriverName,
		Pool:         options.NodeName,
		Inventory:    n.inventory,
		Reservations: stored.Reservations,
		Specs:        specs,
		MPS:          mps.Directory(options.MPSDir),
		Claims:       client.ResourceV1(),
		Core:         client.CoreV1(),
		Proc:         filepath.Join(options.HostRoot, "proc"),
		Patience:     options.RetryFor,
		Grace:        options.ScanInterval,
		Policy:       n.policy,
		Occupied:     n.occupied,
		Observer:     n,
	}
	n.publisher = publish.NewPublisher(publish.PublisherConfig{
		Client: client, Driver: options.DriverName, Node: options.NodeName, Failed: n.publishFailed, Changed: n.changed,
	})
	n.claimStatus = claimstatus.NewWriter(client.ResourceV1(), options.DriverName, options.NodeName)
	n.pauses = newPauses(clock.RealClock{}, n.changed)
	n.podSync = podsync.NewRequester(client, options.DriverName, options.NodeName)
	n.kubelet = &kubeletService{
		preparer: n.preparer, obstructed: n.obstructed, prepared: n.learnFrom, changed: n.changed,
		podSync: n.podSync, metrics: n.metrics, failures: newFailures(options.DriverName),
	}
	n.gpuNode, err = gpunode.NewSyncer(n.plan, config, client.CoreV1(), options.Fullname, options.NodeName, n.planChanged)
	return n, err
}

func (n *node) keepCollecting(ctx context.Context) {
	wait.JitterUntilWithContext(ctx, n.preparer.Collect, n.options.CollectInterval, 0.2, true)
}

func (n *node) keepInstalling(ctx context.Context) {
	n.hooks.keepTrying(ctx, min(5*time.Second, n.options.ScanInterval), n.changed)
}

func (n *node) keepRefreshing(ctx context.Context) {
	wait.UntilWithContext(ctx, n.preparer.Refresh, min(2*time.Second, n.options.ScanInterval))
}

func (n *node) keepFollowingPods(ctx context.Context) {
	n.usage.FollowPods(ctx, n.client.ResourceV1(), n.podsDir())
}

func (n *node) sample(ctx context.Context, describe func() *gpu.GPU, meter *nvidia.Meter, layout func() gpu.Layout) {
	guard := n.limits.Guard(describe, meter.Limiter())
	defer guard.Close()
	var search sync.WaitGroup
	defer search.Wait()
	twin := meter.Twin()
	// One list of the processes serves both the limits and the search for strays.
	contexts := func() ([]gpu.Context, error) {
		listed, err := twin.Contexts()
		if err == nil {
			guard.Look(ctx, listed)
		}
		return listed, err
	}
	search.Go(func() { n.strays.Watch(ctx, describe().UUID, contexts, layout) })
	n.usage.Watch(ctx, describe, meter, layout)
}

func (n *node) changed() {
	n.changes.Send()
}
