package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	simmps "github.com/kerf-gpu/kerf/internal/sim/mps"
)

const mpsClient = "nvidia-cuda-mps-control client"

// mpsUser is a pod that is an MPS client, and the limits that it should have.
type mpsUser struct {
	workload
	percentage float64
	memoryMiB  int
}

func (e *env) inside(w workload, script string) (string, error) {
	return e.Kubectl(e.ctx(), "exec", "--namespace", w.namespace, w.name+"-0", "--", "sh", "-c", script)
}

// checkLimits has a new client allocate all that it may, and another ask for more.
func (e *env) checkLimits(u mpsUser) error {
	output, err := e.inside(u.workload, fmt.Sprintf("%s -allocate %d && ! %[1]s -allocate %[3]d 2>&1", mpsClient, u.memoryMiB, u.memoryMiB+1))
	if err != nil {
		return err
	}
	var limits simmps.Limits
	err = json.NewDecoder(strings.NewReader(output)).Decode(&limits)
	if err != nil || limits.ThreadPercentage != u.percentage || !strings.Contains(output, "OUT_OF_MEMORY") {
		return fmt.Errorf("%s: want %g%% and %d MiB, got %s", u.name, u.percentage, u.memoryMiB, output)
	}
	return nil
}

func (e *env) checkSharedMemory(w workload, mebibytes int) {
	e.t.Helper()
	output, err := e.inside(w, "df -m /dev/shm")
	if err != nil || !strings.Contains(output, fmt.Sprintf(" %d ", mebibytes)) {
		e.t.Errorf("%s should have %d MiB in /dev/shm: %s %v", w.name, mebibytes, output, err)
	}
}

// mpsServers returns the PIDs of the processes on a node's GPUs.
func (e *env) mpsServers(node *cluster.Node) (pids []int) {
	for _, g := range e.gpus(node) {
		for _, process := range g.Processes {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

func TestMPSClientsKeepTheirLimitsAndOutliveThePlugin(t *testing.T) {
	e := use(t)
	node, a, b := e.Nodes[0], e.namespace("mps-a"), e.namespace("mps-b")
	e.kubectl("label", "namespaces", a, b, "kerf.dev/mps-group=friends")
	h100 := func(index int) string { return fmt.Sprintf(`a.architecture == "Hopper" && a.index == %d`, index) }
	users := []mpsUser{
		{workload{namespace: a, name: "large", class: "mps.gpu.nvidia.com", selector: h100(0),
			request: "capacity: {requests: {memory: 20Gi, compute: 500}}", container: "securityContext: {runAsUser: 1000}"}, 50, 20 << 10},
		{workload{namespace: b, name: "small", class: "mps.gpu.nvidia.com", selector: h100(0),
			request: "capacity: {requests: {memory: 1500Mi, compute: 125}}", container: "securityContext: {runAsUser: 1000, readOnlyRootFilesystem: true}"}, 12.5, 1500},
		{workload{namespace: a, name: "whole", class: "gpu.nvidia.com", selector: h100(1),
			devices: opaque("GpuConfig", `{strategy: MPS, mpsConfig: {defaultActiveThreadPercentage: 30, defaultPinnedDeviceMemoryLimit: 10Gi}}`)}, 30, 10 << 10},
		{workload{namespace: b, name: "partition", class: "mig.nvidia.com", selector: h100(2), container: "securityContext: {runAsUser: 3000}",
			devices: opaque("MigDeviceConfig", `{strategy: MPS, mpsConfig: {defaultPerDevicePinnedMemoryLimit: {"0": 2Gi}}}`)}, 100, 2 << 10},
	}
	var pods []corev1.Pod
	for _, u := range users {
		e.apply(u.manifests()...)
	}
	for _, u := range users {
		pods = append(pods, e.awaitRunning(u.namespace, "app="+u.name, 1)...)
		_, err := e.inside(u.workload, "touch /dev/shm/"+u.name+"; "+mpsClient+" -hold >/dev/null 2>&1 &")
		e.must(err)
	}
	e.checkInside(pods)
	if files, err := e.inside(users[3].workload, "ls /dev/shm"); err != nil || strings.Contains(files, "whole") || strings.Contains(files, "large") {
		t.Errorf("the partition shares /dev/shm with other daemons' clients: %s %v", files, err)
	}
	e.checkSharedMemory(users[0].workload, 128)
	e.checkSharedMemory(users[3].workload, 64)
	for i, g := range e.gpus(node) {
		if exclusive := g.ComputeMode == hardware.ComputeExclusiveProcess; exclusive != (i < 2) {
			t.Errorf("GPU %d has the compute mode %s", i, g.ComputeMode)
		}
	}
	// A server starts with its first client, and those start in the background.
	var servers []int
	e.eventually(func() error {
		if servers = e.mpsServers(node); len(servers) != 3 {
			return fmt.Errorf("want three servers, got %v", servers)
		}
		return nil
	})

	// This node's driver has no multi-user mode.
	stranger := users[1].workload
	stranger.name, stranger.container = "stranger", "securityContext: {runAsUser: 2000}"
	e.apply(stranger.manifests()...)
	e.awaitEvent(b, "Failed", "set runAsUser to 1000")

	e.must(e.Install(t.Context(), append(slices.Clone(quick), "podAnnotations.upgraded=yes")...))
	_, err := e.Helm(t.Context(), "rollback", cluster.Release, "--namespace", cluster.Namespace)
	e.must(err)
	e.must(e.AwaitPlugin(t.Context()))
	if diff := cmp.Diff(servers, e.mpsServers(node)); diff != "" {
		t.Errorf("want the same three servers, began with %v:\n%s", servers, diff)
	}
	for _, u := range users {
		if _, err := e.inside(u.workload, "pidof nvidia-cuda-mps-control"); err != nil {
			t.Errorf("the client of %s has ended: %v", u.name, err)
		}
		e.must(e.checkLimits(u))
	}

	// The clients end with their daemons, but the same containers can start new ones.
	e.replacePod(node.Name, "mps")
	for _, u := range users {
		e.eventually(func() error { return e.checkLimits(u) })
	}

	e.clear()
	// The next test must not meet the rest of the rollback.
	e.must(e.AwaitController(t.Context()))
	e.awaitOutput("2 2", "get", "daemonset/kerf-mps", "--namespace", cluster.Namespace, "--output=jsonpath={.status.updatedNumberScheduled} {.status.numberReady}")
	left, err := filepath.Glob(node.HostPath("/run/kerf/mps/*/*"))
	if servers := e.mpsServers(node); err != nil || len(left)+len(servers) > 0 {
		t.Errorf("left are the files %v and the servers %v: %v", left, servers, err)
	}
}

// The stock scheduler may first put both of a pair on one GPU.
func TestSharersThatDisagreeRunOnDifferentGPUs(t *testing.T) {
	e := use(t)
	a, b := e.namespace("apart-a"), e.namespace("apart-b")
	sliced := func(interval string) workload {
		return workload{namespace: a, name: strings.ToLower(interval), class: "shared.gpu.nvidia.com", selector: `a.architecture == "Hopper"`,
			devices: opaque("GpuConfig", "{strategy: TimeSlicing, timeSlicingConfig: {interval: "+interval+"}}")}
	}
	share := func(namespace string) workload {
		return workload{namespace: namespace, name: namespace, class: "mps.gpu.nvidia.com", selector: `a.architecture == "Hopper"`,
			request:   "capacity: {requests: {memory: 1Gi, compute: 100}}",
			container: "volumeMounts: [{name: shm, mountPath: /dev/shm}]", pod: "volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 128Mi}}]"}
	}
	workloads := []workload{sliced("Long"), sliced("Short"), share(a), share(b)}
	var manifests []string
	for _, w := range workloads {
		manifests = append(manifests, w.template(), w.replicaSet())
	}
	e.apply(manifests...)
	var gpus []string
	for _, w := range workloads {
		pod := e.awaitRunning(w.namespace, "app="+w.name, 1)[0]
		gpus = append(gpus, e.entitled(&pod, &pod.Spec.Containers[0]).UUIDs...)
		// The scheduler can keep the late pods away only once the terms are published.
		held := e.allocated(&pod, &pod.Spec.Containers[0])[0].Device
		e.awaitSomeDevice(pod.Spec.NodeName, "is "+held+" with its terms", func(d resourceapi.Device) bool {
			return d.Name == held && ptr.Deref(d.Attributes["timeSliceInterval"].StringValue, "")+ptr.Deref(d.Attributes["mpsTenant"].StringValue, "") != ""
		})
	}
	if slices.Sort(gpus); len(slices.Compact(slices.Clone(gpus))) != len(workloads) {
		t.Errorf("the pods have the GPUs %v", gpus)
	}

	// Nothing would replace these, so they must go to the right GPU at once.
	late := []workload{sliced("Medium"), share(e.namespace("apart-c"))}
	for _, w := range late {
		e.apply(w.manifests()...)
	}
	for _, w := range late {
		e.awaitRunning(w.namespace, "app="+w.name, 1)
	}
	e.checkSharedMemory(late[1], 128)
}
