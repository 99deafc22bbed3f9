package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// gpuLabels are those by which the chart finds GPU nodes, apart from the clouds'.
var gpuLabels = []string{
	"nvidia.com/gpu.present", "feature.node.kubernetes.io/pci-10de.present",
	"feature.node.kubernetes.io/pci-0300_10de.present", "feature.node.kubernetes.io/pci-0302_10de.present",
}

// These mark a GPU node to each provider of Cluster Autoscaler, and name its model or maker.
const (
	gkeLabel        = "cloud.google.com/gke-accelerator"
	aksLabel        = "kubernetes.azure.com/accelerator"
	eksLabel        = "k8s.amazonaws.com/accelerator"
	clusterAPILabel = "cluster-api/accelerator"
)

// makerLabels are the clouds' labels that name the maker of a node's GPUs.
var makerLabels = []string{
	aksLabel, "accelerator", "karpenter.azure.com/sku-gpu-manufacturer",
	"karpenter.k8s.aws/instance-gpu-manufacturer", "eks.amazonaws.com/instance-gpu-manufacturer",
}

// host is a node that has GPUs, or that the plugin is meant for. Its parts are
// nil if they are missing, or could not be read.
type host struct {
	name   string
	node   *corev1.Node
	pod    *corev1.Pod
	report *v1alpha1.GPUNodeStatus
}

// findHosts pairs each GPU node with its plugin's pod and its GPUNode's status.
func (c *cluster) findHosts() {
	hosts := map[string]host{}
	for _, pod := range c.pods.value {
		// Of a pod and its replacement, the one that runs counts.
		if name := pod.Spec.NodeName; name != "" && !pluginRuns(hosts[name].pod) {
			hosts[name] = host{name: name, pod: pod}
		}
	}
	for _, gpuNode := range c.gpuNodes.value {
		h := hosts[gpuNode.Name]
		// A GPUNode outlasts its plugin, and then says what no longer holds.
		if len(gpuNode.Status.Conditions) > 0 && (c.pods.err != nil || pluginRuns(h.pod)) {
			h.name, h.report = gpuNode.Name, &gpuNode.Status
			hosts[h.name] = h
		}
	}
	for _, node := range c.nodes.value {
		h, known := hosts[node.Name]
		if known || hasGPULabel(node) || c.selects(node) && c.untoleratedTaint(node) == nil {
			h.name, h.node = node.Name, node
			if !podstate.NodeReady(node) {
				h.report = nil
			}
			hosts[h.name] = h
		}
	}
	c.hosts = slices.SortedFunc(maps.Values(hosts), func(a, b host) int { return cmp.Compare(a.name, b.name) })
}

func hasGPULabel(node *corev1.Node) bool {
	return cmp.Or(node.Labels[gkeLabel], node.Labels[eksLabel], node.Labels[clusterAPILabel]) != "" ||
		slices.ContainsFunc(makerLabels, func(label string) bool { return node.Labels[label] == "nvidia" }) ||
		slices.ContainsFunc(gpuLabels, func(label string) bool { return node.Labels[label] == "true" })
}

func pluginRuns(pod *corev1.Pod) bool {
	return pod != nil && pod.Status.Phase == corev1.PodRunning &&
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == "plugin" && s.State.Running != nil })
}

func (c *cluster) daemonSet(component string) *appsv1.DaemonSet {
	if i := slices.IndexFunc(c.daemonSets.value, func(d *appsv1.DaemonSet) bool { return d.Name == c.fullname.Of(component) }); i >= 0 {
		return c.daemonSets.value[i]
	}
	return nil
}

// pluginTemplate is that of the plugin's pods, or nil.
func (c *cluster) pluginTemplate() *corev1.PodSpec {
	if plugin := c.daemonSet("plugin"); plugin != nil {
		return &plugin.Spec.Template.Spec
	}
	return nil
}

func (c *cluster) selects(node *corev1.Node) bool {
	template := c.pluginTemplate()
	if template == nil {
		return false
	}
	matches, err := nodeaffinity.NewRequiredNodeAffinity(template.NodeSelector, template.Affinity).Match(node)
	return matches && err == nil
}

// untoleratedTaint needs a template. A DaemonSet's pods tolerate the node's own conditions anyway.
func (c *cluster) untoleratedTaint(node *corev1.Node) *corev1.Taint {
	for _, taint := range node.Spec.Taints {
		tolerated := slices.ContainsFunc(c.pluginTemplate().Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, true) })
		if !tolerated && taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
			return &taint
		}
	}
	return nil
}

// leftOut says that the chart's values keep the plugin off a GPU node.
func (c *cluster) leftOut(h host) bool {
	return c.pods.err == nil && h.pod == nil && h.node != nil && c.pluginTemplate() != nil && !c.selects(h.node)
}

func (c *cluster) kubectl(format string, args ...any) string {
	return "kubectl -n " + cmp.Or(c.namespace.value, "NAMESPACE") + " " + fmt.Sprintf(format, args...)
}

// helm returns the command that upgrades the release in place.
func (c *cluster) helm(flags string) string {
	release, chart, namespace := "RELEASE", "helm/kerf", cmp.Or(c.namespace.value, "NAMESPACE")
	if plugin := c.daemonSet("plugin"); plugin != nil {
		release = cmp.Or(plugin.Labels["app.kubernetes.io/instance"], release)
		namespace = cmp.Or(plugin.Annotations["meta.helm.sh/release-namespace"], namespace)
		// The checkout's chart would take a packaged release back to the image tagged dev.
		if version := plugin.Labels["app.kubernetes.io/version"]; version != "" && version != "dev" {
			chart = "kerf-" + version + ".tgz"
		}
	}
	return strings.TrimSpace(fmt.Sprintf("helm upgrade %s %s -n %s --reuse-values %s", release, chart, namespace, flags))
}

// onPlugin returns a kubectl command for a node's plugin, if that has a pod.
func (c *cluster) onPlugin(h host, verb string) string {
	if h.pod == nil {
		return ""
	}
	return c.kubectl("%s %s", verb, h.pod.Name)
}
