package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/prometheus"
	"github.com/kerf-gpu/kerf/internal/cli/size"
)

// reader runs the commands of docs/tasks/right-size.md in a folder of their own.
type reader struct {
	*env
	dir, prometheus string
}

// shell runs a script in which kerf measure takes short steps.
func (r reader) shell(script string) string {
	r.t.Helper()
	const shorter = `kerf() { if [ "$1" = measure ]; then command kerf "$@" --step=500ms; else command kerf "$@"; fi; }` + "\n"
	kubectl := r.KubectlCommand(r.ctx())
	shell := exec.CommandContext(r.ctx(), "sh", "-euc", shorter+script)
	shell.Dir, shell.Env = r.dir, append(kubectl.Environ(), "PROMETHEUS="+r.prometheus, "PATH="+filepath.Dir(kubectl.Path)+":"+os.Getenv("PATH"))
	output, err := shell.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s%v\n%s", script, err, output)
	}
	return string(output)
}

func (r reader) follow(section string, want ...string) {
	r.t.Helper()
	output := r.shell(r.scriptOf("right-size.md", section))
	r.t.Logf("%s:\n%s", section, output)
	for _, text := range want {
		if !strings.Contains(output, text) {
			r.t.Errorf("the section %s does not print %q", section, text)
		}
	}
}

// playDevicePlugin gives the nodes what NVIDIA's device plugin and its feature discovery would, or takes it back. Pods get no device, and do not start.
func (e *env) playDevicePlugin(gpus string) {
	e.t.Helper()
	for _, node := range e.Nodes {
		e.kubectl("label", "node", node.Name, "--overwrite", "nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3", "nvidia.com/gpu.count=8", "nvidia.com/gpu.memory=81559")
		patch := fmt.Appendf(nil, `{"status": {"capacity": {"nvidia.com/gpu": %s}, "allocatable": {"nvidia.com/gpu": %[1]s}}}`, gpus)
		_, err := e.Client.CoreV1().Nodes().Patch(e.ctx(), node.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		e.must(err)
	}
}

// lightUse is dcgm-exporter's history of two days in which each pod hardly used its GPU.
func (e *env) lightUse(pods []corev1.Pod) prometheus.DCGM {
	history := prometheus.DCGM{Start: time.Now().Add(-48 * time.Hour), End: time.Now(), Interval: 2 * time.Minute}
	for _, node := range e.Nodes {
		for index := range 8 {
			device := prometheus.Device{Node: node.Name, Index: index, Model: "NVIDIA H100 80GB HBM3", MemoryMiB: 81000}
			if index < len(pods) && pods[index].Spec.NodeName == node.Name {
				device.Pods = []prometheus.Pod{{Namespace: "default", Name: pods[index].Name, Use: prometheus.Steady(4096, 0.08)}}
			}
			history.Devices = append(history.Devices, device)
		}
	}
	return history
}

func TestServicesAreSizedAsTheManualSays(t *testing.T) {
	e := own(t, cluster.Config{Nodes: []string{"H100-80GB:8", "H100-80GB:8"}})
	examples, err := filepath.Abs("../deployments")
	e.must(err)
	r := reader{env: e, dir: t.TempDir()}
	e.must(os.Symlink(examples, filepath.Join(r.dir, "deployments")))

	e.playDevicePlugin(`"8"`)
	e.kubectl("apply", "--filename=deployments/sizing/deployments.yaml")
	var pods []corev1.Pod
	e.eventually(func() error {
		if pods = slices.DeleteFunc(e.pods("default", ""), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" }); len(pods) != 5 {
			return fmt.Errorf("%d pods have a node", len(pods))
		}
		return nil
	})
	server, err := prometheus.Backfill(t.Context(), prometheus.OpenMetrics(e.lightUse(pods)), t.TempDir())
	e.must(err)
	defer server.Close()
	r.prometheus = server.URL
	r.follow("Assess", "Wrote assessment.html", "on 1 of today's 2 GPU nodes", "for each pod (1g.10gb)")
	r.follow("Recommend", "kubectl patch")

	e.kubectl("scale", "deployments", "--all", "--replicas=0")
	e.playDevicePlugin("null")
	e.must(e.Install(t.Context()))
	e.kubectl("apply", "--filename=deployments/sizing/deployments.yaml")
	e.kubectl("wait", "deployments", "--all", "--for=jsonpath={.status.readyReplicas}")
	r.follow("Measure")
	r.follow("Size")

	// A busy machine measures lower rates, which take more GPUs than the page says.
	var plan size.Plan
	e.must(json.Unmarshal([]byte(r.shell(strings.TrimSpace(r.scriptOf("right-size.md", "Size"))+" -o json")), &plan))
	if plan.GPUs < 2 {
		t.Errorf("the servers' capacities need two GPUs, and the plan has %d", plan.GPUs)
	}
	e.kubectl("label", "node", "node-2", "kerf.dev/layout=sized-2")
	r.follow("Run the plan", "kerf.dev/layout=sized-1")

	replicas := 0
	for _, service := range plan.Services {
		for _, each := range service.Replicas {
			replicas += each.Count
		}
	}
	e.awaitRunning("default", "", replicas)
	e.eventually(func() error {
		gpus, processes := 0, 0
		for _, node := range e.Nodes {
			for _, g := range e.gpus(node) {
				if processes += len(g.Processes); len(g.Processes) > 0 {
					gpus++
				}
			}
		}
		if gpus != plan.GPUs || processes != replicas {
			return fmt.Errorf("%d servers run on %d GPUs, and the plan has %d on %d", processes, gpus, replicas, plan.GPUs)
		}
		return nil
	})
}
