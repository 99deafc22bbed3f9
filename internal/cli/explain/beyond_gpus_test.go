package explain_test

import (
	"fmt"
	"testing"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

func TestLabelsOfGPUFeatureDiscovery(t *testing.T) {
	s := newSite(t, "H100-80GB:1", "L4:1")
	s.load(node("n1", "", ""), node("n2", "", ""))
	const over40 = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: nvidia.com/gpu.memory, operator: Gt, values: ['40000']}]}]}}}"
	for rule, want := range map[string]struct{ node, text string }{
		"nodeSelector: {nvidia.com/gpu.product: NVIDIA-L4}":       {"n2", `A.productName == "NVIDIA L4"`},
		"nodeSelector: {nvidia.com/gpu.family: ada-lovelace}":     {"n2", `A.architecture == "Ada Lovelace"`},
		"nodeSelector: {nvidia.com/gpu.compute.major: '9'}":       {"n1", `A.cudaComputeCapability.compareTo(semver("9.0.0")) == 0`},
		"nodeSelector: {nvidia.com/gpu.present: 'true'}":          {"n1", `no nodeSelector["nvidia.com/gpu.present"]`},
		"nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM}": {"", "it would be NVIDIA-L4, NVIDIA-H100-80GB-HBM3"},
		over40: {"n1", "C.memory.compareTo("},
	} {
		result := s.explain(template("whole", wanting("gpu@", "")), pod(podSpec("resourceClaimTemplateName: whole", rule))).Results[0]
		expectIn(t, "No node has the label", result.Mistakes...)
		if want.node == "" {
			expect(t, "fixes", brief(result.Fixes), "")
			expectIn(t, want.text, result.Mistakes...)
			continue
		}
		expectIn(t, want.text, brief(result.Fixes))
		expect(t, "node", result.Fixes[0].Node, want.node)
	}

	fixes := s.explain(pod("{nodeSelector: {nvidia.com/gpu.product: NVIDIA-L4}, " + limits("nvidia.com/gpu: 1")[1:])).Results[0].Fixes
	expect(t, "fixes for a resource", len(fixes), 1)
	offered := fixes[0].Changes[len(fixes[0].Changes)-1].Value
	expect(t, "the node of the offered template", s.explain(offered).Results[0].Node, "n2")
}

func TestCPUAndMemory(t *testing.T) {
	s := newSite(t, "L4:4")
	s.load(node("n1", "", "") + "\nstatus: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}")
	result := s.explain(pod(limits("nvidia.com/gpu: 1, memory: 64Gi"))).Results[0]
	expectIn(t, "there is none with 64Gi of memory left", result.Reason)
	expect(t, "fixes", brief(result.Fixes), "Ask for less memory: the largest GPU node that is open to it has 32Gi in all")
	report := s.explain(workload("Deployment", "d", "replicas: 4", limits("nvidia.com/gpu: 1, cpu: 3")))
	expect(t, "together", fmt.Sprint(report.Together), "&{doesNotFit 4 2 [{0 4 2 n1 has the GPUs, but too little cpu left}]}")
}

func TestWhatWasNotCheckedIsSaid(t *testing.T) {
	s := siteWithMPS(t, gpu.MPSSupport{})
	share := template("share", wanting("mps.gpu@", "", "capacity: {requests: {memory: 1Gi, compute: 100}}"))
	for more, want := range map[string]string{
		"volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]":                                    "its volumes",
		"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: k}]}}": "affinity to other pods",
		"topologySpreadConstraints: [{maxSkew: 1, topologyKey: k, whenUnsatisfiable: DoNotSchedule}]":       "topology spread",
		"schedulerName: other":               "its scheduler, other,",
		"securityContext: {runAsUser: 1000}": "another user ID",
	} {
		expectIn(t, want, s.explain(share, pod(podSpec("resourceClaimTemplateName: share", more))).Results[0].Unchecked...)
	}
}

func TestAnUnknownProfileListsTheKnown(t *testing.T) {
	expectIn(t, "These GPUs have the profiles: 1g.10gb", newSite(t, "H100-80GB:1").explain(pod(limits("nvidia.com/mig-5g.50gb: 1"))).Results[0].Mistakes...)
}

func TestAHeldNICIsNamed(t *testing.T) {
	s := newSite(t, "L4:2")
	nic := exactly("nic", fields("nic", ""))
	s.load(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: nics}, spec: {driver: net.example.com, nodeName: n1, pool: {name: n1, resourceSliceCount: 1}, devices: [{name: eth1}]}}`,
		`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: nic}, spec: {selectors: [{cel: {expression: 'device.driver == "net.example.com"'}}]}}`,
		`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.nvidia.com}, spec: {selectors: [{cel: {expression: 'device.driver == "gpu.nvidia.com" && device.attributes["gpu.nvidia.com"].type == "gpu"'}}]}}`)
	both := claim("c", "requests: ["+exactly("gpu", fields("gpu@", ""))+", "+nic+"]")
	expect(t, "verdict while it is free", s.explain(both).Verdict, explain.Fits)

	s.load(claim("router", "requests: ["+nic+"]") + "\nstatus: {allocation: {devices: {results: [{request: nic, driver: net.example.com, pool: n1, device: eth1}]}}}")
	result := s.explain(both).Results[0]
	expectIn(t, "free device of class nic for request nic; such devices are held by default/router", result.Reason)
	expect(t, "fixes", brief(result.Fixes), "move router from n1")
}

func TestAlternativesArePackedAsTheSchedulerPacksThem(t *testing.T) {
	either := template("either", fmt.Sprintf("requests: [{name: gpu, firstAvailable: [{name: x, %s}, {name: z, %s}]}]", fields("3g.40gb.mig@", ""), fields("2g.20gb.mig@", "")))
	// Upstream's allocator puts the 3g.40gb at the start of the GPU, where alone a 4g.40gb can be.
	report := newSite(t, "H100-80GB:1").explain(either, template("large", wanting("4g.40gb.mig@", "")),
		workload("Deployment", "a", "", podSpec("resourceClaimTemplateName: either", "")), workload("Deployment", "b", "", podSpec("resourceClaimTemplateName: large", "")))
	expect(t, "together", fmt.Sprint(report.Together), "&{fits 2 2 []}")
}

func TestAnUnknownSchedulerIsDoubted(t *testing.T) {
	s := newSite(t, "L4:1")
	with := func(name string) (mistakes, notes string) {
		result := s.explain(pod("{schedulerName: " + name + ", " + limits("nvidia.com/gpu: 1")[1:])).Results[0]
		return fmt.Sprint(result.Mistakes), fmt.Sprint(result.Notes)
	}
	mistakes, _ := with("kerf-schedular")
	expectIn(t, "did you mean kerf-scheduler?", mistakes)
	mistakes, notes := with("kai-scheduler")
	expect(t, "slips", mistakes, "[]")
	expectIn(t, "kai-scheduler, may not exist", notes)
	mistakes, notes = with("kerf-scheduler")
	expect(t, "doubts", mistakes+notes, "[][]")
}

func TestRoomOnACordonedNodeIsNamed(t *testing.T) {
	s := newSite(t, "L4:2", "L4:2")
	s.load("{apiVersion: v1, kind: Node, metadata: {name: n1}}", "{apiVersion: v1, kind: Node, metadata: {name: n2}, spec: {unschedulable: true}}")
	report := s.explain(workload("Deployment", "d", "replicas: 4", limits("nvidia.com/gpu: 1")))
	expectIn(t, "all are in use; n2 has room, but the pod may use only nodes not cordoned", report.Together.Short[0].Reason)
}
