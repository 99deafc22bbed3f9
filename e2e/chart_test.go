package e2e

import (
	"errors"
	"fmt"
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
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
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
		{cluster.WithScheduler, "networkPolicy.enabled=true", "commonLabels.team=gpu", "podLabels.tier=a", "global.imagePullSecrets={mirror}", "fullnameOverride=" + strings.Repeat("n", 40)},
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
	var pods *corev1.PodList
	e.eventually(func() (err error) {
		pods, err = e.Client.CoreV1().Pods(cluster.Namespace).List(e.ctx(), metav1.ListOptions{
			LabelSelector: "app.kubernetes.io/component=plugin", FieldSelector: "spec.nodeName=" + node,
		})
		// The token ends with its pod.
		if err == nil && (len(pods.Items) != 1 || pods.Items[0].DeletionTimestamp != nil) {
			return fmt.Errorf("the plugin of %s is being replaced", node)
		}
		return err
	})
	config, err := e.Account(e.ctx(), cluster.PluginDaemonSet, "--bound-object-kind=Pod", "--bound-object-name", pods.Items[0].Name)
	e.must(err)
	return config
}

func TestAPluginIsConfinedToItsOwnSlices(t *testing.T) {
	e := use(t)
	client := kubernetes.NewForConfigOrDie(e.asPlugin("node-1"))
	api, dryRun := client.ResourceV1().ResourceSlices(), []string{metav1.DryRunAll}
	for _, slice := range e.slices() {
		slice.ResourceVersion = "" // The plugin may write meanwhile.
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
		{"node-1", setsClique, true},
		{"node-2", setsClique, false},
		{"node-1", `{"metadata": {"labels": {"nvidia.com/gpu.clique": "unmarked"}}}`, false},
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
	e.checkCliqueLabel(client)
}

const setsClique = `{"metadata": {"labels": {"nvidia.com/gpu.clique": "a"}, "annotations": {"kerf.dev/labelled-clique": "a"}}}`

// checkCliqueLabel takes node-1 into an NVLink domain and out again.
func (e *env) checkCliqueLabel(plugin kubernetes.Interface) {
	register := func(clique hardware.Clique) {
		e.steer(e.Nodes[0], func(m *sim.Machine) error { return errors.Join(m.SetClique(clique), m.ResetGPU(0)) })
	}
	await := func(label, annotation string) {
		e.t.Helper()
		e.eventually(func() error {
			node, err := e.Client.CoreV1().Nodes().Get(e.ctx(), "node-1", metav1.GetOptions{})
			if err == nil && (node.Labels["nvidia.com/gpu.clique"] != label || node.Annotations["kerf.dev/labelled-clique"] != annotation) {
				return fmt.Errorf("want the clique %q, noted as %q; got %v and %v", label, annotation, node.Labels, node.Annotations)
			}
			return err
		})
	}
	const clique = "ab000000-0000-0000-0000-000000000000.7"
	register(hardware.Clique{Cluster: [16]byte{0xab}, ID: 7})
	await(clique, clique)

	e.kubectl("label", "node/node-1", "--overwrite", "nvidia.com/gpu.clique=mine")
	await("mine", "")
	for _, patch := range []string{setsClique, `{"metadata": {"labels": {"nvidia.com/gpu.clique": null}}}`, `{"metadata": {"annotations": {"kerf.dev/labelled-clique": "mine"}}}`} {
		_, err := plugin.CoreV1().Nodes().Patch(e.ctx(), "node-1", types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		if !apierrors.IsForbidden(err) {
			e.t.Errorf("%s over an administrator's label: got %v", patch, err)
		}
	}
	e.kubectl("label", "node/node-1", "nvidia.com/gpu.clique-")
	await(clique, clique)

	register(hardware.Clique{})
	await("", "")
}
