package doctor

import (
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// findRenamed finds the claims that a plugin prepared under another driver name, as before a helm rollback.
func (c *cluster) findRenamed(check *Check) {
	if c.otherDriver() != "" || !check.couldRead(c.claims.err) {
		return
	}
	gpus := map[string][]v1alpha1.GPUStatus{}
	for _, node := range c.gpuNodes.value {
		gpus[node.Name] = node.Status.GPUs
	}
	for _, d := range c.claims.value.foreignDevices {
		if slices.ContainsFunc(gpus[d.Pool], func(g v1alpha1.GPUStatus) bool { return strings.HasPrefix(d.Device+"-", g.Name+"-") }) {
			check.add(Finding{
				Severity: Problem, Reason: "ClaimsOfOtherName", Seen: "claims have Kerf's GPUs under the driver name " + d.Driver + ", which no plugin serves, so their pods cannot end",
				Remedy: "go back to that name until they have ended", Command: c.helm("--set driverName=" + d.Driver),
			}, Node{d.Pool, d.claim})
		}
	}
}
