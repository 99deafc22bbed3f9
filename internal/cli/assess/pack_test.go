package assess

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const oneGPU = "nvidia.com/gpu=1 "

// Two nodes of eight GPUs have a pod each, so one node is enough unless a rule forbids it.
func TestWhatKeepsTwoPodsApart(t *testing.T) {
	const daemon = "metadata: {ownerReferences: [{kind: DaemonSet, name: d, controller: true}]}"
	term := func(kind, app, key string) string {
		return fmt.Sprintf("{metadata: {labels: {app: web}}, spec: {affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: %s}}, topologyKey: %s}]}}}}", kind, app, key)
	}
	// In each text, # is the number of the node.
	for name, c := range map[string]struct {
		labels, resources, node string
		requests, pod           string
		// Each node has another pod if it has requests.
		otherRequests, other string
		want                 int
	}{
		"nothing":                   {want: 1},
		"CPU":                       {requests: "cpu=33", want: 2},
		"memory":                    {requests: "memory=257Gi", want: 2},
		"GPUs":                      {requests: "nvidia.com/gpu=5", want: 2},
		"pod count":                 {resources: "pods=1", want: 2},
		"another resource":          {resources: "rdma/ib=1", requests: "rdma/ib=1", want: 2},
		"init container":            {pod: "spec: {initContainers: [{resources: {requests: {cpu: 33}}}]}", want: 2},
		"init container, not added": {requests: "cpu=20", pod: "spec: {initContainers: [{resources: {requests: {cpu: 20}}}]}", want: 1},
		"sidecar":                   {requests: "cpu=20", pod: "spec: {initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 20}}}]}", want: 2},
		"overhead":                  {requests: "cpu=32", pod: "spec: {overhead: {cpu: 1}}", want: 2},
		"daemons go with the node":  {otherRequests: "cpu=40", other: daemon, want: 1},
		"daemons take room":         {requests: "cpu=20", otherRequests: "cpu=40", other: daemon, want: 2},
		"a daemon with a GPU":       {otherRequests: oneGPU, other: daemon, want: 2},
		"pods without GPUs":         {otherRequests: "cpu=40", want: 2},
		"ended pods":                {otherRequests: "nvidia.com/gpu=7", other: "status: {phase: Succeeded}", want: 1},
		"board":                     {labels: "nvidia.com/gpu.product=Board-#", want: 2},
		"unknown boards alike":      {labels: "nvidia.com/gpu.product=", want: 1},
		"unknown boards unlike":     {labels: "nvidia.com/gpu.product=", resources: "cpu=6#", want: 2},
		"architecture":              {labels: "kubernetes.io/arch=a#", want: 2},
		"node selector":             {labels: "team=t#", pod: "spec: {nodeSelector: {team: t#}}", want: 2},
		"node affinity": {labels: "team=t#", want: 2,
			pod: "spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: team, operator: In, values: [t#]}]}]}}}}"},
		"taint":                      {node: "spec: {taints: [{key: t#, effect: NoSchedule}]}", pod: "spec: {tolerations: [{key: t#, operator: Exists}]}", want: 2},
		"tolerated taint":            {node: "spec: {taints: [{key: t#, effect: NoSchedule}]}", pod: "spec: {tolerations: [{operator: Exists}]}", want: 1},
		"cordon":                     {node: "spec: {unschedulable: true}", want: 2},
		"control plane":              {labels: "node-role.kubernetes.io/control-plane=", want: 2},
		"anti-affinity":              {pod: term("podAntiAffinity", "web", corev1.LabelHostname), want: 2},
		"anti-affinity to others":    {pod: term("podAntiAffinity", "db", corev1.LabelHostname), want: 1},
		"anti-affinity of zones":     {labels: "zone=z#", pod: term("podAntiAffinity", "web", "zone"), want: 2},
		"affinity within one zone":   {labels: "zone=z", pod: term("podAffinity", "web", "zone"), want: 1},
		"affinity within a node":     {pod: term("podAffinity", "db", corev1.LabelHostname), want: 2},
		"spread":                     {labels: "zone=z#", pod: "spec: {topologySpreadConstraints: [{topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]}", want: 2},
		"host port":                  {pod: "spec: {initContainers: [{restartPolicy: Always, ports: [{hostPort: 80}]}]}", want: 2},
		"different host ports":       {pod: "spec: {initContainers: [{restartPolicy: Always, ports: [{hostPort: 8#}]}]}", want: 1},
		"volume in another zone":     {labels: "topology.kubernetes.io/zone=z#", pod: "spec: {volumes: [{persistentVolumeClaim: {claimName: v}}]}", want: 2},
		"zones without volumes":      {labels: "topology.kubernetes.io/zone=z#", want: 1},
		"claim":                      {pod: "spec: {resourceClaims: [{name: nic}]}", want: 2},
		"more than the node has now": {requests: "cpu=100", want: 2},
	} {
		t.Run(name, func(t *testing.T) {
			var nodes []*corev1.Node
			var pods []*corev1.Pod
			for _, i := range []string{"0", "1"} {
				on := strings.NewReplacer("#", i).Replace
				nodes = append(nodes, with(t, testNode("n"+i, on(a100+" "+c.labels), on("nvidia.com/gpu=8 "+c.resources)), on(c.node)))
				pods = append(pods, with(t, testPod("p"+i, "n"+i, oneGPU+c.requests), on(c.pod)))
				if c.otherRequests != "" {
					pods = append(pods, with(t, testPod("other"+i, "n"+i, c.otherRequests), c.other))
				}
			}
			if got := assessed(t, nodes, pods, Options{}).Packed.Nodes; got != c.want {
				t.Errorf("got %d nodes, want %d", got, c.want)
			}
		})
	}
}

func TestLargePodsAreNotStuckBehindSmallOnes(t *testing.T) {
	nodes := testNodes(8, a100, "nvidia.com/gpu=8")
	var pods []*corev1.Pod
	for _, n := range nodes {
		pods = append(pods, testPod("large-"+n.Name, n.Name, "nvidia.com/gpu=4"), testPod("small-"+n.Name, n.Name, oneGPU))
	}
	if got := assessed(t, nodes, pods, Options{}).Packed.Nodes; got != 5 {
		t.Errorf("got %d nodes for 40 GPUs, want 5", got)
	}
}

func TestASmallNodeReplacesALargeOne(t *testing.T) {
	nodes := []*corev1.Node{testNode("large", a100, "nvidia.com/gpu=8"), testNode("small", a100, oneGPU)}
	if got := assessed(t, nodes, []*corev1.Pod{testPod("p", "large", oneGPU)}, Options{}).Packed.FreedNodes; !slices.Equal(got, []string{"large"}) {
		t.Errorf("freed %v, want the large one", got)
	}
}

func TestPodsWithoutGPUsNeedRoomElsewhere(t *testing.T) {
	for cpus, want := range map[string]int{"4": 1, "16": 0} {
		nodes := []*corev1.Node{testNode("gpu", a100, oneGPU), testNode("plain", "", "cpu="+cpus)}
		r := assessed(t, nodes, []*corev1.Pod{testPod("db", "gpu", "cpu=4"), testPod("web", "plain", "cpu=1")}, Options{})
		if said := strings.Contains(fmt.Sprint(r.Assumptions), "1 pod without a GPU moves"); r.Packed.Nodes != want || said != (want == 0) {
			t.Errorf("with %s CPUs elsewhere: got %d nodes and %q, want %d", cpus, r.Packed.Nodes, r.Assumptions, want)
		}
	}
}

func TestPartitionsOfTwoLayoutsShareAGPU(t *testing.T) {
	nodes := []*corev1.Node{testNode("a", a100+"-MIG-1g.10gb", "nvidia.com/gpu=7"), testNode("b", a100+" nvidia.com/gpu.count=1", "nvidia.com/mig-3g.40gb=2")}
	for small, want := range map[int]int{4: 1, 5: 2} {
		pods := []*corev1.Pod{testPod("large", "b", "nvidia.com/mig-3g.40gb=1")}
		for i := range small {
			pods = append(pods, testPod(fmt.Sprint("small", i), "a", oneGPU))
		}
		if got := assessed(t, nodes, pods, Options{}).Packed.Nodes; got != want {
			t.Errorf("a 3g and %d of 1g: got %d nodes, want %d", small, got, want)
		}
	}
}
