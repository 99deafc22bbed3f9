package scaler

import (
	"fmt"
	"math"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// defaultTolerance is that of kube-controller-manager's --horizontal-pod-autoscaler-tolerance.
const defaultTolerance = 0.1

// hpa is what the HorizontalPodAutoscaler goes by, besides the value.
//
// It asks for value/target replicas, rounded up. But while that is within its tolerance of the
// pods that exist, it asks for those, a rollout's surge included (GetExternalPerPodMetricReplicas).
// The rollout then surges again, and so on.
type hpa struct {
	// existing is the target's status.replicas.
	existing int
	down, up float64
}

func hpaOf(scaledObject *unstructured.Unstructured, scale *autoscalingv1.Scale) hpa {
	// Under a formula the HPA sees neither the value nor the target.
	if formula, _, _ := unstructured.NestedString(scaledObject.Object, "spec", "advanced", "scalingModifiers", "formula"); formula != "" {
		return hpa{}
	}
	tolerance := func(direction string) float64 {
		given, _, _ := unstructured.NestedFieldNoCopy(scaledObject.Object, "spec", "advanced", "horizontalPodAutoscalerConfig", "behavior", direction, "tolerance")
		if quantity, err := resource.ParseQuantity(fmt.Sprint(given)); err == nil {
			return quantity.AsApproximateFloat64()
		}
		return defaultTolerance
	}
	return hpa{existing: int(scale.Status.Replicas), down: tolerance("scaleDown"), up: tolerance("scaleUp")}
}

// steer returns a value that makes the HPA ask for what it would without the extra pods of a rollout. Where
// there is none, and no replica is needed, it returns false: without a value the HPA holds.
func (h hpa) steer(value, target float64, replicas int) (float64, bool) {
	if h.existing <= replicas {
		return value, true
	}
	// margin is more than what KEDA's rounding to thousandths does to value/target.
	margin := 1e-6 + 0.001*float64(h.existing+1)/target
	asked := value / target
	if asked <= float64(replicas)*(1+h.up) {
		asked = min(asked, float64(replicas))
	}
	wanted, adoptsFrom := math.Ceil(asked), float64(h.existing)*(1-h.down)-margin
	switch {
	case asked < adoptsFrom || wanted >= float64(h.existing):
		return min(value, wanted*target), true
	case adoptsFrom-margin > wanted-1:
		return adoptsFrom * target, true
	}
	// A load that has really grown may get the surge too. That ends once the load is out of tolerance.
	return value, wanted > float64(replicas)
}
