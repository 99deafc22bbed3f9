package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

func TestTheChartRendersToValidObjects(t *testing.T) {
	e := use(t)
	for _, values := range [][]string{
		nil,
		{"plugin.nodeSelector=null", "plugin.affinity=null", "plugin.tolerations=null", "plugin.resources=null", "podAnnotations=null", "imagePullSecrets=null",
			"deviceClasses.migProfiles=null"},
		{"driverName=gpu.example.com", "driverRoot=/run/nvidia/driver", "kubeletDir=/var/lib/k0s/kubelet/", "deviceClasses.nvidiaNames=false",
			"plugin.maxUnavailable=10%", "plugin.nodeSelector.pool=gpu", "image.tag=20", "deviceClasses.migProfiles={1g.24gb+me.all,1g.24gb-me,1c.3g.40gb}"},
		{cluster.WithScheduler, "scheduler.featureGates.GenericWorkload=true", "scheduler.extraArgs={--v=2}", "deviceClasses.extendedResourceName="},
		{cluster.WithScheduler, "scheduler.featureGates=null", "scheduler.nodeSelector=null", "scheduler.tolerations=null", "scheduler.resources=null"},
		{"consolidation.mode=act", cluster.WithScheduler},
		{"consolidation.mode=off", "plugin.nodeSelector.pool=gpu", "plugin.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchExpressions[0].key=gpu",
			"plugin.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchExpressions[0].operator=Exists"},
		{"simulator.enabled=true", "simulator.driver=535"},
	} {
		args := []string{"template", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--kube-version=1.37.2"}
		for _, value := range values {
			args = append(args, "--set", value)
		}
		manifests, err := e.Helm(t.Context(), args...)
		e.must(err)
		if _, err := e.Feed(t.Context(), manifests, "apply", "--dry-run=server", "--server-side", "--force-conflicts"); err != nil {
			t.Errorf("%v: %v", values, err)
		}
	}
	for value, mention := range map[string]string{"simulater.enabled=true": "simulater", "driverRoot=run/nvidia": "driverRoot", "plugin.maxUnavailable=0": "maxUnavailable",
		"plugin.extraArgs={--cdi-dir=/etc/cdi}": "cdiDir instead", "scheduler.replicas=0": "replicas", "simulator.driver=newest": "driver", "deviceClasses.migProfiles={mig-1g.10gb}": "migProfiles", "scaler.enabled=true,controller.enabled=false": "needs controller.enabled",
		"consolidation.mode=on": "mode", "consolidation.mode=act": "needs scheduler.enabled", "consolidation.mode=act,controller.enabled=false": "needs controller.enabled"} {
		if _, err := e.Helm(t.Context(), "template", "helm/kerf", "--set", value); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%s: got %v", value, err)
		}
	}
}

// asPlugin acts with the token of a node's running plugin.
func (e *env) asPlugin(node string) *rest.Config {
	e.t.Helper()
	pods, err := e.Client.CoreV1().Pods(cluster.Namespace).List(e.ctx(), metav1.ListOptions{
		LabelSelector: "app.kubernetes.io/component=plugin", FieldSelector: "spec.nodeName=" + node,
	})
	e.must(err)
	config, err := e.Account(e.ctx(), cluster.PluginDaemonSet, "--bound-object-kind=Pod", "--bound-object-name", pods.Items[0].Name)
	e.must(err)
	return config
}

func TestAPluginIsConfinedToItsOwnSlices(t *testing.T) {
	e := use(t)
	client := kubernetes.NewForConfigOrDie(e.asPlugin("node-1"))
	api, dryRun := client.ResourceV1().ResourceSlices(), []string{metav1.DryRunAll}
	for _, slice := range e.slices() {
		_, updated := api.Update(t.Context(), &slice, metav1.UpdateOptions{DryRun: dryRun})
		deleted := api.Delete(t.Context(), slice.Name, metav1.DeleteOptions{DryRun: dryRun})
		_, created := api.Create(t.Context(), &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: "copy"}, Spec: slice.Spec}, metav1.CreateOptions{DryRun: dryRun})
		for _, err := range []error{updated, deleted, created} {
			if own := *slice.Spec.NodeName == "node-1"; own && err != nil || !own && !apierrors.IsForbidden(err) {
				t.Errorf("slice %s: got %v", slice.Name, err)
			}
		}
	}
	labels, err := client.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=node-1"})
	e.must(err)
	labels.Stop()
	const inUse = `{"metadata": {"labels": {"kerf.dev/in-use": "true"}}}`
	for _, tc := range []struct {
		node, patch string
		allowed     bool
	}{
		{"node-1", inUse, true},
		{"node-2", inUse, false},
		{"node-1", `{"metadata": {"labels": {"pool": "gpu"}}}`, false},
		{"node-1", `{"metadata": {"labels": {"kubernetes.io/os": null}}}`, false},
		{"node-1", `{"metadata": {"annotations": {"note": "mine"}}}`, false},
		{"node-1", `{"spec": {"unschedulable": true}}`, false},
	} {
		_, err := client.CoreV1().Nodes().Patch(t.Context(), tc.node, types.MergePatchType, []byte(tc.patch), metav1.PatchOptions{DryRun: dryRun})
		if tc.allowed && err != nil || !tc.allowed && !apierrors.IsForbidden(err) {
			t.Errorf("%s on %s: got %v", tc.patch, tc.node, err)
		}
	}
	for _, tc := range []struct {
		host, kind, name, reason string
		allowed                  bool
	}{
		{"node-1", "Node", "node-1", "GPUFault", true},
		{"node-1", "Pod", "any", "GPUMemoryExceeded", true},
		{"node-2", "Pod", "any", "GPUMemoryExceeded", false},
		{"node-1", "Node", "node-2", "GPUFault", false},
		{"node-1", "Pod", "any", "Evicted", false},
	} {
		_, err := client.CoreV1().Events("default").Create(t.Context(), &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: "trial"}, Source: corev1.EventSource{Host: tc.host}, Reason: tc.reason,
			InvolvedObject: corev1.ObjectReference{Kind: tc.kind, Namespace: "default", Name: tc.name},
		}, metav1.CreateOptions{DryRun: dryRun})
		if tc.allowed && err != nil || !tc.allowed && !apierrors.IsForbidden(err) {
			t.Errorf("the Event %+v: got %v", tc, err)
		}
	}
	err = client.Discovery().RESTClient().Delete().AbsPath("/apis/kerf.dev/v1alpha1/gpunodes/node-2").Param("dryRun", metav1.DryRunAll).Do(t.Context()).Error()
	if !apierrors.IsForbidden(err) {
		t.Errorf("deleting another node's GPUNode: got %v", err)
	}
	if _, err := client.CoreV1().Secrets(corev1.NamespaceAll).List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("listing secrets: got %v", err)
	}
}

func TestThePluginRunsOnGPUNodesAlsoDuringADriverUpgrade(t *testing.T) {
	e := own(t, cluster.Config{})
	for name, labels := range map[string]string{
		"cpu":      ``,
		"operator": `nvidia.com/gpu.present: "true"`,
		"nfd":      `feature.node.kubernetes.io/pci-0302_10de.present: "true"`,
		"gke":      `cloud.google.com/gke-accelerator: nvidia-l4`,
		"in-use":   `kerf.dev/in-use: "true"`,
		"paused":   `nvidia.com/gpu.present: "true", nvidia.com/gpu.deploy.dra-driver: paused-for-driver-upgrade`,
	} {
		e.apply(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubernetes.io/os: linux, %s}},
  spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}, {key: maintenance, effect: NoExecute}]}, status: {allocatable: {cpu: "8", memory: 8Gi, pods: "10"}}}`, name, labels))
	}
	_, err := e.Helm(t.Context(), "install", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--create-namespace")
	e.must(err)
	e.eventually(func() error {
		for _, component := range []string{"plugin", "mps"} {
			nodes := strings.Fields(e.kubectl("get", "pods", "--namespace", cluster.Namespace,
				"--selector=app.kubernetes.io/component="+component, "--output=jsonpath={.items[*].spec.nodeName}"))
			if slices.Sort(nodes); !slices.Equal(nodes, []string{"gke", "in-use", "nfd", "operator", "paused"}) {
				return fmt.Errorf("kerf-%s runs on %v", component, nodes)
			}
		}
		return nil
	})
}
