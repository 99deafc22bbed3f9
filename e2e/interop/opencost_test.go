//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/e2e/prometheus"
	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// Each node has this hardware, and one pod that holds one GPU and asks for an eighth of the rest.
const (
	nodeGPUs, nodeCPUs, nodeGiB = 8, 64, 512
	podCPUs, podGiB             = nodeCPUs / 8, nodeGiB / 8
)

// By these unit prices a node costs 21.12 an hour.
const unitPrices = `{"provider": "custom", "CPU": "0.04", "RAM": "0.005", "GPU": "2", "gpuLabel": "nvidia.com/gpu.product"}`

var pricedNodes = []metav1.ObjectMeta{
	{Name: "bare"},
	{Name: "count", Labels: map[string]string{"nvidia.com/gpu.count": "8"}},
	{Name: "replicas", Labels: map[string]string{"nvidia.com/gpu.replicas": "1"}},
	{Name: "both", Labels: map[string]string{"nvidia.com/gpu.count": "8", "nvidia.com/gpu.replicas": "1"}},
	{Name: "product", Labels: map[string]string{"nvidia.com/gpu.count": "8", "nvidia.com/gpu.replicas": "1", "nvidia.com/gpu.product": "H100"}},
}

// nodePrices are OpenCost's count of a node's GPUs, and its hourly prices for one GPU, CPU and GiB, and for the node.
type nodePrices struct{ GPUs, GPU, CPU, GiB, Total float64 }

func TestOpenCostPricesGPUsOnlyOnLabelledNodes(t *testing.T) {
	openCostProgram.path(t)
	c := harness.StartCluster(t, cluster.Config{APIServerOnly: true})
	priceList := "EndTimestamp,InstanceID,Region,AssetClass,InstanceIDField,InstanceType,MarketPriceHourly,Version\n"
	for _, node := range pricedNodes {
		createPricedNode(t, c, node)
		priceList += "," + node.Name + ",,node,metadata.name,,42.24,\n"
	}

	t.Run("a price for each node", func(t *testing.T) {
		// It divides the node's price in the ratio of the unit prices.
		blind, right := nodePrices{0, 0, 0.33, 0.04125, 42.24}, nodePrices{8, 4, 0.08, 0.01, 42.24}
		checkPrices(t, startOpenCost(t, c, unitPrices, priceList),
			map[string]nodePrices{"bare": blind, "count": blind, "replicas": blind, "both": right, "product": right})
	})
	t.Run("unit prices", func(t *testing.T) {
		blind := nodePrices{0, 0, 0.04, 0.005, 5.12}
		checkPrices(t, startOpenCost(t, c, unitPrices, ""), map[string]nodePrices{
			"bare": blind, "count": blind, "replicas": blind,
			// Without the gpuLabel, it takes the price of one CPU for that of the node, and rounds the parts to six places.
			"both":    {8, 0.003788, 0.000076, 0.000009, 0.039776},
			"product": {8, 2, 0.04, 0.005, 21.12},
		})
	})
}

func createPricedNode(t *testing.T, c *cluster.Cluster, node metav1.ObjectMeta) {
	t.Helper()
	resources := func(cpus, gib int64) corev1.ResourceList {
		return corev1.ResourceList{
			corev1.ResourceCPU: *resource.NewQuantity(cpus, resource.DecimalSI), corev1.ResourceMemory: *resource.NewQuantity(gib<<30, resource.BinarySI),
		}
	}
	node = *node.DeepCopy()
	metav1.SetMetaDataLabel(&node, corev1.LabelHostname, node.Name)
	_, err := c.Client.CoreV1().Nodes().Create(t.Context(),
		&corev1.Node{ObjectMeta: node, Status: corev1.NodeStatus{Capacity: resources(nodeCPUs, nodeGiB)}}, metav1.CreateOptions{})
	testcheck.Must(t, err)

	pods := c.Client.CoreV1().Pods(metav1.NamespaceDefault)
	pod, err := pods.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Spec: corev1.PodSpec{
		NodeName:   node.Name,
		Containers: []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Requests: resources(podCPUs, podGiB)}}},
	}}, metav1.CreateOptions{})
	testcheck.Must(t, err)
	pod.Status.Phase = corev1.PodRunning
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	testcheck.Must(t, err)
}

// windowEnd ends the hour in which Kerf ran on the i-th node, and on no other.
func windowEnd(i int) time.Time { return time.Date(2026, time.March, 2, 2+4*i, 0, 0, 0, time.UTC) }

// pricedHistory repeats OpenCost's samples each minute, beside Kerf's of one node at a time.
func pricedHistory(samples []string) []byte {
	var text bytes.Buffer
	for i, node := range pricedNodes {
		for minute := range 100 {
			at := windowEnd(i).Add(time.Duration(minute-80) * time.Minute).Unix()
			for _, sample := range samples {
				fmt.Fprintln(&text, sample, at)
			}
			emit := func(name, labels string, value int) { fmt.Fprintf(&text, "%s{%s} %d %d\n", name, labels, value, at) }
			for gpu := range nodeGPUs {
				ofGPU, allocated := fmt.Sprintf(`node=%q,uuid="GPU-%[1]s.%d"`, node.Name, gpu), 0
				if gpu == 0 {
					allocated = minute * 60
					ofClaim := fmt.Sprintf(`%s,namespace="default",claim=%q,claim_uid=%[2]q,device="gpu"`, ofGPU, node.Name)
					emit("kerf_claim_allocated_seconds_total", ofClaim, allocated)
					emit("kerf_claim_allocated_ratio", ofClaim, 1)
					emit("kerf_claim_pod_info", fmt.Sprintf("%s,pod=%q", ofClaim, node.Name), 1)
				}
				emit("kerf_gpu_info", ofGPU+`,model="NVIDIA H100 80GB HBM3"`, 1)
				emit("kerf_gpu_allocated_seconds_total", ofGPU, allocated)
				emit("kerf_gpu_unallocated_seconds_total", ofGPU, minute*60-allocated)
			}
		}
	}
	return append(text.Bytes(), "# EOF\n"...)
}

func checkPrices(t *testing.T, o *openCost, want map[string]nodePrices) {
	server := o.backfill(pricedHistory(o.samples(len(pricedNodes))))
	for i, node := range pricedNodes {
		t.Run(node.Name, func(t *testing.T) {
			prices := want[node.Name]
			if diff := cmp.Diff(prices, storedPrices(t, server, node.Name, windowEnd(i)), cmpopts.EquateApprox(0, 1e-9)); diff != "" {
				t.Errorf("OpenCost's metrics (-want +got):\n%s", diff)
			}
			kerfCost := func(args ...string) *exec.Cmd {
				command := exec.CommandContext(t.Context(), builtProgram(t, "kerf"), append([]string{
					"cost", "--prometheus", server.URL, "--window=1h", "--end=" + windowEnd(i).Format(time.RFC3339), "-o=json",
				}, args...)...)
				command.Env = []string{"KUBECONFIG=" + os.DevNull}
				return command
			}
			if prices.GPUs > 0 && prices.GPU < 0.01 {
				if output, err := kerfCost().CombinedOutput(); err == nil || !strings.Contains(string(output), "set its gpuLabel") {
					t.Errorf("want the price refused, got %v:\n%s", err, output)
				}
				return
			}
			if prices.GPUs > 0 {
				expectBill(t, kerfCost("--opencost", o.url), prices)
				return
			}
			expectMissedGPUs(t, kerfCost(), node.Name+", so its GPU prices")
			expectMissedGPUs(t, kerfCost("--opencost", o.url), node.Name+", so its CPU and memory")
		})
	}
}

func storedPrices(t *testing.T, server *prometheus.Server, node string, at time.Time) nodePrices {
	t.Helper()
	value := func(name string) float64 {
		found, err := server.Query(t.Context(), fmt.Sprintf("%s{node=%q} @ %d", name, node, at.Unix()))
		if err != nil || len(found) != 1 {
			t.Fatalf("%s: got %v, %v", name, found, err)
		}
		return float64(found[0].Value)
	}
	return nodePrices{
		value("node_gpu_count"), value("node_gpu_hourly_cost"), value("node_cpu_hourly_cost"), value("node_ram_hourly_cost"), value("node_total_hourly_cost"),
	}
}

func expectMissedGPUs(t *testing.T, kerfCost *exec.Cmd, cause string) {
	t.Helper()
	output, err := kerfCost.CombinedOutput()
	for _, want := range []string{"fewer GPUs than Kerf on " + cause, "nvidia.com/gpu.count=NUMBER and nvidia.com/gpu.replicas=1", "gpuLabel"} {
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("want an error with %q, got %v:\n%s", want, err, output)
		}
	}
}

func expectBill(t *testing.T, kerfCost *exec.Cmd, prices nodePrices) {
	t.Helper()
	output := stdoutOf(t, kerfCost)
	var report cost.Report
	testcheck.Must(t, json.Unmarshal(output, &report))
	if len(report.Namespaces) != 1 || len(report.Namespaces[0].Workloads) != 1 {
		t.Fatalf("want one workload, got:\n%s", output)
	}
	pod := report.Namespaces[0].Workloads[0]
	if pod.GPUCost == nil || pod.CPUCost == nil || pod.MemoryCost == nil {
		t.Fatalf("a cost is missing:\n%s", output)
	}
	want := []float64{nodeGPUs * prices.GPU, prices.GPU, podCPUs * prices.CPU, podGiB * prices.GiB}
	got := []float64{report.Fleet.GPUCost.Total.Float(), pod.GPUCost.Total.Float(), pod.CPUCost.Float(), pod.MemoryCost.Float()}
	// Kerf rounds to cents.
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 0.0099)); diff != "" {
		t.Errorf("the node's GPUs, and the pod's GPU, CPUs and memory (-want +got):\n%s\n%s", diff, output)
	}
}
