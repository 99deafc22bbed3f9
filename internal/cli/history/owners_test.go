package history

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

func TestAGuessNeedsOneLiveOwner(t *testing.T) {
	o := owners{live: &Live{owners: map[Object]Object{{"ml", "ReplicaSet", "web-7d4b9c8f6d"}: {"ml", "Deployment", "web"}}}}
	for _, self := range []Object{{"ml", "Deployment", "web"}, {"ml", "StatefulSet", "db"}, {"ml", "Job", "twin"}, {"ml", "DaemonSet", "twin"}, {"ml", "CronJob", "nightly"}} {
		o.live.owners[self] = self
	}
	for pod, want := range map[string]string{
		"web-7d4b9c8f6d-x2x9z": "Deployment", "web-5f6b8c9d4-x2x9z": "Deployment", "db-12": "StatefulSet", "nightly-29538720-b4c5d": "CronJob",
		"web-canary-x2x9z": KindPod, "db-debug": KindPod, "gone-7d4b9c8f6d-x2x9z": KindPod, "twin-x2x9z": KindPod,
	} {
		if got, _ := o.guess(Object{"ml", KindPod, pod}); got.Kind != want {
			t.Errorf("%s: got %s, want a %s", pod, got, want)
		}
	}
}

func TestTimeSlicedNodesAreKnownByTheirLabels(t *testing.T) {
	for label, want := range map[[2]string]bool{{"nvidia.com/gpu.replicas", "4"}: true, {"nvidia.com/mig-1g.5gb.replicas", "2"}: true, {"nvidia.com/gpu.replicas", "1"}: false, {"nvidia.com/gpu.count", "8"}: false} {
		if got := sharingOf(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{label[0]: label[1]}}}).marked; got != want {
			t.Errorf("%s: got %v", label, got)
		}
	}
}

func TestABoardIsKnownByChipAndMemory(t *testing.T) {
	for _, c := range []struct {
		product   string
		mebibytes int64
		want      string
	}{
		{"NVIDIA A100 80GB PCIe", 81037, "A100-80GB"}, {"NVIDIA-A100-SXM4-40GB", 0, "A100-40GB"}, {"NVIDIA H100 PCIe", 81008, "H100-80GB"},
		{"NVIDIA H100 NVL", 95321, ""}, {"Tesla V100-SXM2-32GB", 32500, ""}, {"NVIDIA A10G", 22592, ""},
	} {
		if got := NewBoard(c.product, c.mebibytes*gpu.MiB); got.Model.Name != c.want || got.MemoryBytes < c.mebibytes*gpu.MiB {
			t.Errorf("%s: got %q with %d bytes, want %q", c.product, got.Model.Name, got.MemoryBytes, c.want)
		}
	}
}
