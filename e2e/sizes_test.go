package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/image"
)

// notebook is a pod that asks for a GPU in its limits or annotations, which are YAML.
type notebook struct{ namespace, name, limits, annotations, spec string }

func (n notebook) template() string {
	return fmt.Sprintf(`metadata: {name: %s, namespace: %s, labels: {app: %[1]s}, annotations: {%[3]s}},
  spec: {containers: [{name: main, image: %q, command: [sh, -c, "trap exit TERM; sleep 86400 & wait"], resources: {limits: {%s}}}], %s}`,
		n.name, n.namespace, n.annotations, image.WorkloadName, n.limits, n.spec)
}

func (n notebook) pod() string { return `{apiVersion: v1, kind: Pod, ` + n.template() + `}` }

func (n notebook) replicas(count int) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: %s, namespace: %s}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}}, template: {%[4]s}}}`,
		n.name, n.namespace, count, n.template())
}

func gpuQuota(namespace, amounts string) string {
	return fmt.Sprintf(`{apiVersion: kerf.dev/v1alpha1, kind: GPUQuota, metadata: {name: %s},
  spec: {namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [%[1]s]}]}, %s}}`, namespace, amounts)
}

func (e *env) awaitOutput(want string, args ...string) {
	e.t.Helper()
	e.eventually(func() error {
		if got := strings.TrimSpace(e.kubectl(args...)); got != want {
			return fmt.Errorf("%v gives %q, want %q", args, got, want)
		}
		return nil
	})
}

// awaitAccount waits for a quota's used, borrowed and waiting.
func (e *env) awaitAccount(name, want string) {
	e.t.Helper()
	e.awaitOutput(want, "get", "gpuquota", name, "--output=jsonpath={.status.used} {.status.borrowed} {.status.waiting}")
}

// expectPiece runs a notebook, and checks its device's suffix and a share's memory.
func (e *env) expectPiece(n notebook, want string) {
	e.t.Helper()
	e.apply(n.pod())
	pod := e.awaitRunning(n.namespace, "app="+n.name, 1)[0]
	claim := ""
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		claim = extended.ResourceClaimName
	} else {
		claim = *pod.Status.ResourceClaimStatuses[0].ResourceClaimName
	}
	got := e.kubectl("get", "resourceclaim", claim, "--namespace", n.namespace, "--output=jsonpath={.status.allocation.devices.results[*]['device', 'consumedCapacity.memory']}")
	if !strings.Contains(got, want) {
		e.t.Errorf("%s got %q, want %q", n.name, got, want)
	}
	e.kubectl("exec", "--namespace", n.namespace, n.name, "--", "nvidia-smi", "-L")
	e.apply(n.pod())
}

func TestSizesAndQuotas(t *testing.T) {
	e := own(t, cluster.Config{Nodes: []string{"H100-80GB:3"}})
	e.must(e.Install(e.ctx(), quick...))
	a, b, c := e.namespace("a"), e.namespace("b"), e.namespace("c")
	empty := func() {
		for _, namespace := range []string{a, b, c} {
			e.kubectl("delete", "replicasets,pods", "--all", "--namespace", namespace)
		}
		e.awaitOutput("", "get", "resourceclaims", "--all-namespaces", "--output=name")
	}
	e.awaitOutput("3", "get", "gpunodes", "--output=jsonpath={.items[*].status.summary.freeGPUs}")

	t.Log("Three teams ask in their own words, under the stock scheduler.")
	e.expectPiece(notebook{namespace: a, name: "kerf", limits: "kerf.dev/gpu-memory: 12Gi"}, "-shared 12Gi")
	e.expectPiece(notebook{namespace: b, name: "hami", limits: "nvidia.com/gpu: 1, nvidia.com/gpumem: 3000", annotations: "nvidia.com/use-gputype: h100"}, "-shared 3000Mi")
	e.expectPiece(notebook{namespace: c, name: "kai", annotations: `gpu-fraction: "0.5"`, spec: "schedulerName: kai-scheduler"}, "-shared 40779Mi")
	e.expectPiece(notebook{namespace: c, name: "renamed", limits: "nvidia.com/gpu.shared: 1"}, "-shared")
	e.expectPiece(notebook{namespace: a, name: "compute", limits: "kerf.dev/gpu-memory: 2Gi, kerf.dev/gpu-compute: 25"}, "-mps 2Gi")
	e.kubectl("label", "namespace", b, "kerf.dev/isolation=required")
	e.expectPiece(notebook{namespace: b, name: "apart", limits: "kerf.dev/gpu-memory: 12Gi"}, "-mig-1g-20gb")
	e.checkCreation(notebook{namespace: b, name: "sly", limits: "nvidia.com/gpu.shared: 1"}.pod(), "demands kerf.dev/isolation")
	e.checkCreation(workload{namespace: b, name: "sly", class: "shared.gpu.nvidia.com"}.template(), "gets no share")
	e.checkCreation(notebook{namespace: a, name: "typo", limits: "kerf.dev/gpu-memory: 12"}.pod(), "as in 12Gi")
	e.kubectl("create", "quota", "old", "--namespace", a, "--hard=requests.nvidia.com/gpumem=1000")
	e.checkCreation(notebook{namespace: a, name: "uncounted", limits: "nvidia.com/gpumem: 3000"}.pod(), "under a GPUQuota")
	e.kubectl("delete", "quota", "old", "--namespace", a)
	e.apply(notebook{namespace: a, name: "huge", limits: "kerf.dev/gpu-memory: 200Gi"}.pod())
	e.awaitEvent(a, "NoGPULargeEnough", "H100 80GB HBM3, with 81559Mi")
	empty()

	e.checkNodePools(a)
	empty()

	t.Log("A burst stops at the limit, and a pod that waits starts when there is room.")
	e.apply(gpuQuota(a, "limit: 0.55"))
	e.awaitAccount(a, "0 0 0")
	e.apply(notebook{namespace: a, name: "burst", annotations: `gpu-fraction: "0.25"`}.replicas(5))
	e.awaitAccount(a, "0.5 0 3")
	e.awaitEvent(a, "FailedScheduling", "GPUQuota a has no room")
	e.apply(notebook{namespace: c, name: "crowded", limits: "nvidia.com/gpu: 4"}.pod())
	e.kubectl("wait", "deviceclass/isolated.gpu.nvidia.com", `--for=jsonpath={.metadata.annotations.kerf\.dev/retry-pods}`)
	e.kubectl("delete", "pod", "--namespace", a, e.awaitRunning(a, "app=burst", 2)[0].Name)
	e.awaitRunning(a, "app=burst", 2)
	e.awaitAccount(a, "0.5 0 3")
	empty()

	t.Log("Without the controller, nothing slips through, and others are not held up.")
	e.kubectl("scale", "deployment", cluster.ControllerDeployment, "--namespace", cluster.Namespace, "--replicas=0")
	e.kubectl("wait", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component=controller", "--for=delete")
	e.checkCreation(notebook{namespace: c, name: "late", annotations: `gpu-memory: "1"`}.pod(), "gpu-sizes-need-kerf-controller")
	e.expectPiece(notebook{namespace: c, name: "whole", limits: "nvidia.com/gpu: 1"}, "gpu-")
	e.kubectl("delete", "validatingwebhookconfiguration", "kerf")
	e.eventually(func() error {
		_, err := e.Feed(e.ctx(), gpuQuota(c, "limit: 2, guaranteed: 0"), "apply")
		return err
	})
	e.apply(notebook{namespace: c, name: "uncounted", limits: "nvidia.com/gpu: 1"}.pod())
	e.awaitEvent(c, "FailedScheduling", "has not counted it yet")
	empty()

	t.Log("Under kerf-scheduler one team borrows, and gives back.")
	e.must(e.Install(e.ctx(), append(slices.Clone(quick), cluster.WithScheduler, "podLabels.round=second")...))
	// The controller replaces an idle kerf-mps, for which helm's --wait would wait.
	e.awaitOutput("second", "get", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component=mps", "--output=jsonpath={.items[*].metadata.labels.round}")
	e.apply(gpuQuota(a, "limit: 3, guaranteed: 1"), gpuQuota(c, "limit: 3, guaranteed: 2"))
	e.apply(notebook{namespace: a, name: "borrower", limits: "nvidia.com/gpu: 1"}.replicas(4))
	e.awaitRunning(a, "app=borrower", 3)
	e.awaitAccount(a, "3 2 1")
	e.apply(notebook{namespace: c, name: "owner", limits: "kerf.dev/gpu-memory: 60Gi"}.replicas(2))
	owners := e.awaitRunning(c, "app=owner", 2)
	e.awaitAccount(a, "1 0 0")
	if slices.ContainsFunc(owners, func(pod corev1.Pod) bool { return pod.Spec.SchedulerName != cluster.SchedulerDeployment }) {
		t.Error("a pod with a size was not routed to kerf-scheduler")
	}
}
