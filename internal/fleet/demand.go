package fleet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// ClaimsForExtended returns what a pod's total of an extended resource stands
// for. As upstream does, it makes a request for each lasting container, and one
// for what init containers need beyond those. Two requests may share a GPU,
// where one for two devices may not.
func ClaimsForExtended(pod *corev1.Pod, name corev1.ResourceName, total int64, class string) (claims []resourceapi.DeviceClaim) {
	add := func(count int64) {
		if count > 0 {
			total -= count
			claims = append(claims, ClaimFor(resourceapi.ExactDeviceRequest{
				DeviceClassName: class, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: count,
			}))
		}
	}
	for i, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if i >= len(pod.Spec.InitContainers) || ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			count := container.Resources.Requests[name]
			add(count.Value())
		}
	}
	add(total)
	return claims
}

// ClaimFor is a claim with one request.
func ClaimFor(request resourceapi.ExactDeviceRequest) resourceapi.DeviceClaim {
	return resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Exactly: &request}}}
}
