package assess

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/cli/history"
)

// The labels are as gpu-feature-discovery's internal/lm writes them.
func TestNodesAsTheDevicePluginShowsThem(t *testing.T) {
	type seen struct {
		Product       string
		GPUs, Healthy int
		Allocated     float64
		Kept          KeptReason
	}
	const sxm, gke = "NVIDIA A100-SXM4-80GB", "cloud.google.com/gke-"
	for name, c := range map[string]struct {
		labels, capacity, allocatable, request string
		want                                   seen
	}{
		"whole":     {a100 + " @gpu.count=8 @gpu.replicas=1", "@gpu=8", "", "@gpu=2", seen{sxm, 8, 8, 2, ""}},
		"unhealthy": {a100 + " @gpu.count=8", "@gpu=8", "@gpu=7", "@gpu=1", seen{sxm, 8, 7, 1, ""}},
		"hidden":    {a100 + " @gpu.count=8", "@gpu=6", "", "@gpu=1", seen{sxm, 8, 6, 1, ""}},
		"no plugin": {a100 + " @gpu.count=8", "@gpu=8", "@gpu=0", "@gpu=1", seen{sxm, 8, 0, 1, keptUnavailable}},
		"time-sliced": {"@gpu.product=Tesla-T4-SHARED @gpu.count=2 @gpu.replicas=4 @gpu.sharing-strategy=time-slicing", "@gpu=8", "", "@gpu=1",
			seen{"Tesla T4", 2, 2, 0.25, ""}},
		"renamed": {"@gpu.product=NVIDIA-L4 @gpu.count=1 @gpu.replicas=10 @gpu.sharing-strategy=mps", "@gpu=0 @gpu.shared=10", "", "@gpu.shared=2",
			seen{"NVIDIA L4", 1, 1, 0.2, ""}},
		"replicas without a label": {a100 + " @gpu.count=2 @gpu.replicas=1", "@gpu=20", "", "@gpu=1", seen{sxm, 2, 2, 0.1, ""}},
		"single":                   {a100 + "-MIG-1g.10gb @gpu.count=56 @mig.strategy=single", "@gpu=56", "", "@gpu=1", seen{sxm, 8, 8, 0.1339, ""}},
		"single, MIG off":          {a100 + " @gpu.count=4 @mig.strategy=single", "@gpu=4", "", "@gpu=1", seen{sxm, 4, 4, 1, ""}},
		"single and time-sliced": {a100 + "-MIG-3g.40gb-SHARED @gpu.count=4 @gpu.replicas=2", "@gpu=8", "", "@gpu=1",
			seen{sxm, 2, 2, 0.2321, keptUnreadable}},
		"mixed": {a100 + " @gpu.count=4 @gpu.replicas=1 @mig.strategy=mixed @mig-1g.10gb.me.count=1 @mig-3g.40gb.count=2", "@gpu=1 @mig-1g.10gb.me=1 @mig-3g.40gb=2", "",
			"@gpu=1 @mig-1g.10gb.me=1", seen{sxm, 4, 4, 1.1339, ""}},
		"mixed without labels": {"", "@mig-1g.10gb=14", "", "@mig-1g.10gb=1", seen{unknownProduct, 2, 2, 0.1429, keptUnreadable}},
		"PCIe": {"@gpu.product=NVIDIA-H100-PCIe @gpu.memory=81559 @gpu.count=2", "@mig-3g.40gb=4", "", "@mig-3g.40gb=1",
			seen{"NVIDIA H100 PCIe", 2, 2, 0.4643, ""}},
		"PCIe, single": {"@gpu.product=NVIDIA-H100-PCIe-MIG-2g.20gb @gpu.memory=20096 @gpu.count=6", "@gpu=6", "", "@gpu=1",
			seen{"NVIDIA H100 PCIe", 2, 2, 0.2679, ""}},
		"other partitions": {"@gpu.product=NVIDIA-H100-NVL-MIG-1g.12gb @gpu.count=14 @gpu.memory=11008", "@gpu=14", "", "@gpu=1",
			seen{"NVIDIA H100 NVL", 2, 2, 0.1429, keptUnreadable}},
		"GKE": {gke + "accelerator=nvidia-tesla-a100 " + gke + "gpu-partition-size=1g.5gb", "@gpu=14", "", "@gpu=7",
			seen{"NVIDIA A100-SXM4-40GB", 2, 2, 0.9375, ""}},
		"GKE, shared":      {gke + "accelerator=nvidia-tesla-t4 " + gke + "max-shared-clients-per-gpu=4", "@gpu=4", "", "@gpu=1", seen{"Tesla T4", 1, 1, 0.25, ""}},
		"EKS":              {"node.kubernetes.io/instance-type=p4de.24xlarge", "@gpu=8", "", "@gpu=1", seen{sxm, 8, 8, 1, ""}},
		"EKS, time-sliced": {"node.kubernetes.io/instance-type=g4dn.xlarge", "@gpu=4", "", "@gpu=1", seen{"Tesla T4", 1, 1, 0.25, ""}},
		"AKS, time-sliced": {"node.kubernetes.io/instance-type=standard_nc64as_t4_v3", "@gpu=8", "", "@gpu=1", seen{"Tesla T4", 4, 4, 0.5, ""}},
		"Karpenter":        {"karpenter.k8s.aws/instance-gpu-name=l4 karpenter.k8s.aws/instance-gpu-count=1", "@gpu=4", "", "@gpu=1", seen{"NVIDIA L4", 1, 1, 0.25, ""}},
		"AKS":              {"node.kubernetes.io/instance-type=Standard_NC48ads_A100_v4", "@gpu=2", "", "@gpu=1", seen{"NVIDIA A100 80GB PCIe", 2, 2, 1, ""}},
		"no labels":        {"", "@gpu=4", "", "@gpu=1", seen{unknownProduct, 4, 4, 1, ""}},
		"bad labels":       {a100 + " @gpu.count=many @gpu.replicas=99999999999", "@gpu=4", "", "@gpu=1", seen{sxm, 4, 4, 1, ""}},
		"far too many":     {"", "@gpu=1000", "", "@gpu=1", seen{unknownProduct, 1000, 0, 1, keptUnreadable}},
	} {
		t.Run(name, func(t *testing.T) {
			expand := strings.NewReplacer("@", "nvidia.com/").Replace
			object := testNode("n", expand(c.labels), expand(c.capacity))
			for resource, amount := range amounts(expand(c.allocatable)) {
				object.Status.Allocatable[resource] = amount
			}
			cluster := clusterOf([]*corev1.Node{object}, []*corev1.Pod{testPod("p", "n", expand(c.request))})
			n := cluster.nodes[0]
			if diff := cmp.Diff(c.want, seen{n.board.product, n.gpus, n.healthy, allocated(cluster.pods), n.kept}); diff != "" {
				t.Error(diff)
			}
			if r, err := Assess(cluster, Options{}); err != nil || r.Packed.Nodes != 1 {
				t.Errorf("got %+v and %v, want the one node", r, err)
			} else if warned := strings.Contains(strings.Join(r.Warnings, " "), "overstated"); warned != slices.Contains([]string{"no labels", "bad labels", "far too many"}, name) {
				t.Errorf("the warnings are %q", r.Warnings)
			}
		})
	}
}

func TestBoardFlagNamesOnlyUnlabelledNodes(t *testing.T) {
	c := newCluster(NewUnlabelled(&history.History{GPUs: []history.GPU{{Node: "measured", Board: history.Board{Product: "NVIDIA L4"}}}}, "h100 80gb"))
	c.addNode(testNode("bare", "", "nvidia.com/gpu=8"))
	c.addNode(testNode("labelled", a100, "nvidia.com/gpu=8"))
	c.addNode(testNode("measured", "", "nvidia.com/gpu=8"))
	if got := c.nodes[0].board.product + ", " + c.nodes[1].board.product + ", " + c.nodes[2].board.product; got != "NVIDIA H100 80GB HBM3, NVIDIA A100-SXM4-80GB, NVIDIA L4" {
		t.Error("got", got)
	}
	if err := CheckBoard("A100"); err == nil || !strings.Contains(err.Error(), "A100-80GB") {
		t.Errorf("got %v, want the known boards", err)
	}
}
