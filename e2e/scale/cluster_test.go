package scale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	rig "github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/schedulerrig"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const (
	gpusPerNode   = 8
	claimsPerNode = 10
)

var policies = map[string]v1alpha1.GPUPolicySpec{
	"default": {Priority: -1},
	"shares": {
		Selectors:   where(`device.attributes["gpu.nvidia.com"].index >= 6`),
		GPUSettings: v1alpha1.GPUSettings{Forms: []v1alpha1.Form{v1alpha1.FormShared, v1alpha1.FormMPS}, Shares: 8},
	},
	"small-partitions": {
		NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"pool": "pool-0"}},
		Selectors:    where(`device.capacity["gpu.nvidia.com"].memory.isGreaterThan(quantity("70Gi"))`),
		GPUSettings:  v1alpha1.GPUSettings{KeepReady: []v1alpha1.ReadyPartitions{{Profile: "1g.10gb", Count: 2}}},
	},
	"old-drivers": {
		Selectors:   where(`device.attributes["gpu.nvidia.com"].driverVersion.isLessThan(semver("550.0.0"))`),
		GPUSettings: v1alpha1.GPUSettings{Withheld: true},
	},
}

func where(expression string) []resourceapi.DeviceSelector {
	return []resourceapi.DeviceSelector{rig.Selector(expression)}
}

func nodeName(i int) string { return fmt.Sprintf("node-%04d", i) }

// populate returns the names of each node's GPUs.
func populate(t testing.TB, r *rig.Rig, nodes int) []string {
	for name, spec := range policies {
		testcheck.Must(t, r.Client.Create(t.Context(), &v1alpha1.GPUPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}))
	}
	testcheck.Must(t, r.Client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "default"}}))
	boards, all := schedulerrig.Discover(t, fmt.Sprint("H100-80GB:", gpusPerNode)), schedulerrig.Nodes(nodes)
	for i, node := range all {
		node.Labels["pool"] = fmt.Sprint("pool-", i%4)
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		for feature := range 50 {
			node.Labels[fmt.Sprint("feature.node.kubernetes.io/feature-", feature)] = "true"
		}
	}
	(&schedulerrig.Rig{Cluster: r.Cluster}).AddNodes(t, boards, all...)
	names := make([]string, gpusPerNode)
	for _, d := range boards.Devices() {
		if d.Kind == "gpu" {
			names[d.GPU] = d.Name
		}
	}
	// The first two small partitions of each GPU, of which every node has some in use.
	devices := slices.DeleteFunc(boards.Devices(), func(d schedulerrig.Device) bool { return d.Kind != "1g.10gb" || d.Slices > 2 })
	slices.SortStableFunc(devices, func(a, b schedulerrig.Device) int { return cmp.Compare(a.Slices, b.Slices) })
	schedulerrig.Each(t, all, func(ctx context.Context, node *corev1.Node) error {
		// Admission has marked the node as not ready.
		node.Spec.Taints = nil
		err := errors.Join(r.Client.Update(ctx, node), r.Report(ctx, node.Name, carved(node.Name, names, claimsPerNode)))
		for i, device := range devices[:claimsPerNode] {
			err = errors.Join(err, addReplica(ctx, r, fmt.Sprint(node.Name, "-claim-", i), node.Name, device.Name))
		}
		return err
	})
	return names
}

// addReplica makes a running pod that consolidation may move, and its claim.
func addReplica(ctx context.Context, r *rig.Rig, name, node, device string) error {
	w := schedulerrig.Partitions(name, "1g.10gb", 1)
	w.Pod.Spec.NodeName, w.Pod.Labels["app"] = node, name
	w.Pod.Annotations = map[string]string{"kerf.dev/cold-start": "30s"}
	w.Pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, UID: types.UID(uuid.NewString()), Controller: new(true)}}
	if err := r.Client.Create(ctx, w.Pod); err != nil {
		return err
	}
	w.Pod.Status.Phase, w.Pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	w.Claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: name, UID: w.Pod.UID, Controller: new(true)}}
	if err := errors.Join(r.Client.Status().Update(ctx, w.Pod), r.Client.Create(ctx, w.Claim)); err != nil {
		return err
	}
	return r.Allocate(ctx, w.Claim, rig.Device(node, device))
}

// carved is a node's GPUs, named as in its slices, with that many held partitions dealt among them.
func carved(node string, names []string, partitions int) []v1alpha1.GPUStatus {
	gpus := rig.H100s(node, gpusPerNode)
	for i := range gpus {
		gpus[i].Name = names[i]
	}
	for i := range partitions {
		gpu, start := &gpus[i%gpusPerNode], int32(i/gpusPerNode)
		gpu.MIGEnabled = true
		gpu.Partitions = append(gpu.Partitions, v1alpha1.PartitionStatus{Profile: "1g.10gb", PlacementStart: start, PlacementSize: 1, UUID: "MIG-" + uuid.NewString()})
		gpu.Holders = append(gpu.Holders, v1alpha1.Holder{
			ClaimReference: v1alpha1.ClaimReference{Namespace: metav1.NamespaceDefault, Name: fmt.Sprint(node, "-claim-", i), UID: types.UID(uuid.NewString())},
			Device:         fmt.Sprint(gpu.Name, "-mig-1g10gb-", start),
		})
	}
	return gpus
}
