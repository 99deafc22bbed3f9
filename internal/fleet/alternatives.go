package fleet

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
)

// AlternativesOf returns what would satisfy a request: one thing, or those of firstAvailable.
func AlternativesOf(request resourceapi.DeviceRequest) []resourceapi.ExactDeviceRequest {
	if request.Exactly != nil {
		return []resourceapi.ExactDeviceRequest{*request.Exactly}
	}
	var alternatives []resourceapi.ExactDeviceRequest
	for _, s := range request.FirstAvailable {
		alternatives = append(alternatives, resourceapi.ExactDeviceRequest{
			DeviceClassName: s.DeviceClassName, Selectors: s.Selectors, AllocationMode: s.AllocationMode, Count: s.Count,
			Tolerations: s.Tolerations, Capacity: s.Capacity, DerivedAttributes: s.DerivedAttributes,
		})
	}
	return alternatives
}

// AsAllocated returns a claim with each firstAvailable replaced by the entry that was
// allocated, or by its first if none was.
func AsAllocated(claim resourceapi.DeviceClaim, results []resourceapi.DeviceRequestAllocationResult) resourceapi.DeviceClaim {
	for i, request := range claim.Requests {
		if len(request.FirstAvailable) == 0 {
			continue
		}
		entry := slices.IndexFunc(request.FirstAvailable, func(s resourceapi.DeviceSubRequest) bool {
			return slices.ContainsFunc(results, func(r resourceapi.DeviceRequestAllocationResult) bool { return r.Request == request.Name+"/"+s.Name })
		})
		claim = choose(claim, i, max(entry, 0))
	}
	return claim
}
