package packing

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/controllerrig"
	rig "github.com/kerf-gpu/kerf/e2e/schedulerrig"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

const twoH100s = "H100-80GB:2"

// inCliques returns a node for each letter, which names its NVLink domain.
func inCliques(letters string) []*corev1.Node {
	nodes := rig.Nodes(len(letters))
	for i, node := range nodes {
		node.Labels[gangs.CliqueLabel] = letters[i : i+1]
	}
	return nodes
}

// marker joins a pod to a gang of some size.
type marker func(pod *corev1.Pod, name string, size int)

func byKueue(pod *corev1.Pod, name string, size int) {
	pod.Labels[gangs.KueueGroup], pod.Annotations[gangs.KueueCount] = name, fmt.Sprint(size)
}

func byPodGroup(pod *corev1.Pod, name string, _ int) {
	pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &name}
}

// workers each want some whole GPUs.
func workers(name string, size int, gpus int64, mark marker) (members []rig.Workload) {
	for i := range size {
		w := rig.Claiming(fmt.Sprint(name, "-", i), "gpu.nvidia.com", gpus)
		w.Pod.Annotations = map[string]string{}
		mark(w.Pod, name, size)
		members = append(members, w)
	}
	return members
}

func inOneClique(members []rig.Workload) []rig.Workload {
	for _, w := range members {
		w.Pod.Annotations[gangs.RequiredAnnotation] = gangs.CliqueLabel
	}
	return members
}

func (e *env) create(manifest string, args ...any) {
	e.t.Helper()
	eventually(e.t, func() error {
		_, err := e.Feed(e.t.Context(), fmt.Sprintf(manifest, args...), "create", "--validate=false")
		return err
	})
}

func (e *env) awaitVerdict(text string, members ...rig.Workload) {
	e.t.Helper()
	for _, w := range members {
		e.await(w, func(pod *corev1.Pod) bool { return strings.Contains(rig.Verdict(pod), text) })
	}
}

// awaitNodes returns the numbers of the members' nodes.
func (e *env) awaitNodes(members []rig.Workload) (numbers string) {
	e.t.Helper()
	for _, w := range members {
		numbers += strings.TrimPrefix(e.await(w, rig.Bound).Spec.NodeName, "node-000")
	}
	return numbers
}

func testOperatorsMarkers(e *env) {
	e.start(twoH100s, inCliques("aaabbc")...)
	for kind, mark := range map[gangs.Kind]marker{
		gangs.Coscheduling: func(pod *corev1.Pod, name string, _ int) { pod.Labels[gangs.CoschedulingLabel] = name },
		gangs.Volcano:      func(pod *corev1.Pod, name string, _ int) { pod.Annotations[gangs.VolcanoAnnotation] = name },
	} {
		// Only the names and spec.minMember are those of the two projects' CRDs.
		resource, _ := kind.PodGroups()
		e.create(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: podgroups.%s, annotations: {api-approved.kubernetes.io: unapproved}},
  spec: {group: %[1]s, scope: Namespaced, names: {kind: PodGroup, plural: podgroups},
    versions: [{name: %s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, resource.Group, resource.Version)
		// With the last gang's names, a pod could meet its namesake's claim in the scheduler's cache.
		name := strings.ReplaceAll(resource.Group, ".", "-")
		launcher, members := rig.Plain("launcher"), inOneClique(workers(name, 2, 2, mark))
		launcher.Pod.Annotations = map[string]string{}
		mark(launcher.Pod, name, 0)

		e.submit(members...)
		e.awaitVerdict("there is no podgroups."+resource.Group+" named "+name, members...)
		e.create(`{apiVersion: %s, kind: PodGroup, metadata: {name: %s}, spec: {minMember: 3}}`, resource.GroupVersion(), name)
		e.awaitVerdict("it needs 3 members", members...)
		expect(e.t, "the GPUs of an incomplete gang", e.gpus(name), nil)
		e.submit(launcher)
		expect(e.t, "the nodes of the workers and the launcher", e.awaitNodes(append(members, launcher)), "343")
		e.Remove(e.t, rig.Names(append(members, launcher))...)
	}
	e.checkFast()
}

func testGangBesideNICs(e *env) {
	boards := rig.Discover(e.t, eightH100s)
	for _, node := range []int{0, 2, 3} {
		e.addNIC(rig.Nodes(4)[node].Name, boards, 7)
	}
	e.start(eightH100s, inCliques("aabb")...)
	members := workers("job", 2, 1, byKueue)
	for _, w := range members {
		besideNIC(w)
	}
	e.submit(members...)
	expect(e.t, "the nodes", e.awaitNodes(members), "23")
	e.checkFast()
}

func testGangKilledWhileBinding(e *env) {
	members := inOneClique(workers("job", 48, 1, byKueue))
	e.AddClaims(e.t, members...)
	e.addNodes(eightH100s, inCliques("aaaaaaabbbbbb")...)
	// At this rate the kill finds members in every stage.
	slow := e.Installed
	slow.Config = strings.NewReplacer("qps: 400", "qps: 100", "burst: 800", "burst: 1").Replace(slow.Config)
	scheduler, await := slow.Via(e.t, &controllerrig.Proxy{}).Run(e.t, rig.Kerf), e.Watch(e.t)
	e.AddPods(e.t, members...)
	await(1, rig.Bound)
	scheduler.Kill()
	waiting, err := e.Client.CoreV1().Pods(rig.Namespace).List(e.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName="})
	must(e.t, err)
	e.t.Logf("%d members were left unbound", len(waiting.Items))

	e.Installed.Run(e.t, rig.Kerf)
	for _, w := range members {
		if node := e.await(w, rig.Bound).Spec.NodeName; node < "node-0007" {
			e.t.Errorf("member %s is on %s, outside the clique", w.Pod.Name, node)
		}
	}
	expect(e.t, "members with a GPU of their own", len(e.audit()), len(members))
}

// checkGangPreempts has an urgent gang take a clique from a member of another, whose other member is elsewhere.
func (e *env) checkGangPreempts(urgent []rig.Workload) {
	low := workers("low", 2, 2, byKueue)
	low[0].Pod.Spec.NodeSelector, low[1].Pod.Spec.NodeSelector = map[string]string{gangs.CliqueLabel: "a"}, map[string]string{gangs.CliqueLabel: "b"}
	e.place(low...)
	for _, w := range urgent {
		ofClass("high", w)
	}
	e.submit(urgent[0])
	e.preempt(urgent[1], low...)
	e.await(urgent[0], func(pod *corev1.Pod) bool { return pod.Status.NominatedNodeName != "" })
	e.refuse(rig.Claiming("other", "gpu.nvidia.com", 2), "kept for gang default/urgent")
	e.Remove(e.t, rig.Names(low)...)
	expect(e.t, "the nodes", e.awaitNodes(slices.Concat(urgent, []rig.Workload{rig.Plain("other")})), "012")
}

func testGangPreemption(e *env) {
	e.start(twoH100s, inCliques("aab")...)
	e.checkGangPreempts(inOneClique(workers("urgent", 2, 2, byKueue)))
}

func testPodGroupTopology(e *env) {
	e.routeGroups()
	e.addNodes(twoH100s, inCliques("aab")...)
	e.Installed.Run(e.t, rig.Kerf, "--feature-gates=GenericWorkload=true,TopologyAwareWorkloadScheduling=true")
	e.create(`{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {name: urgent},
  spec: {priorityClassName: high, schedulingPolicy: {gang: {minCount: 2}}, schedulingConstraints: {topology: [{key: %s}]}}}`, gangs.CliqueLabel)
	e.checkGangPreempts(workers("urgent", 2, 2, byPodGroup))
}
