package explain_test

import (
	"fmt"
	"testing"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
)

const visionNamespace = "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: vision}}}"

func gpuQuota(team, spec, status string) string {
	return fmt.Sprintf("{apiVersion: kerf.dev/v1alpha1, kind: GPUQuota, metadata: {name: %s}, spec: {namespaceSelector: {matchLabels: {team: %[1]s}}, %s}, status: {%s}}", team, spec, status)
}

func TestGPUQuotas(t *testing.T) {
	const oneUsed, whole = "models: [{model: NVIDIA L4, gpus: 1}]", "nvidia.com/gpu: 1"
	for name, c := range map[string]struct{ quota, limits, node, reason, fixes string }{
		"full":             {gpuQuota("vision", "limit: 1", oneUsed), whole, "", "GPUQuota vision has no room for 1 more GPUs: 1 of 1 are used", ""},
		"just admitted":    {gpuQuota("vision", "limit: 1", "admitted: [{namespace: default, name: other, "+oneUsed+"}]"), whole, "", "1 of 1 are used", ""},
		"another team's":   {gpuQuota("speech", "limit: 0", ""), whole, "n1", "", ""},
		"only the H100":    {gpuQuota("vision", "limit: 9, models: [{name: L4, limit: 0}]", ""), whole, "n2", "", ""},
		"only the L4":      {gpuQuota("vision", "limit: 9, models: [{name: H100, limit: 0}]", ""), whole, "n1", "", ""},
		"a part":           {gpuQuota("vision", "limit: 1.2", oneUsed), "nvidia.com/mig-1g.10gb: 1", "n2", "", ""},
		"fewer would fit":  {gpuQuota("vision", "limit: 2", oneUsed), "nvidia.com/gpu: 2", "", "no room for 2 more", "{nvidia.com/gpu: 1}"},
		"a size, too much": {gpuQuota("vision", "limit: 1", oneUsed), "kerf.dev/gpu-memory: 8Gi", "", "GPUQuota vision has no room", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "L4:4", "H100-80GB:1")
			s.load(visionNamespace, c.quota)
			result := s.explain(pod(limits(c.limits))).Results[0]
			expect(t, "refused", result.Verdict == explain.DoesNotFit, c.reason != "")
			expect(t, "node", result.Node, c.node)
			expectIn(t, c.reason, result.Reason)
			expect(t, "fixes", brief(result.Fixes), c.fixes)
		})
	}
}

func TestReplicasAreChargedToAGPUQuotaInTurn(t *testing.T) {
	s := newSite(t, "L4:4")
	s.load(gpuQuota("vision", "limit: 2", ""))
	deployment := workload("Deployment", "d", "replicas: 3", limits("nvidia.com/gpu: 1"))
	expectIn(t, "the labels of its namespace could not be read", s.explain(deployment).Results[0].Unchecked...)
	together := s.explain(visionNamespace, deployment).Together
	expect(t, "placed", together.Placed, 2)
	expectIn(t, "GPUQuota vision has no room for 1 more GPUs: 2 of 2", together.Short[0].Reason)
}

func TestAPodsConditionNamesAHiddenGPUQuota(t *testing.T) {
	const refusal = "GPUQuota team.a has no room for 1 more GPUs: 1.5 of 2 are used; wait for the team's other pods to end, or have the limit raised"
	for _, said := range []string{
		`running PreBind plugin "DynamicResources": admission webhook "quota" denied the request: ` + refusal,
		"0/1 nodes are available: " + refusal + ". preemption: not eligible.",
	} {
		report, err := newSite(t, "L4:1").cluster().Pod(t.Context(), livePod(t, pod(limits("nvidia.com/gpu: 1")), said))
		must(t, err)
		expect(t, "verdict", report.Verdict, explain.DoesNotFit)
		expect(t, "reason", report.Results[0].Reason, refusal)
	}
}
