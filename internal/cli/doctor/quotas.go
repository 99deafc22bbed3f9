package doctor

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
	"github.com/kerf-gpu/kerf/internal/plural"
)

func checkQuotas(c *cluster, check *Check) string {
	if !check.couldRead(c.quotas.err) {
		return ""
	}
	var behind []string
	for _, q := range c.quotas.value {
		// The condition of one that is behind is about an earlier spec.
		if q.Status.ObservedGeneration < q.Generation {
			behind = append(behind, q.Name)
		} else if valid := meta.FindStatusCondition(q.Status.Conditions, v1alpha1.QuotaValid); valid != nil && valid.Status == metav1.ConditionFalse {
			check.add(Finding{
				Severity: Warning, Reason: "QuotaInvalid", Seen: fmt.Sprintf("the GPUQuota %s is not valid: %s", q.Name, valid.Message),
				Remedy: "correct its spec", Command: "kubectl edit gpuquota " + q.Name,
			})
		} else if q.Status.Namespaces == 0 {
			check.add(Finding{
				Severity: Warning, Reason: "QuotaSelectsNothing", Seen: fmt.Sprintf("the GPUQuota %s selects no namespace", q.Name),
				Remedy: "label the team's namespaces, or correct its namespaceSelector", Command: "kubectl get namespaces --show-labels",
			})
		}
	}
	checkGuarantees(c, check)
	c.judgeKueue(check)
	if len(behind) > 0 {
		check.add(Finding{
			Severity: Warning, Reason: "QuotaNotCounted", Seen: fmt.Sprintf("the status is behind the spec for %s: %s", plural.Count(len(behind), "GPUQuota"), plural.FirstFew(behind, 3)),
			Remedy: "if that lasts, see that kerf-controller runs, and what it logs", Command: c.kubectl("logs deployment/%s", c.fullname.Of("controller")),
		})
	}
	if len(c.quotas.value) == 0 {
		return "there is no GPUQuota"
	}
	return plural.Count(len(c.quotas.value), "GPUQuota") + ", valid and counted"
}

func checkGuarantees(c *cluster, check *Check) {
	guaranteed, gpus := 0.0, 0
	for _, q := range c.quotas.value {
		guaranteed += ptr.Deref(q.Spec.Guaranteed, 0)
	}
	for _, node := range c.gpuNodes.value {
		gpus += len(node.Status.GPUs)
	}
	if guaranteed = quota.Rounded(guaranteed); c.gpuNodes.err == nil && guaranteed > float64(gpus) {
		check.add(Finding{
			Severity: Warning, Reason: "GuaranteesAboveFleet", Seen: fmt.Sprintf("the guarantees add up to %v, and the cluster has %s", guaranteed, plural.Count(gpus, "GPU")),
			Remedy: "lower some, unless the quotas overlap or nodes are added on demand", Command: "kubectl get gpuquotas",
		})
	}
}
