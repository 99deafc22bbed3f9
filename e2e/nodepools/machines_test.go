//go:build interop

package nodepools

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/schedulerrig"
)

const (
	// Machines boot one after another, so that some serve while others are still awaited.
	bootTime = 6 * time.Second
	// driverTime passes between a plugin's start and its slices.
	driverTime = 3 * time.Second
	// heartbeat is the kubelet's: a quarter of nodeLeaseDurationSeconds.
	heartbeat = 10 * time.Second
)

// machines plays the kubelet and the plugin of each Node that an autoscaler creates.
type machines struct {
	api    client.WithWatch
	boards schedulerrig.Boards

	lastBoot time.Time
	byName   map[string]*machine

	mutex sync.Mutex
	// launched has the group of every Node that there has been.
	launched map[string]string
}

type machine struct {
	boots, renewed, pluginStarted time.Time
	published                     bool
}

func startMachines(t *testing.T, api client.WithWatch) *machines {
	m := &machines{api: api, boards: schedulerrig.Discover(t, "H100-80GB:1"), byName: map[string]*machine{}, launched: map[string]string{}}
	var running sync.WaitGroup
	running.Go(func() {
		wait.UntilWithContext(t.Context(), func(ctx context.Context) {
			// As a kubelet does, it tries again after a conflict.
			if err := m.sync(ctx); err != nil && ctx.Err() == nil {
				t.Log("the machines will try again:", err)
			}
		}, 500*time.Millisecond)
	})
	t.Cleanup(running.Wait)
	return m
}

// launches counts the Nodes that a group has had.
func (m *machines) launches(group string) (count int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, launchedIn := range m.launched {
		if launchedIn == group {
			count++
		}
	}
	return count
}

func (m *machines) sync(ctx context.Context) error {
	var nodes corev1.NodeList
	var pods corev1.PodList
	err := errors.Join(m.api.List(ctx, &nodes, client.HasLabels{groupLabel}), m.api.List(ctx, &pods))
	if err != nil {
		return err
	}
	podsOn := map[string][]corev1.Pod{}
	for _, pod := range pods.Items {
		podsOn[pod.Spec.NodeName] = append(podsOn[pod.Spec.NodeName], pod)
	}
	for _, node := range nodes.Items {
		err = errors.Join(err, m.syncNode(ctx, &node, podsOn[node.Name]))
	}
	return err
}

func (m *machines) syncNode(ctx context.Context, node *corev1.Node, pods []corev1.Pod) error {
	state := m.byName[node.Name]
	if state == nil {
		// The kubelet creates it as it registers (nodeinfomanager.InitializeCSINodeWithAnnotation).
		if err := m.create(ctx, &storagev1.CSINode{ObjectMeta: ownedBy(node)}); err != nil {
			return err
		}
		state = m.launch(node)
	}
	if node.Labels[groupLabel] == silentGroup || time.Now().Before(state.boots) {
		return nil
	}
	if err := errors.Join(m.renewLease(ctx, node, state), m.reportReady(ctx, node)); err != nil {
		return err
	}
	pluginRuns := slices.ContainsFunc(pods, isRunningPlugin)
	var err error
	for _, pod := range pods {
		err = errors.Join(err, client.IgnoreNotFound(m.syncPod(ctx, &pod, pluginRuns)))
	}
	switch {
	case !pluginRuns || state.published:
	case state.pluginStarted.IsZero():
		state.pluginStarted = time.Now()
	case time.Since(state.pluginStarted) > driverTime:
		failure := m.publish(ctx, node)
		state.published, err = failure == nil, errors.Join(err, failure)
	}
	return err
}

func (m *machines) launch(node *corev1.Node) *machine {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.launched[node.Name] = node.Labels[groupLabel]
	m.lastBoot = time.Now().Add(max(time.Until(m.lastBoot), 0) + bootTime)
	m.byName[node.Name] = &machine{boots: m.lastBoot}
	return m.byName[node.Name]
}

func (m *machines) renewLease(ctx context.Context, node *corev1.Node, state *machine) error {
	if time.Since(state.renewed) < heartbeat {
		return nil
	}
	lease := &coordinationv1.Lease{ObjectMeta: ownedBy(node), Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())}}
	lease.Namespace = corev1.NamespaceNodeLease
	if err := errors.Join(m.create(ctx, lease.DeepCopy()), m.api.Patch(ctx, lease, client.Merge)); err != nil {
		return err
	}
	state.renewed = time.Now()
	return nil
}

func (m *machines) reportReady(ctx context.Context, node *corev1.Node) error {
	if slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}) {
		return nil
	}
	before := node.DeepCopy()
	// Karpenter's provider lists the instance type's GPUs, which only a device plugin would register.
	delete(node.Status.Allocatable, "nvidia.com/gpu")
	node.Status.Capacity = node.Status.Allocatable
	node.Status.Conditions = []corev1.NodeCondition{{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	}}
	return m.api.Status().Patch(ctx, node, client.MergeFrom(before))
}

// syncPod starts or ends a pod. With claims, both need the plugin (the kubelet's PrepareResources and UnprepareResources).
func (m *machines) syncPod(ctx context.Context, pod *corev1.Pod, pluginRuns bool) error {
	switch {
	case !pluginRuns && (len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil):
		return nil
	case pod.DeletionTimestamp != nil:
		return m.api.Delete(ctx, pod, client.GracePeriodSeconds(0))
	case pod.Status.Phase == corev1.PodPending:
		pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, new(metav1.Now())
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
		return m.api.Status().Update(ctx, pod)
	}
	return nil
}

func isRunningPlugin(pod corev1.Pod) bool {
	return pod.Labels["app.kubernetes.io/component"] == "plugin" && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
}

// publish creates the slices, and then reports the GPUNode as ready.
func (m *machines) publish(ctx context.Context, node *corev1.Node) error {
	gpuNode := &v1alpha1.GPUNode{ObjectMeta: ownedBy(node)}
	err := m.create(ctx, gpuNode.DeepCopy())
	for _, slice := range m.boards.On(node.Name) {
		slice.OwnerReferences = gpuNode.OwnerReferences
		err = errors.Join(err, m.create(ctx, slice))
	}
	if err := errors.Join(err, m.api.Get(ctx, client.ObjectKeyFromObject(gpuNode), gpuNode)); err != nil {
		return err
	}
	gpuNode.Status.GPUs = controllerrig.H100s(node.Name, 1)
	gpuNode.Status.GPUs[0].Name = m.boards.Devices()[slices.IndexFunc(m.boards.Devices(), isWhole)].Name
	meta.SetStatusCondition(&gpuNode.Status.Conditions, metav1.Condition{Type: v1alpha1.NodeReady, Status: metav1.ConditionTrue, Reason: "Ready"})
	return m.api.Status().Update(ctx, gpuNode)
}

func isWhole(device schedulerrig.Device) bool { return device.Kind == "gpu" }

func (m *machines) create(ctx context.Context, object client.Object) error {
	return client.IgnoreAlreadyExists(m.api.Create(ctx, object))
}

func ownedBy(node *corev1.Node) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: node.Name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}}
}
