package controllerrig

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// UUID is that of a made-up node's GPU.
func UUID(node string, index int) string {
	return "GPU-" + uuid.NewSHA1(uuid.Nil, fmt.Append(nil, node, "/", index)).String()
}

// H100s describes a node's GPUs, with the attributes that the plugin gives them.
func H100s(node string, count int) []v1alpha1.GPUStatus {
	var gpus []v1alpha1.GPUStatus
	for i := range count {
		card := supply.Offering{GPU: &gpu.GPU{
			Index: i, UUID: UUID(node, i),
			ProductName: "NVIDIA H100 80GB HBM3", Brand: "Nvidia", Architecture: "Hopper", MIG: gpu.MIGSwitchable,
			ComputeCapability: "9.0", DriverVersion: "580.82.07", CUDADriverVersion: "13.0",
			PCIBusID: fmt.Sprintf("0000:%02x:00.0", 0x18+i), PCIeRoot: fmt.Sprintf("pci0000:%02x", i/2), NUMANode: new(int64(i / 4)),
		}}
		device := card.Whole()
		gpus = append(gpus, v1alpha1.GPUStatus{
			Name: device.Name, UUID: card.GPU.UUID, Attributes: device.Attributes, Memory: resource.MustParse("81559Mi"),
			Profiles: []string{"1g.10gb", "1g.10gb+me", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"},
		})
	}
	return gpus
}

// AddNode creates a Node.
func (r *Rig) AddNode(ctx context.Context, name string, labels map[string]string) error {
	return r.Client.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
}

// Report does a plugin's part: it creates the GPUNode if need be, and writes its status.
func (r *Rig) Report(ctx context.Context, name string, gpus []v1alpha1.GPUStatus) error {
	node := &v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := r.Client.Create(ctx, node.DeepCopy()); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	patch, err := json.Marshal([]struct {
		Op    string                 `json:"op"`
		Path  string                 `json:"path"`
		Value v1alpha1.GPUNodeStatus `json:"value"`
	}{{"add", "/status", v1alpha1.GPUNodeStatus{GPUs: gpus}}})
	if err != nil {
		return err
	}
	return r.Client.Status().Patch(ctx, node, client.RawPatch(types.JSONPatchType, patch))
}

// Result is one allocated device.
type Result = resourceapi.DeviceRequestAllocationResult

// Device is a device of the driver on a node.
func Device(node, name string) Result {
	return Result{Request: "gpu", Driver: Driver, Pool: node, Device: name}
}

// AddClaim creates a claim for a partition in the namespace default.
func (r *Rig) AddClaim(ctx context.Context, name string) (*resourceapi.ResourceClaim, error) {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "gpu", Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: "mig.nvidia.com",
		Selectors:       []resourceapi.DeviceSelector{Selector(`device.attributes["gpu.nvidia.com"].profile == "1g.10gb"`)},
	}}}
	return claim, r.Client.Create(ctx, claim)
}

// Allocate does the scheduler's part. With no results, it deallocates.
func (r *Rig) Allocate(ctx context.Context, claim *resourceapi.ResourceClaim, results ...Result) error {
	claim.Status.Allocation = nil
	if len(results) > 0 {
		claim.Status.Allocation = &resourceapi.AllocationResult{
			Devices:             resourceapi.DeviceAllocationResult{Results: results},
			AllocationTimestamp: new(metav1.Now()),
		}
	}
	return r.Client.Status().Update(ctx, claim)
}

// Selector wraps a CEL expression.
func Selector(expression string) resourceapi.DeviceSelector {
	return resourceapi.DeviceSelector{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}
}
