package faults

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

var (
	factory = promauto.With(metrics.Registry)

	evictions = factory.NewCounter(prometheus.CounterOpts{Name: "kerf_fault_evictions_total", Help: "Pods evicted from failed GPUs."})
	// halted has no series until it is set, so a replica that does not lead exports none.
	halted = factory.NewGaugeVec(prometheus.GaugeOpts{Name: "kerf_fault_evictions_halted", Help: "1 while so many GPUs have failed that no pod is evicted."}, nil)
)

// report says in the metric, and on each policy that evicts, whether evictions have halted.
func (e *evictor) report(ctx context.Context, s survey, policies []v1alpha1.GPUPolicy) (err error) {
	value, condition := 0.0, metav1.Condition{Type: v1alpha1.PolicyEvictionsHalted, Status: metav1.ConditionFalse, Reason: "WithinLimit"}
	if s.halted {
		value, condition.Status, condition.Reason = 1, metav1.ConditionTrue, "TooManyFailures"
		condition.Message = fmt.Sprintf("%d of the cluster's %d GPUs have failed, so no pod is evicted until fewer than %d%% have; look for a common cause, and empty single GPUs with kerf drain",
			s.failed, s.gpus, haltPercent)
	}
	halted.WithLabelValues().Set(value)
	for i := range policies {
		err = errors.Join(err, e.setCondition(ctx, &policies[i], condition))
	}
	return err
}

func (e *evictor) setCondition(ctx context.Context, policy *v1alpha1.GPUPolicy, condition metav1.Condition) error {
	conditions := &policy.Status.Conditions
	wasHalted, evicts := meta.IsStatusConditionTrue(*conditions, condition.Type), policy.Spec.OnFault == v1alpha1.OnFaultEvict
	condition.ObservedGeneration = policy.Generation
	if changed := evicts && meta.SetStatusCondition(conditions, condition) || !evicts && meta.RemoveStatusCondition(conditions, condition.Type); !changed {
		return nil
	}
	switch err := e.client.Status().Update(ctx, policy); {
	case apierrors.IsConflict(err):
		// The policy's watch event starts another pass.
	case err != nil:
		return client.IgnoreNotFound(err)
	case evicts && !wasHalted && condition.Status == metav1.ConditionTrue:
		e.recorder.Eventf(policy, nil, corev1.EventTypeWarning, "EvictionsHalted", "Evict", "%s", condition.Message)
	case evicts && wasHalted && condition.Status == metav1.ConditionFalse:
		e.recorder.Eventf(policy, nil, corev1.EventTypeNormal, "EvictionsResumed", "Evict", "Pods are evicted from failed GPUs again")
	}
	return nil
}
