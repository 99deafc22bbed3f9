package doctor

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func parse[T any](format string, args ...any) *T {
	object := new(T)
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), object); err != nil {
		panic(err)
	}
	return object
}

// healthy has GPU nodes named n0, n1 and so on, each with two slices, and then one without GPUs.
func healthy(gpuNodes int) *cluster {
	c := &cluster{driver: "gpu.nvidia.com", own: "1.2.3", server: "v1.37.2-eks-1a2b3c"}
	c.namespace.value, c.webhook.value, c.gates.value = "gpus", true, map[string]bool{}
	for _, gate := range gates {
		c.gates.value[gate.name] = true
	}
	const node = `{metadata: {name: %s, labels: {%s}}, spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]},
		status: {conditions: [{type: Ready, status: "True"}], nodeInfo: {kubeletVersion: v1.37.2, containerRuntimeVersion: "containerd://2.1.4"}}}`
	for i := range gpuNodes {
		name := fmt.Sprint("n", i)
		c.nodes.value = append(c.nodes.value, parse[corev1.Node](node, name, `nvidia.com/gpu.present: "true"`))
		c.pods.value = append(c.pods.value, parse[corev1.Pod](`{metadata: {name: kerf-plugin-%s}, spec: {nodeName: %[1]s},
			status: {phase: Running, conditions: [{type: Ready, status: "True"}], containerStatuses: [{name: plugin, ready: true, state: {running: {}}}]}}`, name))
		c.gpuNodes.value = append(c.gpuNodes.value, *parse[v1alpha1.GPUNode](`{metadata: {name: %s}, status: {
			conditions: [{type: Ready, status: "True"}, {type: Healthy, status: "True"}], gpus: [{attributes: {driverVersion: {version: 580.65.6}}}],
			plugin: {version: 1.2.3, driverRoot: /run/nvidia/driver, cdiEnabled: true, cdiSpecDirs: [/etc/cdi, /run/cdi/]}}}`, name))
		published := slice{node: name, pool: resourceapi.ResourcePool{Name: name, Generation: 2, ResourceSliceCount: 2}}
		c.slices.value = append(c.slices.value, published, published)
	}
	c.nodes.value = append(c.nodes.value, parse[corev1.Node](node, "cpu", ""))
	for _, name := range []string{"gpu", "mig", "shared.gpu", "monitor.gpu", "isolated.gpu", "mps.gpu"} {
		c.classes.value = append(c.classes.value, parse[resourceapi.DeviceClass](`{metadata: {name: %s.nvidia.com}}`, name))
	}
	for _, name := range []string{"kerf-plugin", "kerf-mps"} {
		c.daemonSets.value = append(c.daemonSets.value, parse[appsv1.DaemonSet](`{metadata: {name: %s, labels: {app.kubernetes.io/instance: saw}},
			spec: {template: {spec: {nodeSelector: {nvidia.com/gpu.present: "true"}, tolerations: [{key: nvidia.com/gpu, operator: Exists}],
			containers: [{image: "kerf:1.2.3", args: [--driver-name=gpu.nvidia.com]}], volumes: [{name: cdi, hostPath: {path: /var/run/cdi}}]}}},
			status: {numberReady: %d, desiredNumberScheduled: %[2]d, currentNumberScheduled: %[2]d, updatedNumberScheduled: %[2]d}}`, name, gpuNodes))
	}
	for _, name := range []string{"kerf-controller", "kerf-scheduler"} {
		c.deployments.value = append(c.deployments.value, parse[appsv1.Deployment](`{metadata: {name: %s},
			spec: {replicas: 2, template: {spec: {containers: [{image: "kerf:1.2.3"}]}}}, status: {replicas: 2, updatedReplicas: 2, readyReplicas: 2}}`, name))
	}
	c.endpoints.value = append(c.endpoints.value, parse[discoveryv1.EndpointSlice](`{endpoints: [{conditions: {ready: true}}]}`))
	return c
}

// upgrade gives the controller a third pod, whose container has that status.
func (c *cluster) upgrade(container string) {
	c.deployments.value[0].Status.Replicas, c.deployments.value[0].Status.UpdatedReplicas = 3, 1
	c.componentPods.value = append(c.componentPods.value, parse[corev1.Pod](`{metadata: {name: new, labels: {app.kubernetes.io/component: controller}},
		spec: {nodeName: cpu}, status: {containerStatuses: [{name: controller, %s}]}}`, container))
}

// refuse adds a GPU pod of an hour's age, of which its scheduler has said that, if anything.
func (c *cluster) refuse(scheduler, message string) {
	pod := parse[corev1.Pod](`{metadata: {namespace: hub, name: notebook}, spec: {schedulerName: %s}}`, scheduler)
	if c.now = pod.CreationTimestamp.Add(time.Hour); message != "" {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/3 nodes are available: " + message}}
	}
	c.unbound.value, c.classes.value[0].Spec.ExtendedResourceName = append(c.unbound.value, pod), new("nvidia.com/gpu")
}

// obstruct makes a node's plugin say something, and stop being ready.
func (c *cluster) obstruct(node int, reasons ...string) {
	c.pods.value[node].Status.Conditions = nil
	for _, reason := range reasons {
		status := &c.gpuNodes.value[node].Status
		status.Notices = append(status.Notices, v1alpha1.Notice{Reason: reason, Message: fmt.Sprint("said on ", node)})
	}
}

// crashed has the plugin of n0 running again after its fifth crash.
func (c *cluster) crashed(ago time.Duration) {
	status := parse[corev1.ContainerStatus](`{name: plugin, ready: true, restartCount: 5, state: {running: {}},
		lastState: {terminated: {exitCode: 137, reason: OOMKilled, startedAt: "2026-03-02T17:00:00Z", finishedAt: "2026-03-02T17:00:20Z"}}}`)
	c.pods.value[0].Status.ContainerStatuses[0], c.now = *status, status.LastTerminationState.Terminated.FinishedAt.Add(ago)
}

func (c *cluster) setRuntime(runtime string, cdi *bool) {
	c.nodes.value[0].Status.NodeInfo.ContainerRuntimeVersion, c.gpuNodes.value[0].Status.Plugin.CDIEnabled = runtime, cdi
}

// removePlugin takes the pod and the slices from n0, and leaves its GPUNode.
func (c *cluster) removePlugin() {
	c.pods.value, c.slices.value = c.pods.value[1:], c.slices.value[2:]
}

// await adds a pod with that claim, of which kerf-scheduler has said nothing. The claims old and new exist.
func (c *cluster) await(claim string) {
	c.refuse("kerf-scheduler", "")
	c.unbound.value[0].Spec.ResourceClaims = *parse[[]corev1.PodResourceClaim](`[{name: gpu, %s}]`, claim)
	c.claims.value.created = map[types.NamespacedName]time.Time{{Namespace: "hub", Name: "old"}: c.now.Add(-time.Hour), {Namespace: "hub", Name: "new"}: c.now}
}

// addQuota adds one of the second generation.
func (c *cluster) addQuota(observed int, valid string) {
	c.quotas.value = append(c.quotas.value, *parse[v1alpha1.GPUQuota](`{metadata: {name: vision, generation: 2},
		status: {namespaces: 1, observedGeneration: %d, conditions: [{type: Valid, status: %q, message: no such model}]}}`, observed, valid))
}
