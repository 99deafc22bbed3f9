package nodepools

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// check finds the slips in a pool's spec that its schema cannot.
func (s *round) check(p *pool) error {
	all := labels.Merge(p.Spec.Labels, p.Spec.NodeSelector)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if faults := metavalidation.ValidateLabels(labels.Set{key: all[key]}, field.NewPath("the label "+key)); len(faults) > 0 {
			return faults[0]
		}
		if value, has := p.Spec.Labels[key]; has && value != all[key] {
			return fmt.Errorf("labels and nodeSelector give %s different values; remove it from labels", key)
		}
	}
	for _, taint := range p.Spec.Taints {
		if !slices.Contains([]corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule}, taint.Effect) {
			return fmt.Errorf("a taint's effect is %.64q; write NoSchedule, NoExecute or PreferNoSchedule", taint.Effect)
		}
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		if amount, has := p.Spec.Allocatable[name]; has && amount.CmpInt64(1<<28) < 0 {
			return fmt.Errorf("allocatable has %s bytes of %s; write it with its unit, such as 64Gi", amount.String(), name)
		}
	}
	for _, other := range s.pools {
		if other.Name < p.Name && equality.Semantic.DeepEqual(other.Spec.NodeSelector, p.Spec.NodeSelector) {
			return fmt.Errorf("the pool %s has the same nodeSelector; add a label that tells their nodes apart", other.Name)
		}
	}
	return nil
}
