package doctor

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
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
		}
	}
	if len(behind) > 0 {
		check.add(Finding{
			Severity: Warning, Reason: "QuotaNotCounted", Seen: fmt.Sprintf("the status is behind the spec for %s: %s", plural.Count(len(behind), "GPUQuota"), plural.FirstFew(behind, 3)),
			Remedy: "if that lasts, see that kerf-controller runs, and what it logs", Command: c.kubectl("logs deployment/kerf-controller"),
		})
	}
	if len(c.quotas.value) == 0 {
		return "there is no GPUQuota"
	}
	return plural.Count(len(c.quotas.value), "GPUQuota") + ", valid and counted"
}
