package doctor

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// What follows is from Cluster Autoscaler's gpu_processor.go and its providers: a node with
// the provider's GPU label is unready until it has one of these, which under DRA is never.
var awaitedResources = []corev1.ResourceName{"nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/xe", "habana.ai/gaudi", "microsoft.com/directx"}

// misleadingLabel returns the label by which Cluster Autoscaler would wait for a node for ever, if it has one.
func misleadingLabel(node *corev1.Node) (label, remedy string) {
	if slices.ContainsFunc(awaitedResources, func(name corev1.ResourceName) bool { return !node.Status.Allocatable.Name(name, "").IsZero() }) {
		return "", ""
	}
	has := func(label string) bool { _, found := node.Labels[label]; return found }
	// GKE's own autoscaler reads another label than the public one's provider for GCE.
	exemption := "cloud.google.com/gke-gpu-dra-driver"
	if cloudOf(node) == gke {
		exemption = "cloud.google.com/gke-nvidia-gpu-dra-driver"
	}
	const replace = "in the node group's template and on its nodes, put nvidia.com/gpu.present=true in that label's place"
	switch {
	case has(gkeLabel) && node.Labels[exemption] != "true":
		return gkeLabel, "give the node pool the label " + exemption + "=true"
	case has(aksLabel):
		return aksLabel, "AKS sets that label and has no exemption for DRA, so use its node auto-provisioning; " +
			"to turn the autoscaler off for this pool alone stops it for the other pools too"
	case has(eksLabel):
		return eksLabel, replace
	case has(clusterAPILabel):
		return clusterAPILabel, replace
	}
	return "", ""
}

// readAutoscaler looks for its status, in the default place and in OpenShift's, only if a node's label makes that matter.
func (c *cluster) readAutoscaler(ctx context.Context, client kubernetes.Interface) {
	i := slices.IndexFunc(c.nodes.value, func(node *corev1.Node) bool { label, _ := misleadingLabel(node); return label != "" })
	if i < 0 {
		return
	}
	namespace := metav1.NamespaceSystem
	if cloudOf(c.nodes.value[i]) == openShift {
		namespace = "openshift-machine-api"
	}
	_, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, "cluster-autoscaler-status", metav1.GetOptions{})
	if c.autoscaler.value = err == nil; !apierrors.IsNotFound(err) {
		c.autoscaler.err = err
	}
}

func (c *cluster) judgeAutoscalerLabel(check *Check, node *corev1.Node) {
	label, remedy := misleadingLabel(node)
	if label == "" {
		return
	}
	finding := Finding{
		Severity: Warning, Reason: "AutoscalerCountsUnready", Remedy: remedy,
		Seen: "Cluster Autoscaler counts a node with the label " + label + " and no allocatable GPU as unready: it may remove the node, or stop scaling the cluster",
	}
	if check.couldRead(c.autoscaler.err) && !c.autoscaler.value {
		finding.Severity, finding.Remedy = Note, "nothing, unless it runs without the usual ConfigMap cluster-autoscaler-status, or you add it; then, "+remedy
	}
	check.add(finding, Node{Name: node.Name})
}
