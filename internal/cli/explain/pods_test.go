package explain_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
)

func podSpec(entry, more string) string {
	return fmt.Sprintf("{resourceClaims: [{name: gpu, %s}], containers: [{name: main, resources: {claims: [{name: gpu}]}}], %s}", entry, more)
}

func pod(spec string) string { return "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: " + spec }

func workload(kind, name, more, spec string) string {
	return fmt.Sprintf("apiVersion: apps/v1\nkind: %s\nmetadata: {name: %s}\nspec: {template: {spec: %s}, %s}", kind, name, spec, more)
}

func limits(resources string) string {
	return "{containers: [{name: main, resources: {limits: {" + resources + "}}}]}"
}

func node(name, labels, spec string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Node\nmetadata: {name: %s, labels: {%s}}\nspec: {%s}", name, labels, spec)
}

func TestWhatKeepsAPodOffTheNodes(t *testing.T) {
	s := newSite(t, "L4:1", "L4:1", "L4:1")
	s.load(node("n1", "pool: a", ""), node("n2", "pool: b", "taints: [{key: gpu, effect: NoSchedule}]"), node("n3", "pool: c", "unschedulable: true"))
	s.hold("n1", "held", wanting("gpu@", ""))
	const fromTemplate = "resourceClaimTemplateName: whole"
	const tolerant = "tolerations: [{operator: Exists}], "
	for name, c := range map[string]struct {
		spec                   string
		verdict                explain.Verdict
		text, nodeSteps, fixes string
	}{
		"taint and cordon": {
			podSpec(fromTemplate, ""), explain.DoesNotFit, "in use", "all 3, node 2, node 1",
			"Uncordon the node\nGive the pod the toleration {key: gpu, operator: Exists}\nmove held from n1",
		},
		"tolerated":    {podSpec(fromTemplate, tolerant), explain.Fits, "n2", "", ""},
		"nodeSelector": {podSpec(fromTemplate, tolerant+"nodeSelector: {pool: z}"), explain.DoesNotFit, "no node with GPUs is open", "all 3, node 0", "Drop the pod's nodeSelector"},
		"affinity": {
			podSpec(fromTemplate, tolerant+"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [c]}]}]}}}"),
			explain.Fits, "n3", "all 3, node 1", "",
		},
		"nodeName":                  {podSpec(fromTemplate, "nodeName: n2"), explain.DoesNotFit, "use the nodeSelector {kubernetes.io/hostname: n2}", "", ""},
		"nodeName and a resource":   {"{nodeName: n2, containers: [{name: main}], initContainers: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}}]}", explain.DoesNotFit, "nodeName bypasses", "", ""},
		"nodeName of the claim":     {podSpec("resourceClaimName: held", "nodeName: n1"), explain.Fits, "n1", "all 3, node 1", ""},
		"nodeName not of the claim": {podSpec("resourceClaimName: held", "nodeName: n2"), explain.DoesNotFit, "has its GPU on n1", "", ""},
		"gate":                      {podSpec(fromTemplate, tolerant+"schedulingGates: [{name: example.com/queue}]"), explain.Fits, "gate example.com/queue", "", ""},
		"allocated claim":           {podSpec("resourceClaimName: held", tolerant), explain.Fits, "n1", "all 3, node 1", ""},
		"pinned elsewhere":          {podSpec("resourceClaimName: held", tolerant+"nodeSelector: {pool: b}"), explain.DoesNotFit, "no node", "all 3, node 1, node 0", "Drop the pod's nodeSelector"},
		"missing claim":             {podSpec("resourceClaimName: hold", ""), explain.DoesNotFit, "no ResourceClaim hold in the namespace default; did you mean held?", "", ""},
		"missing template":          {podSpec("resourceClaimTemplateName: whol", ""), explain.DoesNotFit, "did you mean whole?", "", ""},
		"unused claim":              {"{resourceClaims: [{name: gpu, resourceClaimName: held}], containers: [{name: main}]}", explain.Fits, "No container lists gpu", "all 3, node 2, node 1", ""},
		"half a GPU":                {limits("nvidia.com/gpu: 0.5"), explain.DoesNotFit, "must be a whole number", "", ""},
		"no limit":                  {"{containers: [{name: main, resources: {requests: {nvidia.com/gpu: 1}}}]}", explain.DoesNotFit, "under limits", "", ""},
		"undeclared claim":          {"{containers: [{name: main, resources: {claims: [{name: gpu}]}}]}", explain.DoesNotFit, "not among the pod's resourceClaims", "", ""},
		"unknown resource":          {limits("nvidia.com/gpus: 1"), explain.DoesNotFit, "did you mean nvidia.com/gpu?", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s.t = t
			result := s.explain(template("whole", wanting("gpu@", "")), pod(c.spec)).Results[0]
			expect(t, "verdict", result.Verdict, c.verdict)
			expectIn(t, c.text, fmt.Sprint(result.Reason, result.Node, result.Problems, result.Notes))
			expect(t, "nodes", briefSteps(result.Nodes), c.nodeSteps)
			expect(t, "fixes", brief(result.Fixes), c.fixes)
		})
	}
}

func TestAPodWithoutDevicesIsNotJudgedByTheGPUNodes(t *testing.T) {
	s := newSite(t, "L4:1")
	s.load(node("n1", "", ""))
	report, err := s.cluster().Pod(t.Context(), &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: map[string]string{"pool": "cpu"}}})
	must(t, err)
	result := report.Results[0]
	expect(t, "advice", result.Reason+briefSteps(result.Nodes)+brief(result.Fixes), "")
	expectIn(t, "No scheduler has judged it", result.Problems...)
}

func TestExtendedResources(t *testing.T) {
	s := crowded(t)
	small := newSite(t, "A100-40GB:1+mig").cluster()
	for _, want := range []explain.Verdict{explain.Fits, explain.DoesNotFit} {
		report, err := small.Files(t.Context(), read(t, pod(limits("nvidia.com/mig-1g.5gb: 1"))))
		must(t, err)
		if expect(t, "verdict", report.Verdict, want); want == explain.DoesNotFit {
			expectIn(t, "deviceClasses.migProfiles", report.Results[0].Mistakes...)
		}
		delete(small.Classes, "1g.5gb.mig.nvidia.com")
	}
	expect(t, "verdict", s.explain(pod(limits("nvidia.com/mig-1g.10gb: 7"))).Verdict, explain.Fits)
	expect(t, "fixes", brief(s.explain(pod(limits("nvidia.com/mig-4g.40gb: 1"))).Results[0].Fixes), "{nvidia.com/mig-3g.40gb: 1}\nmove c from n1")
	expect(t, "fixes", brief(s.explain(pod(limits("nvidia.com/gpu: 2"))).Results[0].Fixes), "move a b c d from n1")

	s.load(node("n1", "", ""), node("n2", "", ""), node("legacy", "", "")+"\nstatus: {allocatable: {nvidia.com/gpu: 8}}")
	expect(t, "verdict beside a device plugin", s.explain(pod(limits("nvidia.com/gpu: 2"))).Verdict, explain.Unknown)
}

func TestWhatKerfOrTheAPIServerWouldRefuse(t *testing.T) {
	s := newSite(t, "L4:1")
	const config = ", config: [{opaque: {driver: gpu.nvidia.com, parameters: {apiVersion: resource.nvidia.com/v1beta1, kind: GpuConfig, sharing: {strategy: %s}}}}]"
	for devices, want := range map[string]string{
		wanting("gpu@", "") + fmt.Sprintf(config, "Slicing"):                             "sharing.strategy: Unsupported value",
		wanting("shared.gpu@", "") + fmt.Sprintf(config, "MPS"):                          "would shut the other claims out",
		wanting("mps.gpu@", ""):                                                          "must state its limit",
		wanting("shared.gpu@", "", "capacity: {requests: {memory: 12000}}"):              "as in 12000Mi",
		wanting("gpu@", "", "tolerations: [{operator: Exists}]"):                         "an administrator withholds",
		wanting("monitor.gpu@", ""):                                                      "needs adminAccess",
		wanting("gpu@", "", "count: -1"):                                                 "a count above 0",
		wanting("gpu@", "", "count: 40"):                                                 "at most 32 devices",
		wanting("gpu@", "", "selectors: [{}]"):                                           "needs a cel.expression",
		wanting("gpu@", "") + ", constraints: [{}]":                                      "either matchAttribute or",
		"requests: [{name: My_GPU}]":                                                     "lower-case letters",
		wanting("gpu@", "") + ", constraints: [{requests: [gpus], matchAttribute: a/b}]": "did you mean gpu?",
		"requests: [" + exactly("x", fields("gpu@", "")) + ", {name: x}]":                "a name of its own",
		"requests: [{name: gpu}]":                                                        "either exactly, or firstAvailable",
		wanting("gpu@", `device.attributes["gpu.nvidia.com"].index + "x" ==`):            "would refuse a selector",
	} {
		report := s.explain(claim("c", devices))
		expect(t, "failed", report.Failed(), true)
		expectIn(t, want, append(report.Results[0].Problems, report.Results[0].Reason)...)
	}
}

func TestReplicasArePlacedTogether(t *testing.T) {
	s := newSite(t, "H100-80GB:1", "H100-80GB:1")
	small, large := template("small", wanting("1g.10gb.mig@", "")), template("large", wanting("gpu@", ""))
	fallback := template("fallback", fmt.Sprintf("requests: [{name: gpu, firstAvailable: [{name: x, %s}, {name: z, %s}]}]", fields("4g.40gb.mig@", ""), fields("3g.40gb.mig@", "")))
	using := func(template string, replicas int) string {
		return workload("Deployment", template, fmt.Sprint("replicas: ", replicas), podSpec("resourceClaimTemplateName: "+template, ""))
	}
	for want, documents := range map[string][]string{
		"&{fits 8 8 []}": {small, large, using("small", 7), using("large", 1)},
		"&{doesNotFit 9 8 [{1 1 0 needs a whole GPU; 8 slices are free, on 2 GPUs, none in a usable place}]}": {small, large, using("small", 8), using("large", 1)},
		"&{doesNotFit 20 14 [{0 20 14 needs 1g.10gb; 2 slices are free, on 2 GPUs, none in a usable place}]}": {small, using("small", 20)},
		"&{fits 4 4 []}":   {fallback, using("fallback", 4)},
		"&{fits 30 30 []}": {claim("one", wanting("gpu@", "")), workload("Deployment", "d", "replicas: 30", podSpec("resourceClaimName: one", ""))},
		"&{fits 2 2 []}":   {large, workload("DaemonSet", "d", "", podSpec("resourceClaimTemplateName: large", ""))},
		"<nil>":            {small, large},
	} {
		expect(t, "together", fmt.Sprint(s.explain(documents...).Together), want)
	}
	expect(t, "verdict on a fifth with alternatives", s.explain(fallback, using("fallback", 5)).Verdict, explain.DoesNotFit)
	expectIn(t, "the limits are", fmt.Sprint(explain.CheckLimits(read(t, using("small", explain.MaxPods+1)))))
}

func TestAnAppliedClaimKeepsItsDevice(t *testing.T) {
	s := newSite(t, "L4:1")
	s.hold("n1", "c", wanting("gpu@", ""))
	expect(t, "the same claim", s.explain(claim("c", wanting("gpu@", ""))).Verdict, explain.Allocated)
	expect(t, "another of that name", s.explain(claim("c", wanting("shared.gpu@", ""))).Verdict, explain.DoesNotFit)
}
