package cli

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-gpu/kerf/e2e/prometheus"
	gpuhistory "github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/cli/prom"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
)

// awkwardHistory has hosts that are named after their exporters' pods, nodes that have gone, and a move to Kerf.
func awkwardHistory() []byte {
	h, light := prometheus.DCGM{Start: afterHours(0), End: afterHours(10), Interval: 3 * time.Minute}, prometheus.Steady(3000, 0.1)
	add := func(node string, index int, pods ...prometheus.Pod) {
		h.Devices = append(h.Devices, prometheus.Device{Node: node, Index: index, Model: "NVIDIA A100-SXM4-40GB", MemoryMiB: 40326, Pods: pods})
	}
	ownerless := func(name string, from, to float64, use func(time.Time) (float64, float64)) prometheus.Pod {
		return prometheus.Pod{Namespace: "ml", Name: name, From: afterHours(from), To: afterHours(to), Use: use}
	}
	add("half", 0, ownerless("web-5f6b8c9d4-bbbbb", 0, 8, light), ownerless("web-7d4b9c8f6d-ccccc", 8, 11, light))
	add("half", 1)
	add("idle", 0)
	add("recorded", 0)
	add("holed", 1, deployed("holed-6d4f-bbbbb", 0, 11, light))
	add("oversold", 0, deployed("oversold-6d4f-bbbbb", 0, 11, light))
	add("gone-capacity", 0, deployed("capacity-6d4f-bbbbb", 0, 11, light))
	add("gone-label", 0, deployed("label-6d4f-bbbbb", 0, 11, light))
	add("gone", 0, deployed("turns-6d4f-bbbbb", 0, 3, light), deployed("other-6d4f-ccccc", 3, 6, light), deployed("turns-6d4f-bbbbb", 6, 11, light))
	add("gone", 1, ownerless("back-0", 0, 4, light), ownerless("between", 4, 6, light), ownerless("back-0", 6, 11, light))
	add("gone", 2, deployed("vgpu-6d4f-bbbbb", 0, 11, light))
	add("gone", 3, deployed("served-6d4f-bbbbb", 0, 11, light))
	// After the move, the exporter's figure is of a GPU that others use too.
	add("moved", 0, ownerless("db-0", 0, 8, once(2, 7000, 0.1, 2000, 0.1)), ownerless("db-0", 8, 11, func(at time.Time) (float64, float64) {
		return 3000 + 20000*at.Sub(afterHours(8)).Hours()/2, 0.1
	}))
	text := regexp.MustCompile(`hostname="(half|idle|recorded)"`).ReplaceAll(prometheus.OpenMetrics(h), []byte(`hostname="nvidia-dcgm-exporter-$1"`))
	text = bytes.ReplaceAll(bytes.TrimSuffix(text, []byte("# EOF\n")), []byte(`exported_pod="vgpu-`), []byte(`vgpu="0",exported_pod="vgpu-`))
	for _, sample := range []string{
		`kube_pod_info{namespace="gpu-operator",pod="nvidia-dcgm-exporter-recorded",node="recorded"} 1`,
		`kube_node_status_capacity{node="gone-capacity",resource="nvidia_com_gpu"} 4`,
		`kube_node_labels{node="gone-label",label_nvidia_com_gpu_replicas="2"} 1`,
		`vllm:num_requests_running{namespace="ml",pod="served-6d4f-bbbbb"} 0`,
	} {
		text = fmt.Appendf(text, "%s %d\n", sample, afterHours(5).Unix())
	}
	const ofGPU, ofPod = `{uuid="GPU-moved-0"}`, `{uuid="GPU-moved-0",type="gpu",namespace="ml",pod="db-0"}`
	for at := afterHours(8); !at.After(h.End); at = at.Add(h.Interval) {
		for _, sample := range []string{
			`kerf_gpu_info{uuid="GPU-moved-0",node="moved",model="NVIDIA A100-SXM4-40GB"} 1`, "kerf_gpu_memory_used_bytes" + ofGPU + " 1e9",
			"kerf_pod_memory_used_bytes" + ofPod + " 1e9", "kerf_pod_utilization_ratio" + ofPod + " 0.1",
		} {
			text = fmt.Appendf(text, "%s %d\n", sample, at.Unix())
		}
	}
	return append(text, "# EOF\n"...)
}

// awkwardCluster is read by a user who may list only nodes and pods.
func awkwardCluster(t *testing.T) *gpuhistory.Live {
	web := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "half"}, ObjectMeta: metav1.ObjectMeta{
		Namespace: "ml", Name: "web-7d4b9c8f6d-ccccc", CreationTimestamp: metav1.NewTime(afterHours(8)), Labels: map[string]string{"pod-template-hash": "7d4b9c8f6d"},
		OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-7d4b9c8f6d", Controller: new(true)}},
	}}
	objects := []runtime.Object{web, &corev1.Pod{Spec: corev1.PodSpec{NodeName: "idle"}, ObjectMeta: metav1.ObjectMeta{Namespace: "gpu-operator", Name: "nvidia-dcgm-exporter-idle"}}}
	for name, offered := range map[string]string{"half": "2", "idle": "1", "recorded": "1", "holed": "2", "oversold": "4", "moved": "0"} {
		objects = append(objects, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Capacity: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse(offered)}}})
	}
	client := fake.NewClientset(objects...)
	client.PrependReactor("list", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		listed := action.GetResource()
		return listed.Group != "", nil, apierrors.NewForbidden(listed.GroupResource(), "", errors.New("no role allows it"))
	})
	live, err := gpuhistory.ReadLive(t.Context(), client, "")
	must(t, err)
	return live
}

func TestRecommendFindsNodesOwnersAndTimeSlicing(t *testing.T) {
	server, err := prometheus.Backfill(t.Context(), awkwardHistory(), t.TempDir())
	must(t, err)
	defer server.Close()
	address, err := prom.ParseAddress(server.URL)
	must(t, err)
	endpoint, err := address.Connect("Prometheus", "", nil)
	must(t, err)
	live := awkwardCluster(t)
	h, err := gpuhistory.Read(t.Context(), gpuhistory.Request{Prometheus: endpoint, Start: afterHours(-14), End: afterHours(10), Live: live})
	must(t, err)

	if !h.First.Equal(afterHours(0)) || !h.Last.Equal(afterHours(10)) {
		t.Errorf("the samples are from %s to %s", h.First, h.Last)
	}
	for _, g := range h.GPUs {
		if g.UUID[:len(g.UUID)-2] != "GPU-"+g.Node {
			t.Errorf("%s is on %q", g.UUID, g.Node)
		}
	}
	r, got := recommend.Build(h, live, recommend.Options{Headroom: 0.2, MinHistory: 6 * time.Hour}), map[string]string{}
	for _, w := range r.Workloads {
		got[w.Name] = fmt.Sprintf("%.0f h, %.0f GB, %s: %s", w.HistoryHours, math.Round(float64(w.PeakMemoryMiB)/1000), w.Present, w.Outcome)
	}
	if diff := cmp.Diff(map[string]string{
		"web":      "10 h, 3 GB, whole GPU: smaller",
		"holed":    "10 h, 3 GB, whole GPU: smaller",
		"db-0":     "10 h, 7 GB, whole GPU: smaller",
		"back-0":   "8 h, 3 GB, whole GPU: smaller",
		"between":  "2 h, 3 GB, whole GPU: tooLittleHistory",
		"served":   "10 h, 3 GB, whole GPU: fillsMemory",
		"oversold": "10 h, 3 GB, 0.25 GPU, time-sliced: notJudged",
		"capacity": "10 h, 3 GB, 0.25 GPU, time-sliced: notJudged",
		"label":    "10 h, 3 GB, 0.5 GPU, time-sliced: notJudged",
		"turns":    "7 h, 3 GB, time-sliced GPU: notJudged",
		"other":    "3 h, 3 GB, time-sliced GPU: notJudged",
		"vgpu":     "10 h, 3 GB, time-sliced GPU: notJudged",
	}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if !slices.ContainsFunc(r.Warnings, func(w string) bool { return strings.Contains(w, "does not have (gone)") }) {
		t.Errorf("no warning of the node that left no record: %q", r.Warnings)
	}
}
