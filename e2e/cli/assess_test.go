package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/e2e/prometheus"
	"github.com/kerf-gpu/kerf/internal/cli/assess"
)

// TestAssessWithoutKerf has only an API server, and a user who may only list nodes and pods.
func TestAssessWithoutKerf(t *testing.T) {
	c := harness.StartCluster(t, cluster.Config{APIServerOnly: true, APIServerFlags: []string{
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
	}})
	role := func(name, resources string) string {
		return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [{apiGroups: [""], resources: [%s], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s}, roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}`, name, resources)
	}
	must(t, feed(t.Context(), c, []string{role("reader", "nodes, pods"), role("half", "nodes")}, "apply"))
	run := func(args ...string) result { return kerfOn(t, c.Kubeconfig(), append([]string{"assess"}, args...)...) }
	run().expect(t, 3, "No node offers nvidia.com/gpu")

	end := time.Now().Truncate(time.Minute)
	past := prometheus.DCGM{Start: end.Add(-26 * time.Hour), End: end, Interval: 2 * time.Minute, Devices: fillWithDevicePlugin(t, c, end)}
	server, err := prometheus.Backfill(t.Context(), prometheus.OpenMetrics(past), t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })

	awaitRight(t, c, "half", "", "nodes")
	awaitRight(t, c, "reader", "", "pods")
	run("--as=half").expect(t, 1, "list the pods of all namespaces", "ask the cluster's administrator")
	run("--as=reader").expect(t, 0, "would fit on 4 of today's 5 GPU nodes, which would free 4 GPUs", "packing alone", "give --prices", "1 pod waiting")
	run("--as=reader", "--prometheus", server.URL, "--end", "2020-01-01").expect(t, 0, "no samples", "packing alone")

	all := []string{"--as=reader", "--prometheus", server.URL, "--prices", "deployments/cost/prices.csv"}
	t.Log(run(all...).expect(t, 0, "default/Deployment/embed", "13% of a GPU for each pod (1g.10gb)", "vLLM fills", "1 node (t4) without a price").stdout)
	r := decode[assess.Report](t, run(append(all, "-o", "json")...))
	got := []string{fmt.Sprintf("work %.1f of %d, %d unknown", r.Use.WorkingGPUs, r.Use.MeasuredGPUs, r.Use.UnknownGPUs)}
	for _, s := range r.Steps() {
		got = append(got, fmt.Sprintf("%d nodes, %.1f of %d GPUs, %s", s.Nodes, s.AllocatedGPUs, s.GPUs, s.CostPerMonth))
	}
	for _, w := range r.Waste {
		got = append(got, fmt.Sprintf("%s wastes %.1f", w.Name, w.WastedGPUs))
	}
	want := []string{
		"work 3.2 of 16, 1 unknown",
		"5 nodes, 11.2 of 17 GPUs, 21024.00", "4 nodes, 11.2 of 13 GPUs, 15768.00", "3 nodes, 6.1 of 9 GPUs, 10512.00",
		"embed wastes 5.4", "chat wastes 1.2", "notebook wastes 1.0", "train wastes 0.2",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	path := filepath.Join(t.TempDir(), "assessment.html")
	run(append(all, "-o", path)...).expect(t, 0, "Wrote "+path)
	if page, err := os.ReadFile(path); err != nil || !strings.Contains(string(page), "would save $10,512 a month") {
		t.Errorf("got %v and:\n%s", err, page)
	}
}

// fillWithDevicePlugin spreads pods over four nodes of A100s, whose devices it returns, and a time-sliced T4 without metrics.
func fillWithDevicePlugin(t *testing.T, c *cluster.Cluster, now time.Time) (devices []prometheus.Device) {
	config := rest.CopyConfig(c.RESTConfig)
	config.QPS = -1
	core := kubernetes.NewForConfigOrDie(config).CoreV1()
	addNode := func(name, product, count, replicas string) {
		all := corev1.ResourceList{"cpu": resource.MustParse("32"), "memory": resource.MustParse("256Gi"), "pods": resource.MustParse("110"), "nvidia.com/gpu": resource.MustParse("4")}
		_, err := core.Nodes().Create(t.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"nvidia.com/gpu.product": product, "nvidia.com/gpu.count": count, "nvidia.com/gpu.replicas": replicas}},
			Status:     corev1.NodeStatus{Capacity: all, Allocatable: all, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}, metav1.CreateOptions{})
		must(t, err)
	}
	addPod := func(name, node, image string, gpus int64) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{
			Name: "main", Image: image, Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(gpus, resource.DecimalSI), "cpu": resource.MustParse("2")}},
		}}}}
		if parts := strings.Split(name, "-"); len(parts) == 3 {
			pod.Labels = map[string]string{"pod-template-hash": parts[1]}
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: parts[0] + "-" + parts[1], UID: "uid", Controller: new(true)}}
		}
		pod, err := core.Pods("default").Create(t.Context(), pod, metav1.CreateOptions{})
		must(t, err)
		return pod
	}
	for n := range 4 {
		addNode(fmt.Sprint("a100-", n), "NVIDIA-A100-SXM4-80GB", "4", "1")
	}
	// Neighbours in the list are on different nodes.
	for i := range 16 {
		devices = append(devices, prometheus.Device{Node: fmt.Sprint("a100-", i%4), Index: i / 4, Model: "NVIDIA A100-SXM4-80GB", MemoryMiB: 81153})
	}
	hold := func(pod prometheus.Pod, image string, held ...int) {
		pod.Namespace = "default"
		addPod(pod.Name, devices[held[0]].Node, image, int64(len(held)))
		for _, i := range held {
			devices[i].Pods = []prometheus.Pod{pod}
		}
	}
	for i := range 6 {
		hold(prometheus.Pod{Name: fmt.Sprint("embed-7d4b9c-", i), Use: prometheus.Steady(6000, 0.1)}, "embed", i)
	}
	for i := range 2 {
		hold(prometheus.Pod{Name: fmt.Sprint("chat-5f6d8b-", i), Use: prometheus.Steady(73000, 0.4)}, "vllm/vllm-openai", 6+i)
	}
	hold(prometheus.Pod{Name: "train", Use: prometheus.Steady(50000, 0.9)}, "train", 8, 12)
	hold(prometheus.Pod{Name: "notebook", From: now.Add(-time.Hour), Use: prometheus.Steady(500, 0)}, "jupyter", 9)

	addNode("t4", "Tesla-T4-SHARED", "1", "4")
	addPod("sliced", "t4", "small", 1)
	addPod("waiting", "", "large", 8)
	done := addPod("done", "a100-3", "batch", 2)
	done.Status.Phase = corev1.PodSucceeded
	_, err := core.Pods("default").UpdateStatus(t.Context(), done, metav1.UpdateOptions{})
	must(t, err)
	return devices
}
