package assess

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const a100 = "nvidia.com/gpu.product=NVIDIA-A100-SXM4-80GB"

// pairs reads "a=1 b=2".
func pairs(text string) map[string]string {
	all := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		all[key] = value
	}
	return all
}

func amounts(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range pairs(text) {
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

// testNode has 64 CPUs, 512 GiB and room for 110 pods, unless its resources say otherwise.
func testNode(name, labels, resources string) *corev1.Node {
	all := amounts("cpu=64 memory=512Gi pods=110 " + resources)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: pairs(corev1.LabelHostname + "=" + name + " " + labels)},
		Status: corev1.NodeStatus{
			Capacity: all, Allocatable: maps.Clone(all),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func testPod(name, node, requests string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: amounts(requests)}}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

// with overlays an object with YAML.
func with[T corev1.Node | corev1.Pod](t testing.TB, object *T, overlay string) *T {
	t.Helper()
	testcheck.Must(t, yaml.UnmarshalStrict([]byte(overlay), object))
	return object
}

func testNodes(count int, labels, resources string) (nodes []*corev1.Node) {
	for i := range count {
		nodes = append(nodes, testNode(fmt.Sprint("n", i), labels, resources))
	}
	return nodes
}

func clusterOf(nodes []*corev1.Node, pods []*corev1.Pod) *Cluster {
	c := newCluster(Unlabelled{})
	for _, n := range nodes {
		c.addNode(n)
	}
	for _, p := range pods {
		c.addPod(p)
	}
	c.finish()
	return c
}

func assessed(t testing.TB, nodes []*corev1.Node, pods []*corev1.Pod, options Options) *Report {
	t.Helper()
	r, err := Assess(clusterOf(nodes, pods), options)
	testcheck.Must(t, err)
	return r
}

func apartFrom(app string) *corev1.Affinity {
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
		{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}},
	}}}
}
