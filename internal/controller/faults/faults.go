// Package faults evicts the pods of failed GPUs for kerf-controller, where a GPUPolicy
// says onFault: Evict.
//
// The plugins say which GPUs have failed and who holds them, so no pod is cached, and the
// API server is asked nothing while all is well. survey.go reads those reports, faults.go
// sets the pace, claim.go deals with one claim's pods, and report.go tells of a halt.
package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

const (
	// pace is the time between the evictions of one node and the next, as in Kubernetes' node
	// lifecycle controller. A failure must also have been seen for that long. So a fault of the
	// whole fleet shows as one before any pod goes, and a new leader keeps the old one's pace.
	pace = 10 * time.Second
	// recheck is the pause before another look at pods that must stay.
	recheck = 5 * time.Minute

	// byClosed indexes the cached claims that were closed for a failure.
	byClosed    = "closedForFailure"
	causePrefix = "failure of "
)

type evictor struct {
	driver string
	// client reads from the cache, and live from the API server.
	client   client.Client
	live     client.Reader
	recorder events.EventRecorder

	// due is when to look next at each claim on a failed GPU.
	due map[claimKey]time.Time
	// visited are those of them that have had a first look.
	visited map[claimKey]bool
	// nextTurn is when pods may be evicted again.
	nextTurn time.Time
}

// Add has the leader evict. Its Events come from source.
func Add(ctx context.Context, mgr manager.Manager, driver, source string) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &resourceapi.ResourceClaim{}, byClosed, closedIndex); err != nil {
		return fmt.Errorf("watch ResourceClaims: %w", err)
	}
	all := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: "all"}}}
	})
	return builder.ControllerManagedBy(mgr).Named("faults").
		Watches(&v1alpha1.GPUPolicy{}, all).
		Watches(&v1alpha1.GPUNode{}, all, builder.WithPredicates(predicate.Funcs{UpdateFunc: concernsFailures})).
		Watches(&resourceapi.ResourceClaim{}, all, builder.WithPredicates(predicate.NewPredicateFuncs(isClosed))).
		Complete(&evictor{driver: driver, client: mgr.GetClient(), live: mgr.GetAPIReader(), recorder: mgr.GetEventRecorder(source)})
}

func concernsFailures(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*v1alpha1.GPUNode).Status, e.ObjectNew.(*v1alpha1.GPUNode).Status
	return len(before.Failures)+len(after.Failures) > 0 || len(before.GPUs) != len(after.GPUs)
}

func isClosed(claim client.Object) bool {
	return strings.HasPrefix(leaving.ClosedFor(claim), causePrefix)
}

func closedIndex(claim client.Object) []string {
	if isClosed(claim) {
		return []string{"true"}
	}
	return nil
}

func (e *evictor) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var (
		policies v1alpha1.GPUPolicyList
		nodes    v1alpha1.GPUNodeList
	)
	if err := errors.Join(e.client.List(ctx, &policies), e.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy)); err != nil {
		return reconcile.Result{}, err
	}
	s := surveyOf(nodes.Items, policies.Items)
	err := errors.Join(e.report(ctx, s, policies.Items), e.reopen(ctx, s))

	due, visited, firstLook := map[claimKey]time.Time{}, map[claimKey]bool{}, time.Now().Add(pace)
	for key := range s.stranded {
		due[key], visited[key] = cmp.Or(e.due[key], firstLook), e.visited[key]
	}
	e.due, e.visited = due, visited
	e.takeTurn(ctx, s)

	// The queue's back-off for an error would grow far beyond the pace.
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot record the state of evictions from failed GPUs")
		return reconcile.Result{RequeueAfter: pace}, nil
	}
	if len(due) == 0 {
		return reconcile.Result{}, nil
	}
	first := slices.MinFunc(slices.Collect(maps.Values(due)), time.Time.Compare)
	return reconcile.Result{RequeueAfter: max(time.Until(first), time.Until(e.nextTurn), time.Millisecond)}, nil
}

// takeTurn visits the nodes that have waited longest, until it has evicted from one.
func (e *evictor) takeTurn(ctx context.Context, s survey) {
	now := time.Now()
	// A retry that would fall due before the next turn joins its node's visit, so that a node's pods go together.
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(e.due)), func(key claimKey) bool {
		return e.due[key].After(now) && (!e.visited[key] || e.due[key].After(now.Add(pace)))
	})
	slices.SortFunc(keys, func(a, b claimKey) int {
		return cmp.Or(e.due[a].Compare(e.due[b]), cmp.Compare(a.node, b.node), cmp.Compare(a.UID, b.UID))
	})
	for len(keys) > 0 && !e.due[keys[0]].After(now) && !now.Before(e.nextTurn) {
		v := &visit{evictor: e, node: keys[0].node, evicted: map[types.UID]bool{}}
		ready := e.nodeReady(ctx, v.node)
		for _, key := range keys {
			if key.node != v.node {
				continue
			}
			pause := pace
			if ready {
				pause = v.free(ctx, key.ClaimReference, s.stranded[key])
			}
			e.due[key], e.visited[key] = time.Now().Add(pause), true
		}
		if len(v.evicted) > 0 {
			e.nextTurn = time.Now().Add(pace)
		}
		keys = slices.DeleteFunc(keys, func(key claimKey) bool { return key.node == v.node })
	}
}

// nodeReady guards against a report that is out of date, as while a node reboots.
// Kubernetes itself evicts from a node that stays away.
func (e *evictor) nodeReady(ctx context.Context, name string) bool {
	var node corev1.Node
	if err := e.live.Get(ctx, client.ObjectKey{Name: name}, &node); client.IgnoreNotFound(err) != nil {
		klog.FromContext(ctx).Error(err, "Cannot read a node that has a failed GPU", "node", name)
	}
	return podstate.NodeReady(&node)
}

// reopen lets new pods use the claims whose GPU is no longer being emptied.
func (e *evictor) reopen(ctx context.Context, s survey) error {
	var claims resourceapi.ResourceClaimList
	err := e.client.List(ctx, &claims, client.MatchingFields{byClosed: "true"})
	for _, claim := range claims.Items {
		if !s.emptying.Has(strings.TrimPrefix(leaving.ClosedFor(&claim), causePrefix)) {
			err = errors.Join(err, client.IgnoreNotFound(e.client.Patch(ctx, &claim, client.RawPatch(types.MergePatchType, leaving.Reopen()))))
		}
	}
	return err
}
