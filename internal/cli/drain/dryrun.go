package drain

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// DryRun is a value of kubectl's --dry-run.
type DryRun int

// A dry run on the server has it judge each change. One on the client only reads.
const (
	NoDryRun DryRun = iota
	ClientDryRun
	ServerDryRun
)

// reportDryEviction counts a pod against its budgets, which the API server does not in a dry run.
func (d *drain) reportDryEviction(ctx context.Context, pod *corev1.Pod) error {
	budgets, err := d.Client.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, budget := range budgets.Items {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || !podstate.Ready(pod) || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if d.spent[nameOf(&budget)]++; d.spent[nameOf(&budget)] > budget.Status.DisruptionsAllowed {
			d.report("pod %s must wait for other pods to be Ready: the disruption budget %s lets %d go now", nameOf(pod), budget.Name, budget.Status.DisruptionsAllowed)
			return nil
		}
	}
	d.report("pod %s evicted", nameOf(pod))
	return nil
}
