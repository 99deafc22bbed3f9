package sizes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

// AddEvents has the leader tell a refused pod if no GPU is as large as it asks.
// The stock scheduler says only that it cannot allocate the claim.
func (t *Translator) AddEvents(mgr manager.Manager, source string) error {
	recorder := mgr.GetEventRecorder(source)
	refused := predicate.NewPredicateFuncs(func(object client.Object) bool {
		pod := object.(*corev1.Pod)
		return slices.ContainsFunc(pod.Spec.ResourceClaims, sizing.IsOurs) &&
			podstate.Condition(pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
	})
	return builder.ControllerManagedBy(mgr).Named("sizes").For(&corev1.Pod{}, builder.WithPredicates(refused)).
		Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			var pod corev1.Pod
			if err := t.Server.Get(ctx, request.NamespacedName, &pod); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			cluster, err := t.cluster(ctx, pod.Namespace)
			if translation, _ := sizing.Translate(pod.DeepCopy(), cluster); translation.Unmet != "" {
				recorder.Eventf(&pod, nil, corev1.EventTypeWarning, "NoGPULargeEnough", "Scheduling", "%s", translation.Unmet)
			}
			return reconcile.Result{}, err
		}))
}
