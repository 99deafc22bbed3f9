package controller

import (
	"context"
	"maps"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// These see objects as the cache has trimmed them.
var (
	hardwareChanged   = changed(func(n *v1alpha1.GPUNode) v1alpha1.GPUNodeStatus { return n.Status })
	planChanged       = changed(func(n *v1alpha1.GPUNode) v1alpha1.GPUNodeSpec { return n.Spec })
	allocationChanged = changed(func(c *resourceapi.ResourceClaim) resourceapi.ResourceClaimStatus { return c.Status })
	policyChanged     = changed(func(p *v1alpha1.GPUPolicy) int64 { return p.Generation })
	// labelsChanged leaves out the label that comes and goes with claims.
	labelsChanged = changed(func(n *metav1.PartialObjectMetadata) map[string]string {
		labels := maps.Clone(n.Labels)
		delete(labels, v1alpha1.InUseLabel)
		return labels
	})
)

// changed passes creations, deletions, and updates that change a part of an object.
func changed[Object, Part any](part func(Object) Part) predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		// After a gap in the watch, a replacement arrives as an update.
		return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() ||
			!equality.Semantic.DeepEqual(part(e.ObjectOld.(Object)), part(e.ObjectNew.(Object)))
	}}
}

// queue is the kind that controller-runtime gives each controller.
type queue = priorityqueue.PriorityQueue[reconcile.Request]

// onEvent handles every kind of event alike, for a handler that sets a delay or a priority.
func onEvent(handle func(context.Context, client.Object, queue)) handler.EventHandler {
	type plainQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q plainQueue) { handle(ctx, e.Object, q.(queue)) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q plainQueue) { handle(ctx, e.ObjectNew, q.(queue)) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q plainQueue) { handle(ctx, e.Object, q.(queue)) },
	}
}
