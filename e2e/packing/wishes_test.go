package packing

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	rig "github.com/kerf-gpu/kerf/e2e/schedulerrig"
)

// Packing alone would put each of these pods on the first node.
func testWishes(e *env) {
	nodes := rig.Nodes(3)
	e.start("H100-80GB:4", nodes...)
	const (
		isThird  = `{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node-0002]}]}`
		siblings = `topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: wish}}`
	)
	try := func(what, pod string, want ...string) {
		e.t.Helper()
		var got, names []string
		for i := range want {
			w := rig.Partitions(fmt.Sprint(what, "-", i), "1g.10gb", 1)
			w.Pod.Labels["app"] = "wish"
			must(e.t, yaml.UnmarshalStrict([]byte(pod), w.Pod))
			got, names = append(got, e.place(w)...), append(names, w.Pod.Name)
		}
		slices.Sort(got)
		expect(e.t, what, got, want)
		e.Remove(e.t, names...)
	}
	e.place(rig.Partitions("resident", "1g.10gb", 1))
	try("none", `{}`, first, first, first)
	try("annotation", `{metadata: {annotations: {kerf.dev/placement: spread}}}`, second, third)
	try("required-node", `{spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [`+isThird+`]}}}}}`, third)
	try("preferred-node", `{spec: {affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: `+isThird+`}]}}}}`, third)
	try("required-apart", `{spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{`+siblings+`}]}}}}`, first, second, third)
	try("preferred-apart", `{spec: {affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {`+siblings+`}}]}}}}`, first, second, third)
	try("required-spread", `{spec: {topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, `+siblings+`}]}}`, first, second, third)
	try("preferred-spread", `{spec: {topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, `+siblings+`}]}}`, first, second, third)
	e.checkFast()

	for node, effect := range map[string]corev1.TaintEffect{first: corev1.TaintEffectNoSchedule, second: corev1.TaintEffectPreferNoSchedule} {
		_, err := e.Kubectl(e.t.Context(), "taint", "node", node, "reserved:"+string(effect))
		must(e.t, err)
	}
	// A new scheduler has surely seen the taints.
	e.scheduler.Kill()
	e.scheduler = e.Installed.Run(e.t, rig.Kerf)
	try("intolerant", `{}`, third)
	try("tolerant", `{spec: {tolerations: [{key: reserved, operator: Exists}]}}`, first)
}

func testMostAllocated(e *env) {
	page, err := os.ReadFile("../../docs/tasks/enable-scheduler.md")
	must(e.t, err)
	documented := e.Installed
	documented.Config = string(regexp.MustCompile("(?s)```yaml\n(apiVersion: kubescheduler.*?)```").FindSubmatch(page)[1])
	// The pods are routed, so the profile has to answer to Kerf's name.
	documented.Config = strings.Replace(documented.Config, stock, kerf, 1)
	e.addNodes("H100-80GB:4", rig.Nodes(4)...)
	documented.Run(e.t, rig.Stock)

	home := e.place(extended("a", 1))[0]
	for _, name := range []string{"b", "c"} {
		expect(e.t, "the node of an extended resource", e.place(extended(name, 1))[0], home)
	}
	// A claim goes where the CPUs are busy, and not where the GPUs are.
	busy := rig.Plain("busy")
	busy.Pod.Spec.NodeName = map[bool]string{true: second, false: first}[home == first]
	busy.Pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("48")
	e.AddPods(e.t, busy)
	expect(e.t, "the node of a claim", e.place(rig.Claiming("claim", "gpu.nvidia.com", 1))[0], busy.Pod.Spec.NodeName)
}
