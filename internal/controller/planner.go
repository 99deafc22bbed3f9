package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/policy"
)

const (
	plannerWorkers = 8
	// cacheRetry is how long a lagging cache is given before the next try.
	cacheRetry = 250 * time.Millisecond
)

var errCacheLags = errors.New("the cache is behind the API server")

// planner writes each GPUNode's spec: the policy for each GPU, and the claims that are
// allocated there. It starts only once all of its caches have synced.
type planner struct {
	// client reads from the cache, and server from the API server.
	client   client.Client
	server   client.Reader
	compiler *compiler
}

func addPlanner(ctx context.Context, mgr manager.Manager, compiler *compiler) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &resourceapi.ResourceClaim{}, byNode, nodesOf); err != nil {
		return fmt.Errorf("watch ResourceClaims: %w", err)
	}
	p := &planner{client: mgr.GetClient(), server: mgr.GetAPIReader(), compiler: compiler}
	return builder.ControllerManagedBy(mgr).
		Named("planner").
		WithOptions(controller.Options{MaxConcurrentReconciles: plannerWorkers}).
		For(&v1alpha1.GPUNode{}, builder.WithPredicates(predicate.Or(hardwareChanged, planChanged))).
		Watches(nodeMetadata(), &handler.EnqueueRequestForObject{}, builder.WithPredicates(labelsChanged)).
		Watches(&resourceapi.ResourceClaim{}, handler.EnqueueRequestsFromMapFunc(requestsForClaim), builder.WithPredicates(allocationChanged)).
		Watches(&v1alpha1.GPUPolicy{}, onEvent(p.replanAll), builder.WithPredicates(policyChanged)).
		Complete(p)
}

// replanAll queues every node behind those whose claims change, since pods wait for those.
func (p *planner) replanAll(ctx context.Context, _ client.Object, q queue) {
	var nodes v1alpha1.GPUNodeList
	if err := p.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot list the cached GPUNodes")
	}
	for _, node := range nodes.Items {
		q.AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, request(node.Name))
	}
}

func (p *planner) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var node v1alpha1.GPUNode
	if err := p.client.Get(ctx, req.NamespacedName, &node); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	allocations, err := allocationsOn(ctx, p.client, node.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	// The allocations go out even when the plan has to stay as it is.
	plan, planErr := p.plan(ctx, &node)
	if err := p.write(ctx, &node, v1alpha1.GPUNodeSpec{GPUs: plan, Allocations: allocations}); err != nil {
		return reconcile.Result{}, err
	}
	if errors.Is(planErr, errCacheLags) {
		return reconcile.Result{RequeueAfter: cacheRetry}, nil
	}
	// Without its Node, a GPUNode has no labels to plan by. The Node's arrival queues it again.
	return reconcile.Result{}, client.IgnoreNotFound(planErr)
}

// plan resolves the policies for a node's GPUs. With an error, it returns the
// plan that the node already has.
func (p *planner) plan(ctx context.Context, gpuNode *v1alpha1.GPUNode) ([]v1alpha1.GPUPlan, error) {
	var (
		current  = gpuNode.Spec.GPUs
		node     = nodeMetadata()
		policies v1alpha1.GPUPolicyList
	)
	if err := p.client.Get(ctx, client.ObjectKeyFromObject(gpuNode), node); err != nil {
		return current, err
	}
	if err := p.client.List(ctx, &policies, client.UnsafeDisableDeepCopy); err != nil {
		return current, err
	}
	plan := p.compiler.compile(policies.Items).Plan(ctx, policy.Node{Name: node.Name, Labels: node.Labels, GPUs: gpuNode.Status.GPUs})
	plan = append(plan, plansOfVanished(gpuNode)...)
	if equality.Semantic.DeepEqual(plan, current) {
		return current, nil
	}
	if err := p.confirm(ctx, node, revisionOf(policies.Items)); err != nil {
		return current, err
	}
	return plan, nil
}

// plansOfVanished keeps the last plan of each failed GPU that the node can no longer
// describe: no policy can select it, and its pods still need to know theirs.
func plansOfVanished(node *v1alpha1.GPUNode) []v1alpha1.GPUPlan {
	return slices.DeleteFunc(slices.Clone(node.Spec.GPUs), func(plan v1alpha1.GPUPlan) bool {
		return slices.ContainsFunc(node.Status.GPUs, func(g v1alpha1.GPUStatus) bool { return g.UUID == plan.UUID }) ||
			!slices.ContainsFunc(node.Status.Failures, func(f v1alpha1.GPUFailure) bool { return f.UUID == plan.UUID })
	})
}

// confirm checks a new plan's inputs with the API server. Each kind has its own
// watch, so a GPUNode can arrive before the policy or label that withholds it,
// though these were written first.
func (p *planner) confirm(ctx context.Context, cachedNode *metav1.PartialObjectMetadata, cachedPolicies revision) error {
	node := nodeMetadata()
	if err := p.server.Get(ctx, client.ObjectKeyFromObject(cachedNode), node); err != nil {
		return fmt.Errorf("confirm the node's labels: %w", err)
	}
	var policies metav1.PartialObjectMetadataList
	policies.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("GPUPolicyList"))
	if err := p.server.List(ctx, &policies); err != nil {
		return fmt.Errorf("confirm the policies: %w", err)
	}
	if !maps.Equal(node.Labels, cachedNode.Labels) || !maps.Equal(revisionOf(policies.Items), cachedPolicies) {
		return errCacheLags
	}
	return nil
}

// write replaces whichever lists of the spec differ. The patch names no resource
// version: the spec has one writer, and the plugin's status writes must not fail it.
func (p *planner) write(ctx context.Context, node *v1alpha1.GPUNode, spec v1alpha1.GPUNodeSpec) error {
	if equality.Semantic.DeepEqual(node.Spec, spec) {
		return nil
	}
	before := &v1alpha1.GPUNode{ObjectMeta: node.ObjectMeta, Spec: node.Spec}
	after := &v1alpha1.GPUNode{ObjectMeta: node.ObjectMeta, Spec: spec}
	if err := p.client.Patch(ctx, after, client.MergeFrom(before)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("write the plan: %w", err)
	}
	klog.FromContext(ctx).V(1).Info("Wrote the plan", "gpus", len(spec.GPUs), "allocations", len(spec.Allocations))
	return nil
}
