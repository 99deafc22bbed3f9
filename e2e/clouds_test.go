package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

// gkeAdmission is what cluster/gce/gci/configure-helper.sh, in Kubernetes, gives an API server on Google's cloud.
const gkeAdmission = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources: [{resource: pods, matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]}]`

const (
	gpuTaint  = `{key: nvidia.com/gpu, value: present, effect: NoSchedule}`
	aksTaints = `{key: sku, value: gpu, effect: NoSchedule}, {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}`
)

// cloudNodes are as the clouds' guides to GPU pools, Karpenter's providers and Cluster Autoscaler's have them.
var cloudNodes = []struct {
	name, labels, taints string
	gpus                 bool
}{
	{"aks", `kubernetes.azure.com/accelerator: nvidia`, aksTaints, true},
	{"aks-amd", `kubernetes.azure.com/accelerator: amd`, aksTaints, false},
	{"aks-karpenter", `karpenter.azure.com/sku-gpu-manufacturer: nvidia`, aksTaints, true},
	{"aks-old", `accelerator: nvidia`, aksTaints, true},
	{"aks-system", `kubernetes.azure.com/mode: system`, `{key: CriticalAddonsOnly, value: "true", effect: NoSchedule}`, false},
	{"cluster-api", `cluster-api/accelerator: nvidia-l4`, aksTaints, true},
	{"eks", `nvidia.com/gpu.present: "true", eks.amazonaws.com/nodegroup: gpus`, gpuTaint, true},
	{"eks-amd", `karpenter.k8s.aws/instance-gpu-manufacturer: amd`, gpuTaint, false},
	{"eks-auto", `eks.amazonaws.com/instance-gpu-manufacturer: nvidia`, gpuTaint, true},
	{"eks-autoscaler", `k8s.amazonaws.com/accelerator: nvidia-tesla-t4`, gpuTaint, true},
	{"eks-karpenter", `karpenter.k8s.aws/instance-gpu-manufacturer: nvidia`, gpuTaint, true},
	{"gke", `cloud.google.com/gke-accelerator: nvidia-l4, gke-no-default-nvidia-gpu-device-plugin: "true"`, gpuTaint, true},
	{"in-use", `kerf.dev/in-use: "true"`, `{key: maintenance, effect: NoExecute}`, true},
	{"nfd", `feature.node.kubernetes.io/pci-0302_10de.present: "true"`, gpuTaint, true},
	{"openshift", `feature.node.kubernetes.io/pci-10de.present: "true", node.openshift.io/os_id: rhcos`, gpuTaint, true},
	{"upgrading-driver", `nvidia.com/gpu.present: "true", nvidia.com/gpu.deploy.dra-driver: paused-for-driver-upgrade`, `{key: maintenance, effect: NoExecute}`, true},
}

// One cluster has the nodes and the admission rules of all the clouds.
func TestWithDefaultValuesThePodsLandOnEachCloud(t *testing.T) {
	e := own(t, cluster.Config{AdmissionConfig: gkeAdmission})
	var nodes, want []string
	for _, node := range cloudNodes {
		nodes = append(nodes, fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubernetes.io/os: linux, %s}},
  spec: {taints: [%s]}, status: {allocatable: {cpu: "8", memory: 8Gi, pods: "10"}}}`, node.name, node.labels, node.taints))
		if node.gpus {
			want = append(want, node.name)
		}
	}
	e.apply(nodes...)
	e.kubectl("create", "--filename=e2e/testdata/openshift.yaml")
	// Helm knows OpenShift by discovery, which follows the CRD's condition Established.
	e.eventually(func() error {
		groups, err := e.Client.Discovery().ServerGroups()
		if err == nil && !slices.Contains(metav1.ExtractGroupVersions(groups), "security.openshift.io/v1") {
			return errors.New("discovery lacks security.openshift.io")
		}
		return err
	})
	e.awaitRefusal("priorityClassName: system-node-critical", "insufficient quota to match these scopes")
	e.awaitRefusal("hostPID: true", "security context constraint")
	e.awaitRefusal("securityContext: {runAsUser: 65532}", "security context constraint")

	_, err := e.Helm(t.Context(), "install", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--create-namespace")
	e.must(err)
	nodesOf := func(component string) []string {
		return slices.Sorted(strings.FieldsSeq(e.kubectl("get", "pods", "--namespace", cluster.Namespace,
			"--selector=app.kubernetes.io/component="+component, "--output=jsonpath={.items[*].spec.nodeName}")))
	}
	e.eventually(func() error {
		if plugin, mps, controller := nodesOf("plugin"), nodesOf("mps"), nodesOf("controller"); !slices.Equal(plugin, want) || !slices.Equal(mps, want) || len(controller) != 1 {
			return fmt.Errorf("the plugin is on %v, kerf-mps on %v and the controller on %v", plugin, mps, controller)
		}
		return nil
	})

	// Pod Security warns of workloads whose pods it would refuse.
	e.kubectl("label", "namespace", cluster.Namespace, "pod-security.kubernetes.io/warn=restricted")
	for _, api := range []string{"v1", "security.openshift.io/v1"} {
		manifests, err := e.Helm(t.Context(), "template", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--kube-version=1.37.2", "--api-versions", api,
			"--set", cluster.WithScheduler, "--show-only=templates/controller.yaml", "--show-only=templates/scheduler.yaml", "--show-only=templates/uninstall-*.yaml")
		e.must(err)
		apply := e.KubectlCommand(t.Context(), "apply", "--dry-run=server", "--server-side", "--force-conflicts", "--filename=-")
		apply.Stdin = strings.NewReader(manifests)
		if output, err := apply.CombinedOutput(); err != nil || strings.Contains(string(output), "PodSecurity") || strings.Contains(manifests, "runAsUser") != (api == "v1") {
			t.Errorf("with %s: %v\n%s", api, err, output)
		}
	}
}

// awaitRefusal waits until a pod with those fields in its spec is refused for that reason.
func (e *env) awaitRefusal(fields, reason string) {
	e.t.Helper()
	pod := fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: trial, namespace: default}, spec: {%s, containers: [{name: main, image: none}]}}`, fields)
	e.eventually(func() error {
		if _, err := e.Feed(e.ctx(), pod, "create", "--dry-run=server"); !strings.Contains(fmt.Sprint(err), reason) {
			return fmt.Errorf("a pod with %s is not refused for %q: %w", fields, reason, err)
		}
		return nil
	})
}
