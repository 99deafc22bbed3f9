package doctor

import (
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// The labels of each cloud's GPU nodes.
const (
	onGKE       = `cloud.google.com/gke-nodepool: gpus, cloud.google.com/gke-accelerator: nvidia-l4`
	readyGKE    = onGKE + `, gke-no-default-nvidia-gpu-device-plugin: "true"`
	onAKS       = `kubernetes.azure.com/cluster: MC_a, kubernetes.azure.com/accelerator: nvidia`
	onOpenShift = `node.openshift.io/os_id: rhcos`
)

// dress gives n0 more labels and that many of nvidia.com/gpu, in a cluster with Cluster Autoscaler.
func (c *cluster) dress(labels string, gpus int) *corev1.Node {
	node := c.nodes.value[0]
	maps.Copy(node.Labels, *parse[map[string]string]("{%s}", labels))
	node.Status.Allocatable, c.autoscaler.value = *parse[corev1.ResourceList]("{nvidia.com/gpu: %d, nvidia.com/hostdev: 4}", gpus), true
	return node
}

func (c *cluster) dressForEKS(labels string, gpus int) *corev1.Node {
	node := c.dress(labels, gpus)
	node.Status.NodeInfo.KubeletVersion = "v1.37.2-eks-1a2b3c"
	return node
}

// addInstance makes the node without GPU labels one of EC2's.
func (c *cluster) addInstance(kind string) {
	node := c.nodes.value[2]
	node.Spec.ProviderID, node.Labels = "aws:///us-east-1a/i-1", map[string]string{corev1.LabelInstanceTypeStable: kind}
}

// deny leaves the plugin's DaemonSet a pod short, with Events from the newest to the oldest.
func (c *cluster) deny(messages ...string) {
	d := c.daemonSets.value[0]
	d.UID, d.Status.CurrentNumberScheduled, d.Spec.Template.Spec.ServiceAccountName = "plugin", 1, "kerf-plugin"
	for i, message := range messages {
		c.refusals.value = append(c.refusals.value, parse[corev1.Event](`{involvedObject: {uid: plugin}, message: %q, lastTimestamp: "2026-03-02T17:00:0%dZ"}`, message, 9-i))
	}
}

func TestWhatCloudsAndNeighboursNeed(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("things"), "", errors.New("no"))
	const (
		unready    = "cloud warning AutoscalerCountsUnready n0"
		advertises = "cloud problem DevicePluginAdvertises n0"
		noQuota    = `Error creating: insufficient quota to match these scopes: [{PriorityClass In [system-node-critical system-cluster-critical]}]`
		noSCC      = `pods "a-" is forbidden: unable to validate against any security context constraint: [provider "anyuid": Forbidden]`
	)
	for name, tc := range map[string]struct {
		change         func(*cluster)
		want, mentions string
	}{
		"no cloud":                        {func(c *cluster) { c.dress("", 0) }, "", "no GPU node for Kerf is of"},
		"GKE as it comes":                 {func(c *cluster) { c.dress(onGKE, 8) }, "cloud problem GKEDevicePluginOn n0", "pool gpus"},
		"GKE without its label for DRA":   {func(c *cluster) { c.dress(readyGKE, 0) }, unready, "gke-nvidia-gpu-dra-driver=true"},
		"GKE with the label for GCE":      {func(c *cluster) { c.dress(readyGKE+`, cloud.google.com/gke-gpu-dra-driver: "true"`, 0) }, unready, ""},
		"GKE, prepared":                   {func(c *cluster) { c.dress(readyGKE+`, cloud.google.com/gke-nvidia-gpu-dra-driver: "true"`, 0) }, "", "GKE on 1 node"},
		"GCE":                             {func(c *cluster) { c.dress(gkeLabel+": nvidia-l4", 0) }, unready, "gke-gpu-dra-driver=true"},
		"AKS with managed GPUs":           {func(c *cluster) { c.dress(onAKS, 1) }, advertises, "--enable-managed-gpu"},
		"AKS with Cluster Autoscaler":     {func(c *cluster) { c.dress(onAKS, 0) }, unready, "auto-provisioning"},
		"AKS without it":                  {func(c *cluster) { c.dress(onAKS, 0); c.autoscaler.value = false }, "cloud note AutoscalerCountsUnready n0", ""},
		"a hidden autoscaler":             {func(c *cluster) { c.dress(onAKS, 0); c.autoscaler = source[bool]{err: forbidden} }, "cloud unchecked Forbidden; " + unready, ""},
		"EKS, prepared":                   {func(c *cluster) { c.dressForEKS("", 0) }, "", "EKS on 1 node"},
		"EKS with the autoscaler's label": {func(c *cluster) { c.dressForEKS(eksLabel+": a10g", 0) }, unready, "that label's place"},
		"EKS by its node group":           {func(c *cluster) { c.dress("eks.amazonaws.com/nodegroup: g, "+eksLabel+": a10g", 1) }, advertises, "GPUs on EKS"},
		"Bottlerocket":                    {func(c *cluster) { c.dressForEKS("", 1).Status.NodeInfo.OSImage = "Bottlerocket OS 1.63.0" }, advertises, "nvidia.enabled = false"},
		"EKS Auto Mode":                   {func(c *cluster) { c.dressForEKS("eks.amazonaws.com/compute-type: auto", 1) }, advertises, "built into"},
		"an unlabelled GPU instance":      {func(c *cluster) { c.addInstance("p5.48xlarge") }, "cloud warning GPUNodeUnlabelled cpu", "p5.48xlarge"},
		"an instance with AMD's GPUs":     {func(c *cluster) { c.addInstance("g4ad.xlarge") }, "", ""},
		"an instance without GPUs":        {func(c *cluster) { c.addInstance("m7g.large") }, "", ""},
		"OpenShift with the GPU Operator": {func(c *cluster) { c.dress(onOpenShift, 2) }, advertises, "gpu.deploy.device-plugin=false"},
		"OpenShift's autoscaler":          {func(c *cluster) { c.dress(onOpenShift+", cluster-api/accelerator: t4", 0) }, unready, ""},
		"a node left to the device plugin": {func(c *cluster) { c.removePlugin(); delete(c.dress(onGKE, 8).Labels, "nvidia.com/gpu.present") },
			"plugins note NodeLeftOut n0", ""},

		"no quota for priorities": {func(c *cluster) { c.deny(noQuota, "earlier") }, "rollouts problem PriorityQuotaMissing", "-n gpus create quota"},
		"no SCC":                  {func(c *cluster) { c.deny(noSCC) }, "rollouts problem SCCNotBound", "add-scc-to-user privileged -z kerf-plugin"},
		"another rule":            {func(c *cluster) { c.deny("denied by policy", noSCC) }, "rollouts problem PodsRefused", "denied by policy"},
		"a refusal that is past":  {func(c *cluster) { c.deny(noSCC); c.daemonSets.value[0].Status.CurrentNumberScheduled = 2 }, "", ""},
		"hidden Events":           {func(c *cluster) { c.deny(); c.refusals.err = forbidden }, "rollouts unchecked Forbidden", ""},
		"no SCC for the controller": {func(c *cluster) {
			c.deployments.value[0].Status.Conditions = *parse[[]appsv1.DeploymentCondition](`[{type: Progressing, status: "False"}, {type: ReplicaFailure, status: "True", message: %q}]`, noSCC)
		}, "rollouts problem SCCNotBound", "add-scc-to-user nonroot-v2"},

		"Kueue's old gate":    {func(c *cluster) { c.kueueGates.value = map[string]bool{"DynamicResourceAllocation": false} }, "quotas warning KueueGateRetired", ""},
		"Kueue in some place": {func(c *cluster) { c.kueueGates.err = apierrors.NewNotFound(corev1.Resource("configmaps"), "") }, "quotas note KueueConfigNotFound", ""},
		"a hidden Kueue":      {func(c *cluster) { c.kueueGates.err = forbidden }, "quotas unchecked Forbidden", ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := healthy(2)
			tc.change(c)
			expectFindings(t, c, tc.want, tc.mentions)
		})
	}
}

func expectFindings(t *testing.T, c *cluster, want, mentions string) {
	t.Helper()
	report := c.judge()
	if diff := cmp.Diff(want, summarize(t, report)); diff != "" {
		t.Error(diff)
	}
	if text, _ := json.Marshal(report); !strings.Contains(string(text), mentions) {
		t.Errorf("no %q in %s", mentions, text)
	}
}
