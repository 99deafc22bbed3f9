package prepare

import (
	"fmt"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/mps"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

func grantOf(managed *inventory.ManagedGPU, device gpu.Device, result resourceapi.DeviceRequestAllocationResult) gpu.Grant {
	if !device.Form.Shareable() {
		return managed.GPU().Grant(device, managed.Status().Layout)
	}
	memory, compute := result.ConsumedCapacity[gpu.MemoryCapacity], result.ConsumedCapacity[gpu.ComputeCapacity]
	return managed.GPU().Share(compute.Value(), memory.Value())
}

func memoryTermsOf(claim *resourceapi.ResourceClaim, result resourceapi.DeviceRequestAllocationResult) record.MemoryTerms {
	if asked, _ := rules.RequestOf(claim, result); asked.States(result.Driver, gpu.MemoryCapacity) {
		return record.MemoryStated
	}
	return record.MemoryUnstated
}

// shareOf returns what a result consumed of an mps device. The claim must have
// stated it: a default that nobody chose would be a hard limit.
func shareOf(claim *resourceapi.ResourceClaim, result resourceapi.DeviceRequestAllocationResult) (mps.Share, error) {
	memory, compute := result.ConsumedCapacity[gpu.MemoryCapacity], result.ConsumedCapacity[gpu.ComputeCapacity]
	share := mps.Share{Memory: mps.MiB(memory.Value() / gpu.MiB), Compute: compute.Value()}
	asked, _ := rules.RequestOf(claim, result)
	if !asked.States(result.Driver, gpu.MemoryCapacity) || !asked.States(result.Driver, gpu.ComputeCapacity) || share.Memory <= 0 || share.Compute <= 0 {
		return share, fmt.Errorf("request %q is for an MPS share, whose limits it must state; set both memory and compute in its capacity.requests, and recreate the claim", result.Request)
	}
	return share, nil
}
