package gangs

import (
	"errors"

	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Declaration is what a PodGroup says.
type Declaration struct {
	// Min is how many members must start together. It is 0 for a group that is no gang.
	Min int
	// Required is a node label, or empty.
	Required string
	// EvictsSingly says that the group outlives the loss of a member.
	EvictsSingly bool
	// NamesTier says that it requires a tier of Volcano's HyperNodes, for which Kerf knows no label.
	NamesTier bool
}

// DeclarationOf reads Kubernetes' PodGroup.
func DeclarationOf(group *schedulingv1beta1.PodGroup) *Declaration {
	d := &Declaration{EvictsSingly: group.Spec.SchedulingPolicy.Gang == nil}
	if gang := group.Spec.SchedulingPolicy.Gang; gang != nil {
		d.Min = int(gang.MinCount)
	}
	if constraints := group.Spec.SchedulingConstraints; constraints != nil && len(constraints.Topology) > 0 {
		d.Required = constraints.Topology[0].Key
	}
	return d
}

// Decode reads the PodGroup of any kind.
func Decode(kind Kind, object *unstructured.Unstructured) (*Declaration, error) {
	if kind == Kubernetes {
		var group schedulingv1beta1.PodGroup
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &group)
		return DeclarationOf(&group), err
	}
	least, _, err := unstructured.NestedInt64(object.Object, "spec", "minMember")
	mode, _, modeErr := unstructured.NestedString(object.Object, "spec", "networkTopology", "mode")
	return &Declaration{Min: int(max(0, least)), NamesTier: mode == "hard"}, errors.Join(err, modeErr)
}
