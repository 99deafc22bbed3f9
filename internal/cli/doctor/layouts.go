package doctor

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// noteUnusedLayouts finds why a plan's pods wait. It is no problem in itself, as a pool may have no node for now.
func (c *cluster) noteUnusedLayouts(check *Check) {
	for _, policy := range c.policies.value {
		if !policy.Spec.FixedLayout || len(policy.Status.Conditions) == 0 || policy.Status.GovernedGPUs > 0 {
			continue
		}
		remedy := "let it win over the policy that it overlaps, by its priority"
		if policy.Status.SelectedGPUs == 0 {
			remedy = fmt.Sprintf("label a node so that it matches %q, and has the GPUs that the policy selects", metav1.FormatLabelSelector(policy.Spec.NodeSelector))
		}
		check.add(Finding{
			Severity: Warning, Reason: "LayoutUnused", Seen: "no GPU has the fixed layout of the GPUPolicy " + policy.Name + ", so pods that ask for it wait",
			Remedy: remedy, Command: "kubectl describe gpupolicy " + policy.Name,
		})
	}
}
