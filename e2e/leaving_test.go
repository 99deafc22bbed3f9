package e2e

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/sim"
)

// onEitherGPU asks for a partition of the first or the second H100. The first is taken first.
func onEitherGPU(namespace, name string) workload {
	return workload{namespace: namespace, name: name, class: "mig.nvidia.com", selector: `a.architecture == "Hopper" && a.index < 2 && a.profile == "1g.10gb"`}
}

// sharedByTwo is a ReplicaSet whose two pods use one named claim.
func (w workload) sharedByTwo() []string {
	return []string{w.claim(), strings.NewReplacer("resourceClaimTemplateName", "resourceClaimName", "spec: {selector", "spec: {replicas: 2, selector").Replace(w.replicaSet())}
}

// awaitOnGPU waits until that many of a workload's pods run, all on one GPU of node-1.
func (e *env) awaitOnGPU(w workload, count int, index int64) (pods []corev1.Pod) {
	e.t.Helper()
	e.eventually(func() error {
		pods = e.awaitRunning(w.namespace, "app="+w.name, count)
		devices := e.devices("node-1")
		for _, pod := range pods {
			claim := w.name
			if made := pod.Status.ResourceClaimStatuses; len(made) > 0 {
				claim = *made[0].ResourceClaimName
			}
			name := e.kubectl("get", "resourceclaim", claim, "--namespace", w.namespace, "--ignore-not-found", "--output=jsonpath={.status.allocation.devices.results[0].device}")
			if got := devices[strings.TrimSpace(name)].Attributes["index"].IntValue; got == nil || *got != index {
				return fmt.Errorf("pod %s has %q, want a device of GPU %d", pod.Name, name, index)
			}
		}
		return nil
	})
	return pods
}

// kerfSays runs the command, and checks its exit code and parts of its output.
func (e *env) kerfSays(args string, code int, parts ...string) {
	e.t.Helper()
	e.must(e.askKerf(args, code, parts...))
}

// awaitKerf is kerfSays for an answer that has yet to settle.
func (e *env) awaitKerf(args string, code int, parts ...string) {
	e.t.Helper()
	e.eventually(func() error { return e.askKerf(args, code, parts...) })
}

func (e *env) askKerf(args string, code int, parts ...string) error {
	e.t.Helper()
	repo, err := filepath.Abs("..")
	e.must(err)
	command := exec.CommandContext(e.ctx(), filepath.Join(repo, "bin", "kerf"), append(strings.Fields(args), "--kubeconfig", e.Kubeconfig())...)
	output, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != code || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(string(output), part) }) {
		return errors.Join(err, fmt.Errorf("kerf %s: want the code %d and %q\n%s", args, code, parts, output))
	}
	e.t.Logf("kerf %s\n%s", args, output)
	return nil
}

func TestPodsLeaveAFailedGPU(t *testing.T) {
	e := use(t)
	node, team := e.Nodes[0], e.namespace("failed")
	e.govern(`a.architecture == "Hopper"`, "onFault: Evict")
	ordered, shared, bare, tolerant := onEitherGPU(team, "ordered"), onEitherGPU(team, "shared"), onEitherGPU(team, "bare"), onEitherGPU(team, "tolerant")
	tolerant.request = "tolerations: [{key: gpu.nvidia.com/gpu-lost, operator: Exists}]"
	neighbour := workload{namespace: team, name: "neighbour", class: "gpu.nvidia.com", selector: `a.architecture == "Hopper" && a.index == 2`}
	e.apply(slices.Concat(shared.sharedByTwo(), bare.manifests(), []string{
		ordered.template(), strings.Replace(ordered.replicaSet(), "ReplicaSet", "StatefulSet", 1),
		tolerant.template(), tolerant.replicaSet(), neighbour.template(), neighbour.replicaSet(),
	})...)
	e.awaitOnGPU(ordered, 1, 0)
	e.awaitOnGPU(shared, 2, 0)
	staying := slices.Concat(e.awaitOnGPU(bare, 1, 0), e.awaitOnGPU(tolerant, 1, 0), e.awaitOnGPU(neighbour, 1, 2))

	// The neighbour's XID is transient.
	e.steer(node, func(m *sim.Machine) error { return errors.Join(m.RaiseXID(2, sim.WholeGPU, 61), m.LoseGPU(0)) })
	e.checkLogs(slices.Concat(e.awaitOnGPU(ordered, 1, 1), e.awaitOnGPU(shared, 2, 1)))
	e.awaitEvent(team, "LeftOnFailedGPU", "no controller would recreate this pod")
	e.awaitEvent(team, "GPUFailed", "the driver has lost the GPU")
	// Each Event is sent by itself, after its eviction.
	e.eventually(func() error {
		if evictions := strings.Count(e.kubectl("get", "events", "--namespace", team), "Evicted, because"); evictions != 3 {
			return fmt.Errorf("%d pods were evicted, want 3", evictions)
		}
		return nil
	})
	for _, pod := range staying {
		if !slices.ContainsFunc(e.pods(team, ""), func(p corev1.Pod) bool { return p.UID == pod.UID && p.DeletionTimestamp == nil }) {
			t.Errorf("pod %s was evicted", pod.Name)
		}
	}
	_, err := e.Kubectl(e.ctx(), "annotate", "resourceclaim/shared", "--namespace", team, "other=mark", "--as=system:serviceaccount:"+cluster.Namespace+":kerf-controller")
	if err == nil || !strings.Contains(err.Error(), "only the annotation kerf.dev/closed") {
		t.Errorf("the controller wrote another annotation: %v", err)
	}

	e.kubectl("delete", "replicasets,statefulsets,pods", "--all", "--namespace", team)
	e.steer(node, func(m *sim.Machine) error { return errors.Join(m.RestoreGPU(0), m.ResetGPU(2)) })
	e.awaitTaints(node)
	e.awaitOutput("", "get", "resourceclaim/shared", "--namespace", team, `--output=jsonpath={.metadata.annotations.kerf\.dev/closed}`)
}

func TestOneGPUIsDrainedAndGivenBack(t *testing.T) {
	e := use(t)
	team := e.namespace("drained")
	guarded, shared, bare := onEitherGPU(team, "guarded"), onEitherGPU(team, "shared"), onEitherGPU(team, "bare")
	e.apply(slices.Concat(shared.sharedByTwo(), bare.manifests(), []string{
		guarded.template(), guarded.replicaSet(),
		`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all, namespace: drained}, spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}}`,
	})...)
	neighbour := e.run(workload{namespace: team, name: "neighbour", class: "gpu.nvidia.com", selector: `a.architecture == "Hopper" && a.index == 2`})
	e.awaitOnGPU(shared, 2, 0)
	e.awaitOnGPU(bare, 1, 0)
	waiting := e.awaitOnGPU(guarded, 1, 0)
	e.kubectl("wait", "pdb/all", "--namespace", team, "--for=jsonpath={.status.currentHealthy}=1")

	e.kerfSays("drain node-9 --gpu 0", 3, `no node named "node-9"`)
	e.kerfSays("drain node-1 --gpu 0 --force --dry-run", 0, "pod drained/bare-0 evicted (dry run)", "must wait: The disruption budget all")
	e.withoutController(func() {
		e.kerfSays("drain node-1 --gpu 0", 1, ") cordoned", "--force): drained/bare-0")
		e.awaitOffers()
		e.kubectl("wait", "gpunode/node-1", "--for=jsonpath={.status.gpus[0].drained}=true")
		// Status leaves out a node while its slices are rewritten, as when withdrawn devices are dropped.
		e.awaitKerf("status node-1", 0, "draining")
		// A slow drain gives up before it has come to the pod.
		e.awaitKerf("drain node-1 --gpu 0 --force --timeout 8s", 1, "already cordoned", "gave up after 8s", waiting[0].Name)
		e.checkUndisturbed(waiting)
		e.kubectl("delete", "pdb/all", "--namespace", team)
		e.kerfSays("drain node-1 --gpu 0 --timeout "+patience.String(), 0, ") drained")
	})
	e.awaitLayout(0)
	e.checkLogs(slices.Concat(e.awaitOnGPU(guarded, 1, 1), e.awaitOnGPU(shared, 2, 1)))
	e.checkUndisturbed(neighbour)

	e.restartPlugin("node-1")
	e.must(e.AwaitPlugin(e.ctx()))
	e.awaitOffers()
	late := workload{namespace: team, name: "late", class: "gpu.nvidia.com", selector: firstH100}
	e.apply(late.manifests()...)
	e.awaitKerf("status node-1", 0, " drained\n")
	e.kubectl("wait", "pod/late-0", "--namespace", team, "--for=condition=PodScheduled=False")
	e.awaitKerf("explain late-0 --namespace drained", 3, "Drained GPUs go to no claim")
	e.kerfSays("uncordon node-1 --gpu 0", 0, ") uncordoned")
	e.awaitOnGPU(late, 1, 0)
	e.awaitTaints(e.Nodes[0])
	e.kubectl("delete", "replicasets", "--all", "--namespace", team)
}
