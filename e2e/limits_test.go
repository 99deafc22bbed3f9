package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/image"
)

// sized returns a claim for 2 GiB of a GPU, and a pod of the same name that runs a script once.
func sized(namespace, name, class, selector, script string) []string {
	w := workload{namespace: namespace, name: name, class: class, selector: selector, request: "capacity: {requests: {memory: 2Gi, compute: 100}}"}
	return []string{w.claim(), fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, labels: {app: %[1]s}}, spec: {
  restartPolicy: Never, terminationGracePeriodSeconds: 1, resourceClaims: [{name: gpu, resourceClaimName: %[1]s}],
  containers: [{name: main, image: %[3]q, command: [sh, -c, %[4]q], resources: {claims: [{name: gpu}]}, terminationMessagePolicy: FallbackToLogsOnError}]}}`,
		name, namespace, image.KerfName, script)}
}

// awaitEnd waits until a pod's container has ended with an exit code, and some text in its log.
func (e *env) awaitEnd(namespace, app string, code int32, text string) {
	e.t.Helper()
	e.eventually(func() error {
		var state corev1.ContainerState
		for _, status := range e.pods(namespace, "app="+app)[0].Status.ContainerStatuses {
			state = status.State
		}
		if ended := state.Terminated; ended == nil || ended.ExitCode != code || !strings.Contains(ended.Message, text) {
			return fmt.Errorf("%s is %v, want exit code %d and %q", app, &state, code, text)
		}
		return nil
	})
}

func TestAContainerIsHeldToItsSharesMemory(t *testing.T) {
	const (
		shared, mps = "shared.gpu.nvidia.com", "mps.gpu.nvidia.com"
		// Node 1 has driver 535, and node 2 has 615.
		old, oldToo, recent = `a.architecture == "Hopper" && a.index == 0`, `a.architecture == "Hopper" && a.index == 1`, `a.productName == "NVIDIA L4"`
		// Each process is within the share, and the container outlives both.
		modest, greedy = "exec kerf-sim work --memory=2000", "kerf-sim work --memory=1500 & kerf-sim work --memory=1500 & sleep 86400"
		killed         = 137
	)
	e := use(t)
	team := e.namespace("limits")
	e.apply(sized(team, "neighbour", shared, old, modest)...)
	e.apply(sized(team, "client", mps, oldToo, modest)...)
	e.apply(sized(team, "limited", shared, recent, modest)...)
	e.awaitRunning(team, "", 3)
	e.apply(sized(team, "greedy", shared, old, greedy)...)
	e.apply(sized(team, "greedy-client", mps, oldToo, greedy)...)
	e.apply(sized(team, "refused", shared, recent, "exec kerf-sim work --memory=3000")...)

	for _, name := range []string{"greedy", "greedy-client"} {
		e.awaitEvent(team, "GPUMemoryExceeded", "claim "+name+" has 2048 MiB, plus 640 MiB for the CUDA context. It was stopped")
		e.awaitEnd(team, name, killed, "")
	}
	repo, err := cluster.RepoRoot()
	e.must(err)
	verdict, _ := exec.CommandContext(e.ctx(), filepath.Join(repo, "bin", "kerf"), "explain", "--kubeconfig", e.Kubeconfig(), "--namespace", team, e.pods(team, "app=greedy")[0].Name).CombinedOutput()
	if !strings.Contains(string(verdict), "It was stopped") {
		t.Errorf("kerf explain does not name the overrun:\n%s", verdict)
	}
	e.awaitEnd(team, "refused", 1, "the cgroup's limit is 2688 MiB")
	e.awaitRunning(team, "app in (neighbour, client, limited)", 3)
}
