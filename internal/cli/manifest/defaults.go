package manifest

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
)

// The API server's own defaulting is in k8s.io/kubernetes, which cannot be imported.

func defaultClaim(claim *resourceapi.DeviceClaim) {
	for _, request := range claim.Requests {
		if r := request.Exactly; r != nil {
			defaultRequest(&r.AllocationMode, &r.Count, r.Tolerations)
		}
		for i := range request.FirstAvailable {
			r := &request.FirstAvailable[i]
			defaultRequest(&r.AllocationMode, &r.Count, r.Tolerations)
		}
	}
}

func defaultRequest(mode *resourceapi.DeviceAllocationMode, count *int64, tolerations []resourceapi.DeviceToleration) {
	if *mode = cmp.Or(*mode, resourceapi.DeviceAllocationModeExactCount); *mode == resourceapi.DeviceAllocationModeExactCount {
		*count = cmp.Or(*count, 1)
	}
	for i := range tolerations {
		tolerations[i].Operator = cmp.Or(tolerations[i].Operator, resourceapi.DeviceTolerationOpEqual)
	}
}

// DefaultPod gives each missing request the value of its limit.
func DefaultPod(pod *corev1.PodSpec) {
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			resources, requests := &containers[i].Resources, corev1.ResourceList{}
			maps.Copy(requests, resources.Limits)
			maps.Copy(requests, resources.Requests)
			resources.Requests = requests
		}
	}
}
