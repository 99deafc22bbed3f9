package doctor

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// cloud is who runs a node. It is empty for any other.
type cloud string

const (
	eks       cloud = "EKS"
	gke       cloud = "GKE"
	aks       cloud = "AKS"
	openShift cloud = "OpenShift"
)

// noGKEDevicePlugin keeps GKE's own device plugin off a node.
const noGKEDevicePlugin = "gke-no-default-nvidia-gpu-device-plugin"

// cloudOf tries OpenShift first, as it also runs on the others' machines.
func cloudOf(node *corev1.Node) cloud {
	switch {
	case node.Labels["node.openshift.io/os_id"] != "":
		return openShift
	case node.Labels["cloud.google.com/gke-nodepool"] != "":
		return gke
	case node.Labels["kubernetes.azure.com/cluster"] != "":
		return aks
	case strings.Contains(node.Status.NodeInfo.KubeletVersion, "-eks-"), cmp.Or(node.Labels["eks.amazonaws.com/nodegroup"], node.Labels["eks.amazonaws.com/compute-type"]) != "":
		return eks
	}
	return ""
}

// checkCloud needs no plugin, so it also says what to prepare before Kerf is installed.
func checkCloud(c *cluster, check *Check) string {
	if !check.couldRead(c.nodes.err) {
		return ""
	}
	clouds := tally{}
	for _, h := range c.hosts {
		if h.node == nil || c.leftOut(h) {
			continue
		}
		if name := cloudOf(h.node); name != "" {
			clouds[string(name)]++
			judgeManagedPlugin(check, h.node)
		}
		c.judgeAutoscalerLabel(check, h.node)
	}
	c.findUnlabelled(check)
	if len(clouds) == 0 {
		return "no GPU node for Kerf is of EKS, GKE, AKS or OpenShift"
	}
	// Without these, a node that the chart leaves out was taken for Kerf's.
	if c.notInstalled() == nil {
		check.couldRead(c.pods.err, c.daemonSets.err)
	}
	return clouds.String() + ", where no device plugin advertises GPUs"
}

func judgeManagedPlugin(check *Check, node *corev1.Node) {
	advertised := advertisedGPUs(node)
	if cloudOf(node) == gke && node.Labels[noGKEDevicePlugin] != "true" {
		check.add(Finding{
			Severity: Problem, Reason: "GKEDevicePluginOn", Seen: "a node lacks the label that keeps GKE's device plugin off it",
			Remedy: "create its node pool with the label " + noGKEDevicePlugin + "=true and gpu-driver-version=disabled, and install the driver by Google's DaemonSet",
		}, Node{node.Name, "pool " + node.Labels["cloud.google.com/gke-nodepool"]})
	} else if advertised != "" {
		where, remedy := devicePluginRemedy(node)
		check.add(Finding{
			Severity: Problem, Reason: "DevicePluginAdvertises", Seen: "a device plugin advertises GPUs on " + where + ", and would hand out those that Kerf does", Remedy: remedy,
		}, Node{node.Name, advertised})
	}
}

// advertisedGPUs names the first resource of NVIDIA's device plugin that a node has some of.
func advertisedGPUs(node *corev1.Node) string {
	var names []string
	for name, amount := range node.Status.Allocatable {
		if text := string(name); !amount.IsZero() && (text == "nvidia.com/gpu" || text == "nvidia.com/gpu.shared" || strings.HasPrefix(text, "nvidia.com/mig-")) {
			names = append(names, text)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return slices.Min(names)
}

// devicePluginRemedy follows each cloud's user guide.
func devicePluginRemedy(node *corev1.Node) (where, remedy string) {
	const uninstall = "drain the node and take the plugin's DaemonSet off it; under the GPU Operator, label the node nvidia.com/gpu.deploy.device-plugin=false"
	switch name := cloudOf(node); {
	case name == eks && node.Labels["eks.amazonaws.com/compute-type"] == "auto":
		return "EKS Auto Mode", "it is built into those nodes, so give Kerf a managed node group or a NodePool of your own Karpenter"
	case name == eks && strings.HasPrefix(node.Status.NodeInfo.OSImage, "Bottlerocket"):
		return "Bottlerocket", "set settings.kubelet-device-plugins.nvidia.enabled = false in the nodes' user data, which needs Bottlerocket 1.63, and replace them"
	case name == aks:
		return string(name), "create the node pool without --enable-managed-gpu; if the plugin is your own, " + uninstall
	default:
		return string(name), uninstall
	}
}

// nvidiaInstanceType matches EC2's families with NVIDIA's GPUs, and g4ad, which has AMD's.
var nvidiaInstanceType = regexp.MustCompile(`^(p|g|gr)\d`)

// findUnlabelled finds EC2's GPU instances, which get no GPU label unless somebody gives one.
func (c *cluster) findUnlabelled(check *Check) {
	for _, node := range c.nodes.value {
		kind := node.Labels[corev1.LabelInstanceTypeStable]
		onEC2 := strings.HasPrefix(node.Spec.ProviderID, "aws:") || cloudOf(node) == eks
		if !onEC2 || !nvidiaInstanceType.MatchString(kind) || strings.HasPrefix(kind, "g4ad.") {
			continue
		}
		if _, known := slices.BinarySearchFunc(c.hosts, node.Name, func(h host, name string) int { return cmp.Compare(h.name, name) }); !known {
			check.add(Finding{
				Severity: Warning, Reason: "GPUNodeUnlabelled", Seen: "a GPU instance has no label by which the plugin would find it",
				Remedy: "if Kerf should serve it, give its node group this label too", Command: "kubectl label node " + node.Name + " nvidia.com/gpu.present=true",
			}, Node{node.Name, kind})
		}
	}
}
