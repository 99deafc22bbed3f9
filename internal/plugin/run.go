// Package plugin is kerf-plugin: it joins a node's GPUs to its kubelet and to
// the API server.
package plugin

import (
	"context"
	"fmt"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/internal/carve"
	"github.com/kerf-gpu/kerf/internal/claimspec"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/inventory"
	"github.com/kerf-gpu/kerf/internal/ledger"
	"github.com/kerf-gpu/kerf/internal/prepare"
	"github.com/kerf-gpu/kerf/internal/publish"
	"github.com/kerf-gpu/kerf/internal/record"
)

// node is the plugin's parts, joined.
type node struct {
	options   Options
	client    kubernetes.Interface
	ledger    *ledger.Ledger
	inventory *inventory.Inventory
	preparer  *prepare.Preparer
	publisher *publish.Publisher
	kubelet   *kubeletService
	notices   *notices
	metrics   *metrics
	// changes wakes the goroutine that publishes.
	changes chan struct{}
}

// Run serves the node until ctx ends. It waits for neither the GPU driver nor
// the API server before it serves the kubelet, so that pods can always end.
func Run(ctx context.Context, options Options, config *rest.Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lock, err := lockNode(ctx, options.stateDir())
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := installHook(options.HookBinary, options.hookPath()); err != nil {
		return fmt.Errorf("install %s: %w", hookName, err)
	}
	n, err := newNode(ctx, options, config)
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.serveHTTP(ctx) })
	group.Go(func() error { return n.inventory.Run(ctx) })
	group.Go(func() error { return n.kubelet.serve(ctx, options, n.client) })
	group.Go(func() error { return n.keepPublished(ctx) })
	group.Go(func() error {
		wait.JitterUntilWithContext(ctx, n.preparer.Collect, options.CollectInterval, 0.2, true)
		return nil
	})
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
	state, err := ledger.Open(options.stateDir(), specs.Backups())
	if err != nil {
		return nil, err
	}
	n := &node{
		options: options,
		client:  client,
		ledger:  state.Ledger,
		notices: newNotices(ctx, client, options.NodeName),
		metrics: newMetrics(),
		changes: make(chan struct{}, 1),
	}
	for _, repair := range state.Repairs {
		n.notices.raise(notice{"RecordRepaired", repair})
	}
	n.inventory = inventory.New(inventory.Config{
		HostRoot:   options.HostRoot,
		DriverRoot: options.DriverRoot,
		HookPath:   options.hookPath(),
		Journal:    state.Journal,
		Want:       n.want,
		Changed:    n.changed,
		Interval:   options.ScanInterval,
		Deadline:   options.GPUDeadline,
	})
	n.preparer = &prepare.Preparer{
		Driver:    options.DriverName,
		Pool:      options.NodeName,
		Inventory: n.inventory,
		Ledger:    state.Ledger,
		Specs:     specs,
		Claims:    client.ResourceV1(),
		Proc:      filepath.Join(options.HostRoot, "proc"),
		Patience:  options.RetryFor,
		Observer:  n,
	}
	n.publisher = &publish.Publisher{Client: client, Driver: options.DriverName, Node: options.NodeName, Failed: n.publishFailed}
	n.kubelet = &kubeletService{preparer: n.preparer}
	return n, nil
}

func (n *node) want(g *gpu.GPU) carve.Want {
	return carve.Want{Held: n.ledger.Held(g.UUID)}
}

// Prepared makes the node report on a claim.
func (n *node) Prepared(record.Claim, error) { n.changed() }

// Releasing makes the node report on a claim.
func (n *node) Releasing(record.Claim) { n.changed() }

func (n *node) changed() {
	select {
	case n.changes <- struct{}{}:
	default:
	}
}
