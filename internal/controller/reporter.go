package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/policy"
)

// reportDelay lets a burst of changes share one report.
const reportDelay = 500 * time.Millisecond

// reporter writes the status of all policies in one pass over the cluster.
// Only policies, hardware and node labels start a pass. Claims never do.
type reporter struct {
	client   client.Client
	compiler *compiler
}

func addReporter(mgr manager.Manager, compiler *compiler) error {
	r := &reporter{client: mgr.GetClient(), compiler: compiler}
	return builder.ControllerManagedBy(mgr).
		Named("reporter").
		Watches(&v1alpha1.GPUPolicy{}, onEvent(reportSoon)).
		Watches(&v1alpha1.GPUNode{}, onEvent(reportSoon), builder.WithPredicates(hardwareChanged)).
		Watches(nodeMetadata(), onEvent(r.reportIfGPUNode), builder.WithPredicates(labelsChanged)).
		Complete(r)
}

func reportSoon(_ context.Context, _ client.Object, q queue) {
	q.AddAfter(request("all"), reportDelay)
}

func (r *reporter) reportIfGPUNode(ctx context.Context, node client.Object, q queue) {
	err := r.client.Get(ctx, client.ObjectKeyFromObject(node), &v1alpha1.GPUNode{}, client.UnsafeDisableDeepCopy)
	if !apierrors.IsNotFound(err) {
		reportSoon(ctx, node, q)
	}
}

func (r *reporter) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var policies v1alpha1.GPUPolicyList
	if err := r.client.List(ctx, &policies); err != nil || len(policies.Items) == 0 {
		return reconcile.Result{}, err
	}
	nodes, err := r.nodes(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	outcomes := r.compiler.compile(policies.Items).Evaluate(ctx, nodes)
	for _, p := range policies.Items {
		err = errors.Join(err, r.write(ctx, &p, outcomes[p.Name].Status()))
	}
	return reconcile.Result{}, err
}

// nodes joins each GPUNode to its Node. The result shares memory with the cache.
func (r *reporter) nodes(ctx context.Context) ([]policy.Node, error) {
	var gpuNodes v1alpha1.GPUNodeList
	if err := r.client.List(ctx, &gpuNodes, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var nodes []policy.Node
	for _, gpuNode := range gpuNodes.Items {
		node := nodeMetadata()
		if err := r.client.Get(ctx, client.ObjectKeyFromObject(&gpuNode), node); err == nil {
			nodes = append(nodes, policy.Node{Name: node.Name, Labels: node.Labels, GPUs: gpuNode.Status.GPUs})
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return nodes, nil
}

func (r *reporter) write(ctx context.Context, p *v1alpha1.GPUPolicy, found v1alpha1.GPUPolicyStatus) error {
	before := p.Status.DeepCopy()
	p.Status.SelectedGPUs, p.Status.GovernedGPUs = found.SelectedGPUs, found.GovernedGPUs
	for _, condition := range found.Conditions {
		condition.ObservedGeneration = p.Generation
		meta.SetStatusCondition(&p.Status.Conditions, condition)
	}
	if equality.Semantic.DeepEqual(before, &p.Status) {
		return nil
	}
	// If the policy has changed or gone, its watch event starts another pass.
	if err := r.client.Status().Update(ctx, p); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("write the status of policy %s: %w", p.Name, err)
	}
	return nil
}
