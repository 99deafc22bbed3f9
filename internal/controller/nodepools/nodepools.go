// Package nodepools has node autoscalers add the nodes that pending GPU pods need.
//
// Autoscalers cannot tell what a claim needs of a node that does not exist. So each
// round works out what every GPUNodePool's node would publish (pool.go, learn.go), which
// pods such a node would help (pods.go, fit.go), and the cheapest nodes that hold them
// (plan.go). For each it keeps a stand-in: a pod without GPUs that fits only on a new node
// of that pool (standin.go, requests.go). A gang gets all its nodes or none (gangs.go, gangplan.go, domains.go).
// All that has to outlive a restart is in those and the pools' status.
package nodepools

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/policy"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

const (
	// interval is the time between rounds, while there is a pool.
	interval = 2 * time.Second
	// longestBatch is how long requests are put off while more pods keep coming.
	longestBatch = 10 * time.Second
	// settleTime is ample for a scheduler to try its pods on a node that has room.
	settleTime = time.Minute
	// asideTime is how long a pool gets no request after a failed launch.
	asideTime = 5 * time.Minute
	// barTime is how long a pod gets no node like the empty one that it did not take.
	barTime = 30 * time.Minute
)

// Options are what the stand-ins and the nodes to come depend on.
type Options struct {
	Driver, Namespace string
	// Image runs kerf-controller.
	Image       string
	PullPolicy  corev1.PullPolicy
	PullSecrets []string
	// User is the controller's, which its namespace is known to admit.
	User int64
	// Overlap says that plugins publish all forms of a GPU side by side.
	Overlap bool
	// TopologyLevels are node labels, the widest first.
	TopologyLevels []string
	// Policies compiles the cluster's.
	Policies func([]v1alpha1.GPUPolicy) *policy.Set
}

// requester is what lasts from one round to the next.
type requester struct {
	Options
	// client reads from the cache, and server from the API server.
	client   client.Client
	server   client.Reader
	recorder events.EventRecorder
	now      func() time.Time

	// fleet has a machine for each pool, and for each node that was read.
	fleet     *fleet.Fleet
	templates map[string]*template
	// learntAt is the state of the node from which each pool last learnt.
	learntAt map[types.UID]string
	// provenBy is the node that showed each pool's taints.
	provenBy map[types.UID]types.UID
	pods     map[types.UID]*pod
	gangs    map[gangs.Key]*waitingGang
	// gangMovedAt is when members of a gang last stopped waiting.
	gangMovedAt time.Time
	// readings are the nodes whose machines are in the fleet.
	readings map[string]*reading
	// emptySince has the pools' nodes that hold no claim.
	emptySince map[string]time.Time
	// batchStart is zero unless pods came in the last round.
	batchStart time.Time
	// noStandIns spares idle rounds a request.
	noStandIns bool
	// lastNamed is the time in the newest stand-in's name.
	lastNamed time.Time
	// failures outlast a status that the cache does not show yet.
	failures map[types.UID]*v1alpha1.LaunchFailure
}

// Add runs the rounds on the leader.
func Add(mgr manager.Manager, program string, options Options) error {
	r := newRequester(options, mgr.GetClient(), mgr.GetAPIReader(), mgr.GetEventRecorder(program))
	everything := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return make([]reconcile.Request, 1) })
	return builder.ControllerManagedBy(mgr).Named("nodepools").
		Watches(&v1alpha1.GPUNodePool{}, everything, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(atStart).
		Complete(r)
}

func newRequester(options Options, cached client.Client, server client.Reader, recorder events.EventRecorder) *requester {
	return &requester{
		Options: options, client: cached, server: server, recorder: recorder, now: time.Now,
		fleet: fleet.New(options.Driver, fleet.StoredFeatures), templates: map[string]*template{},
		learntAt: map[types.UID]string{}, provenBy: map[types.UID]types.UID{}, failures: map[types.UID]*v1alpha1.LaunchFailure{},
		pods: map[types.UID]*pod{}, emptySince: map[string]time.Time{}, readings: map[string]*reading{},
	}
}

// Reconcile keeps its pace after an error, which one pool or pod may cause for long.
func (r *requester) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var pools v1alpha1.GPUNodePoolList
	if err := r.client.List(ctx, &pools); err != nil {
		return reconcile.Result{}, err
	}
	err := r.round(ctx, pools.Items)
	if len(pools.Items) == 0 {
		return reconcile.Result{}, err
	}
	if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot finish a round of node requests, and will try again")
	}
	return reconcile.Result{RequeueAfter: interval}, nil
}

// round is the cluster at one moment.
type round struct {
	*requester
	at    time.Time
	pools []*pool
	// strays are nodes that have Kerf's marks, and no pool.
	strays []*node
	// partial says that some pending pods have yet to be read.
	partial bool
	// events counts those that were raised.
	events int
}

func (r *requester) round(ctx context.Context, objects []v1alpha1.GPUNodePool) error {
	s := &round{requester: r, at: r.now()}
	// 1. Read the pools, with their nodes and the requests under way.
	if err := s.readPools(ctx, objects); err != nil {
		return fmt.Errorf("read the pools: %w", err)
	}
	// 2. Mark the nodes that have come, before their stand-ins go: others could follow them there.
	marked := s.markNodes(ctx)
	if err := s.readStandIns(ctx); err != nil {
		return errors.Join(marked, fmt.Errorf("follow the requested nodes: %w", err))
	}
	// 3. Ask for what the pending pods lack, and withdraw what none needs.
	return errors.Join(marked, s.plan(ctx), s.writeStatus(ctx))
}

// atStart runs one round even without pools, to remove what deleted ones have left.
var atStart = source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	queue.Add(reconcile.Request{})
	return nil
})
