package consolidation

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/e2e/schedulerrig"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var must = testcheck.Must

// madeUp is a real control plane and kerf-scheduler, on nodes for which the test plays the kubelets.
type madeUp struct {
	*site
	controllers *controllerrig.Rig
	scheduler   *schedulerrig.Scheduler
}

func startMadeUp(t *testing.T) *madeUp {
	t.Parallel()
	began := time.Now()
	c := harness.StartCluster(t, cluster.Config{ControllerManagerFlags: []string{"--kube-api-qps=500", "--kube-api-burst=500"}})
	harness.LogOnFailure(t, c, "get gpuconsolidations,gpumovereviews --output=yaml", "get pods --output=wide", "events --types=Warning")
	_, err := c.Helm(t.Context(), "install", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--create-namespace",
		"--set", cluster.WithScheduler+",consolidation.mode=act")
	must(t, err)
	m := &madeUp{site: &site{Cluster: c, t: t, began: began}}
	// No pod of the chart runs.
	m.kubectl("delete", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "--all")
	must(t, c.AwaitRouting(t.Context()))
	m.controllers = controllerrig.On(t, c)
	m.scheduler = schedulerrig.Find(t, c).Run(t, schedulerrig.Kerf)
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait.UntilWithContext(t.Context(), m.playKubelets, 200*time.Millisecond)
	}()
	t.Cleanup(func() { <-done })
	return m
}

// playKubelets starts each bound pod at once, and lets each deleted one use its grace period. What fails is done in the next round.
func (m *madeUp) playKubelets(ctx context.Context) {
	pods := m.Client.CoreV1().Pods(metav1.NamespaceDefault)
	list, err := pods.List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="})
	if err != nil {
		return
	}
	for _, pod := range list.Items {
		switch {
		case pod.DeletionTimestamp != nil && time.Now().After(pod.DeletionTimestamp.Time):
			_ = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: &metav1.Preconditions{UID: &pod.UID}})
		case pod.DeletionTimestamp == nil && !podstate.Ready(&pod):
			pod.Status.Phase = corev1.PodRunning
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
			_, _ = pods.UpdateStatus(ctx, &pod, metav1.UpdateOptions{})
		}
	}
}

func decode[Object any](t *testing.T, document string) *Object {
	t.Helper()
	object := new(Object)
	must(t, yaml.UnmarshalStrict([]byte("{"+document+"}"), object))
	return object
}

func (m *madeUp) addNode(boards schedulerrig.Boards, name, zone, resources string) {
	resources = "{cpu: 64, memory: 512Gi, pods: 110, " + resources + "}"
	(&schedulerrig.Rig{Cluster: m.Cluster}).AddNodes(m.t, boards, decode[corev1.Node](m.t, fmt.Sprintf(
		`metadata: {name: %[1]s, labels: {%[2]s: %[1]s, %[3]s: %[4]s}}, status: {capacity: %[5]s, allocatable: %[5]s}`, name, byHost, byZone, zone, resources)))
}

func (m *madeUp) create(objects ...client.Object) {
	m.t.Helper()
	for _, object := range objects {
		must(m.t, m.controllers.Client.Create(m.t.Context(), object))
	}
}

// deploy starts a workload that runs only on nodes that have its name as a label.
func (m *madeUp) deploy(w workload) {
	t, named := m.t, strings.NewReplacer("NAME", w.name).Replace
	template := decode[corev1.PodTemplateSpec](t, named(`metadata: {labels: {app: NAME}}, spec: {
	  nodeSelector: {NAME: welcome}, terminationGracePeriodSeconds: 2, resourceClaims: [{name: gpu, resourceClaimTemplateName: partition}],
	  containers: [{name: main, image: model, resources: {claims: [{name: gpu}]}}]}`))
	base, err := json.Marshal(template)
	must(t, err)
	patch, err := yaml.YAMLToJSON([]byte("{" + named(w.pod) + "}"))
	must(t, err)
	merged, err := strategicpatch.StrategicMergePatch(base, patch, template)
	must(t, err)
	template = &corev1.PodTemplateSpec{}
	must(t, yaml.UnmarshalStrict(merged, template))

	meta, selector := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: w.name}, &metav1.LabelSelector{MatchLabels: template.Labels}
	claimName := w.name
	var claim *corev1.PersistentVolumeClaim
	if w.volume != "" {
		if w.stateful {
			claimName = "data-" + w.name + "-0"
		}
		volume := decode[corev1.PersistentVolume](t, named(`metadata: {name: NAME}, spec: {capacity: {storage: 1Gi}, claimRef: {namespace: default, name: `+claimName+`}, `+w.volume+`}`))
		claim = decode[corev1.PersistentVolumeClaim](t, `metadata: {namespace: default, name: `+claimName+`}, spec: {resources: {requests: {storage: 1Gi}}}`)
		claim.Spec.AccessModes = volume.Spec.AccessModes
		m.create(volume)
	}
	if w.stateful {
		claim.ObjectMeta = metav1.ObjectMeta{Name: "data"}
		m.create(&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: *template, VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*claim}}})
		return
	}
	if claim != nil {
		template.Spec.Volumes = append(template.Spec.Volumes, *decode[corev1.Volume](t, `name: data, persistentVolumeClaim: {claimName: `+claimName+`}`))
		m.create(claim)
	}
	m.create(&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: new(max(1, w.replicas)), Selector: selector, Template: *template}})
}

func (m *madeUp) welcomeAll(node string, workloads ...workload) {
	labels := map[string]string{}
	for _, w := range workloads {
		labels[w.name] = "welcome"
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: labels}})
	must(m.t, err)
	_, err = m.Client.CoreV1().Nodes().Patch(m.t.Context(), node, types.MergePatchType, patch, metav1.PatchOptions{})
	must(m.t, err)
}

// nodesOf gives the nodes of each workload's pods that are ready and stay.
func (m *madeUp) nodesOf() map[string][]string {
	list, err := m.Client.CoreV1().Pods(metav1.NamespaceDefault).List(m.t.Context(), metav1.ListOptions{})
	must(m.t, err)
	nodes := map[string][]string{}
	for _, pod := range list.Items {
		if podstate.Ready(&pod) && pod.DeletionTimestamp == nil {
			nodes[pod.Labels["app"]] = append(nodes[pod.Labels["app"]], pod.Spec.NodeName)
		}
	}
	return nodes
}
