package scale

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	rig "github.com/kerf-gpu/kerf/e2e/controllerrig"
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

func populate(t *testing.T, r *rig.Rig, nodes int) {
	for name, spec := range policies {
		rig.Must(t, r.Client.Create(t.Context(), &v1alpha1.GPUPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}))
	}
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(8)
	for i := range nodes {
		group.Go(func() error { return addNode(ctx, r, nodeName(i), fmt.Sprint("pool-", i%4)) })
	}
	rig.Must(t, group.Wait())
}

func addNode(ctx context.Context, r *rig.Rig, name, pool string) error {
	labels := map[string]string{"pool": pool, "kubernetes.io/hostname": name}
	for i := range 50 {
		labels[fmt.Sprint("feature.node.kubernetes.io/feature-", i)] = "true"
	}
	gpus := carved(name, claimsPerNode)
	if err := errors.Join(r.AddNode(ctx, name, labels), r.Report(ctx, name, gpus)); err != nil {
		return err
	}
	for _, gpu := range gpus {
		for _, holder := range gpu.Holders {
			claim, err := r.AddClaim(ctx, holder.Name)
			if err == nil {
				err = r.Allocate(ctx, claim, rig.Device(name, holder.Device))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// carved is a node's GPUs, with that many held partitions dealt among them.
func carved(node string, partitions int) []v1alpha1.GPUStatus {
	gpus := rig.H100s(node, gpusPerNode)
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
