package fleet

import resourceapi "k8s.io/api/resource/v1"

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
