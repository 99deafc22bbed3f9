package explain_test

import (
	"fmt"
	"testing"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
)

func TestQuotas(t *testing.T) {
	s := newSite(t, "L4:8")
	s.hold("n1", "held", wanting("gpu@", ""))
	byClaim, byResource := podSpec("resourceClaimTemplateName: whole", ""), limits("nvidia.com/gpu: 1")
	const devices = "gpu.nvidia.com.deviceclass.resource.k8s.io/devices"
	for name, c := range map[string]struct{ quota, spec, want string }{
		"class":                  {"hard: {" + devices + ": 1}", byClaim, "the ResourceQuota q limits " + devices + " to 1, with 1 taken and 1 more needed"},
		"class, later replica":   {"hard: {" + devices + ": 3}", byClaim, "after 2 of its 3 pods, the ResourceQuota q"},
		"class, enough":          {"hard: {" + devices + ": 4}", byClaim, ""},
		"class, by resource":     {"hard: {" + devices + ": 3}", byResource, "after 2 of"},
		"resource, by claim":     {"hard: {requests.nvidia.com/gpu: 2}", byClaim, "after 1 of"},
		"resource, charged once": {"hard: {requests.nvidia.com/gpu: 4}", byResource, ""},
		"claims":                 {"hard: {count/resourceclaims.resource.k8s.io: 2}", byResource, "after 1 of"},
		"a shared claim":         {"hard: {" + devices + ": 1}", podSpec("resourceClaimName: held", ""), ""},
		"pods":                   {"hard: {pods: 2}", byClaim, "limits pods to 2"},
		"in scope":               {"hard: {pods: 0}, scopes: [BestEffort]", byClaim, "limits pods to 0"},
		"out of scope":           {"hard: {pods: 0}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}", byClaim, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s.t = t
			report := s.explain(fmt.Sprintf("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {%s}}", c.quota),
				workload("Deployment", "d", "replicas: 3", c.spec), template("whole", wanting("gpu@", "")))
			expect(t, "refused", report.Results[0].Verdict == explain.DoesNotFit, c.want != "")
			expectIn(t, c.want, report.Results[0].Reason)
		})
	}
}
