package fleet

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/placement"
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

// AsAllocated returns a claim with each firstAvailable replaced by the entry that was allocated, if one was.
func AsAllocated(claim resourceapi.DeviceClaim, results []resourceapi.DeviceRequestAllocationResult) resourceapi.DeviceClaim {
	for i, request := range claim.Requests {
		entry := slices.IndexFunc(request.FirstAvailable, func(s resourceapi.DeviceSubRequest) bool {
			return slices.ContainsFunc(results, func(r resourceapi.DeviceRequestAllocationResult) bool { return r.Request == request.Name+"/"+s.Name })
		})
		if entry >= 0 {
			claim = choose(claim, i, entry)
		}
	}
	return claim
}

// FirstOffered returns the first of a pod's options for which the fleet has devices, free or not, or else its last.
func (f *Fleet) FirstOffered(options []*placement.Request) *placement.Request {
	lacking := func(need placement.Need) bool {
		for hardware := range f.published {
			if need.Selector.Offer(hardware).Devices != 0 {
				return false
			}
		}
		return true
	}
	for _, r := range options[:len(options)-1] {
		if !slices.ContainsFunc(r.Needs, lacking) {
			return r
		}
	}
	return options[len(options)-1]
}
