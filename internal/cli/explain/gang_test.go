package explain_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
)

const (
	oneRack = gangs.RequiredAnnotation + ": rack"
	twoGPUs = "nvidia.com/gpu: 2"
)

// twoL4s are discovered once, as that is slow.
var twoL4s []supply.Offering

// racks has n1 and n2 in the rack a, and n3 and n4 in b, all in one zone. Each has two GPUs, 8 CPUs and one huge page.
// The specs are those of the first nodes.
func racks(t *testing.T, specs ...string) *site {
	if twoL4s == nil {
		twoL4s = publishtest.Cards(t, "L4:2")
	}
	s := newSite(t)
	for i, rack := range []string{"a", "a", "b", "b"} {
		s.add(twoL4s)
		specs = append(specs, "")
		s.load(node(s.nodes[i], "topology.kubernetes.io/zone: z, rack: "+rack, specs[i]) + "\nstatus: {allocatable: {cpu: 8, pods: 110, hugepages-2Mi: 2Mi}}")
	}
	return s
}

func podGroup(name string, least int) string {
	return fmt.Sprintf("{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: %s}, spec: {minMember: %d}}", name, least)
}

// members is a Job whose pods are in a gang.
func members(name, gang string, count int, annotations, spec string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {parallelism: %d, template: {metadata: {labels: {%s: %s}, annotations: {%s}}, spec: %s}}}",
		name, count, gangs.CoschedulingLabel, gang, annotations, spec)
}

func TestWhatTheNearestDomainLacks(t *testing.T) {
	s := racks(t, "", "taints: [{key: repair, effect: NoSchedule}]")
	s.hold("n1", "chat", wanting("gpu@", ""))
	s.hold("n3", "tune", wanting("gpu@", ""))
	// The second claim is judged by Kubernetes' allocator.
	for _, devices := range []string{wanting("gpu@", "", "count: 2"), wanting("gpu@", "", "allocationMode: All")} {
		job := func(annotations string) *explain.Result {
			return s.explain(template("two", devices), podGroup("g", 2), members("train", "g", 2, annotations, podSpec("resourceClaimTemplateName: two", ""))).Results[0]
		}
		result := job(oneRack)
		expect(t, "verdict", result.Verdict, explain.DoesNotFit)
		expectIn(t, "gang default/g: it requires one rack, and the nearest, b, has room for 1 of 2 members like train", result.Reason)
		want := &explain.Shortage{
			Nearest: &explain.Domain{Level: "rack", Value: "b"}, Wanted: 2, Room: 1, Lacks: 1, IfEmpty: &explain.Domain{Level: "topology.kubernetes.io/zone", Value: "z"},
			Nodes: []explain.FullNode{{Name: "n3", Reason: "its devices are in use", Holders: []string{"pod default/tune"}}},
		}
		if diff := cmp.Diff(want, result.Gang.Shortage); diff != "" {
			t.Error(diff)
		}
		expect(t, "nodes of the cluster", fmt.Sprint(job("").Gang.Shortage.Nodes),
			"[{n2 0 members may use only nodes without the taint repair []} {n1 0 its devices are in use [pod default/chat]} {n3 0 its devices are in use [pod default/tune]}]")
	}
}

func TestGangsInFiles(t *testing.T) {
	s := racks(t)
	s.hold("n1", "chat", wanting("gpu@", ""))
	job := func(count int, annotations, resources string) string {
		return members("train", "g", count, annotations, limits(resources))
	}
	const hostPort = "{containers: [{name: main, ports: [{containerPort: 80, hostPort: 80}], resources: {limits: {nvidia.com/gpu: 1}}}]}"
	for name, c := range map[string]struct {
		files   []string
		verdict explain.Verdict
		texts   string
	}{
		"fits":              {[]string{podGroup("g", 2), job(2, oneRack, twoGPUs)}, explain.Fits, "whether its pods go to kerf-scheduler|Node:n3"},
		"on one node":       {[]string{podGroup("g", 2), job(2, "", "nvidia.com/gpu: 1")}, explain.Fits, "Domain:node n2"},
		"only wider":        {[]string{podGroup("g", 3), job(3, oneRack, twoGPUs)}, explain.DoesNotFit, "room for 2 of 3|IfEmpty:<nil>|Wider:the cluster"},
		"no such label":     {[]string{podGroup("g", 2), job(2, gangs.RequiredAnnotation+": row", twoGPUs)}, explain.DoesNotFit, "no node has that label"},
		"too few":           {[]string{podGroup("g", 3), job(2, "", twoGPUs)}, explain.DoesNotFit, "it needs 3 members, and not all of them exist"},
		"enough to start":   {[]string{podGroup("g", 2), job(5, "", twoGPUs)}, explain.Fits, "3 of the gang's 5 waiting members fit"},
		"no PodGroup":       {[]string{job(4, "", twoGPUs)}, explain.DoesNotFit, "room for 3 of 4|the PodGroup g, which could not be read"},
		"CPU":               {[]string{podGroup("g", 5), job(5, "", "nvidia.com/gpu: 1, cpu: 5")}, explain.DoesNotFit, "room for 4 of 5|too little cpu is left|IfEmpty:<nil>"},
		"another resource":  {[]string{podGroup("g", 5), job(5, "", "nvidia.com/gpu: 1, cpu: 1, hugepages-2Mi: 2Mi")}, explain.DoesNotFit, "too little hugepages-2Mi is left"},
		"host ports":        {[]string{podGroup("g", 5), members("train", "g", 5, "", hostPort)}, explain.DoesNotFit, "room for 4 of 5|cannot share their host ports"},
		"too large":         {[]string{podGroup("g", 2), job(2, "", "nvidia.com/gpu: 3")}, explain.DoesNotFit, "NoNode:needs 3 x whole GPU; no node could hold more than 2|Nodes:[] MoreNodes|Fixes:[]"},
		"a launcher":        {[]string{podGroup("g", 3), job(2, oneRack, twoGPUs), members("launch", "g", 1, "", limits("cpu: 8"))}, explain.Fits, "Waiting:3"},
		"a large launcher":  {[]string{podGroup("g", 3), job(2, oneRack, twoGPUs), members("launch", "g", 1, "", limits("cpu: 9"))}, explain.DoesNotFit, "0 of 1 member like launch"},
		"a broken member":   {[]string{podGroup("g", 3), job(2, "", twoGPUs), members("launch", "g", 1, "", podSpec("resourceClaimName: none", ""))}, explain.DoesNotFit, "its member launch cannot start, as there is no ResourceClaim"},
		"not both together": {[]string{podGroup("g", 5), job(3, "", twoGPUs), members("other", "g", 2, "", limits("nvidia.com/gpu: 1"))}, explain.DoesNotFit, "not for all together"},
		"Kueue's":           {[]string{strings.Replace(job(4, gangs.KueueCount+": '4'", twoGPUs), gangs.CoschedulingLabel, gangs.KueueGroup, 1)}, explain.DoesNotFit, "room for 3 of 4"},
		"Kubernetes'": {[]string{
			"{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {name: k}, spec: {schedulingPolicy: {gang: {minCount: 3}}, schedulingConstraints: {topology: [{key: rack}]}}}",
			workload("Deployment", "d", "replicas: 3", "{schedulingGroup: {podGroupName: k}, "+limits(twoGPUs)[1:]),
		}, explain.DoesNotFit, "it requires one rack, and the nearest, b, has room for 2 of 3"},
	} {
		t.Run(name, func(t *testing.T) {
			s.t = t
			result := s.explain(c.files...).Results[0]
			expect(t, "verdict, for "+result.Reason, result.Verdict, c.verdict)
			expectAll(t, c.texts, result)
		})
	}
}

// expectAll looks for texts, which have | between them, in the fields of a result and its gang.
func expectAll(t *testing.T, texts string, result *explain.Result) {
	t.Helper()
	all := fmt.Sprintf("%+v %+v", result, result.Gang)
	if result.Gang != nil {
		all += fmt.Sprintf(" %+v", result.Gang.Shortage)
	}
	for text := range strings.SplitSeq(texts, "|") {
		expectIn(t, text, all)
	}
}

func TestGangsArePlacedTogetherAsWholes(t *testing.T) {
	s := racks(t)
	s.hold("n1", "chat", wanting("gpu@", ""))
	gang := func(name, annotations string) string {
		return podGroup(name, 3) + "\n---\n" + members(name, name, 3, annotations, limits("nvidia.com/gpu: 1"))
	}
	expect(t, "two gangs", s.explain(gang("g", oneRack), gang("h", oneRack)).Together.Verdict, explain.Fits)
	// Three GPUs are left for the last, but in two racks.
	together := s.explain(members("first", "f", 2, oneRack, limits("nvidia.com/gpu: 1")), members("second", "s", 2, oneRack, limits("nvidia.com/gpu: 1")), gang("g", oneRack)).Together
	expect(t, "verdict", together.Verdict, explain.DoesNotFit)
	expect(t, "placed", together.Placed, 4)
	expectIn(t, "gang default/g: it requires one rack", together.Short[0].Reason)
}

func TestAGangIsChargedToAGPUQuotaAtOnce(t *testing.T) {
	for spec, want := range map[string]string{
		"limit: 3": "GPUQuota vision has no room for 4 more GPUs: 0 of 3 are used",
		"limit: 4": "Domain:node n1",
		"limit: 9, models: [{name: L4, limit: 3}, {name: H100, limit: 4}]": "Domain:node n2",
	} {
		s := newSite(t, "L4:4", "H100-80GB:4")
		s.load(visionNamespace, gpuQuota("vision", spec, ""))
		expectAll(t, want, s.explain(podGroup("g", 2), members("train", "g", 2, "", limits(twoGPUs))).Results[0])
	}
}
