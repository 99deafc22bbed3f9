package fleet

import (
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// Demand is what a pod asks of a node. The way from a pod to placement has two steps:
//
//  1. DemandOf gathers the pod's claims, and confines each.
//  2. Options turns those into requests. Consolidation moves no pod that
//     placement cannot judge without upstream's allocator.
type Demand struct {
	Resources placement.Resources
	// Claims are the pod's own, and then those that its extended resources stand for.
	Claims []resourceapi.DeviceClaim
	// Extended are the extended resources that a DeviceClass serves.
	Extended []corev1.ResourceName
}

// ClassResolver finds the DeviceClass that serves an extended resource, or nil.
type ClassResolver interface {
	GetDeviceClass(corev1.ResourceName) *resourceapi.DeviceClass
}

// DemandOf reads a pod and its unallocated claims, which each program looks up
// in its own way. It only reads the fleet's driver name, and so needs no lock.
func (f *Fleet) DemandOf(pod *corev1.Pod, own []resourceapi.DeviceClaim, classes structured.DeviceClassLister, resolver ClassResolver) Demand {
	requests := PodRequests(pod)
	d := Demand{Resources: ResourcesOf(requests), Claims: slices.Clone(own)}
	for name, claims := range ExtendedClaims(pod, requests, resolver) {
		if len(claims) > 0 {
			d.Extended, d.Claims = append(d.Extended, name), append(d.Claims, claims...)
		}
	}
	for i, claim := range d.Claims {
		d.Claims[i] = f.Confine(pod.Namespace, claim, classes)
	}
	return d
}

// Confine returns a copy of a namespace's claim that selects only devices on which
// it can be prepared. Request and Options expect claims that have been through it.
func (f *Fleet) Confine(namespace string, claim resourceapi.DeviceClaim, classes structured.DeviceClassLister) resourceapi.DeviceClaim {
	return sharing.Confine(f.driver, sharing.TenantOf(f.driver, namespace, claim), claim, classes)
}

// PodRequests adds up a pod's requests as the scheduler does.
func PodRequests(pod *corev1.Pod) corev1.ResourceList {
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}

// ExtendedClaims yields each extended resource among a pod's requests, in the order of
// their names, with the claims that it stands for: none if no DeviceClass serves it.
func ExtendedClaims(pod *corev1.Pod, requests corev1.ResourceList, resolver ClassResolver) iter.Seq2[corev1.ResourceName, []resourceapi.DeviceClaim] {
	return func(yield func(corev1.ResourceName, []resourceapi.DeviceClaim) bool) {
		for _, name := range slices.Sorted(maps.Keys(requests)) {
			total := requests[name]
			if total.IsZero() || !strings.Contains(string(name), "/") {
				continue
			}
			var claims []resourceapi.DeviceClaim
			if class := resolver.GetDeviceClass(name); class != nil {
				claims = claimsForExtended(pod, name, total.Value(), class.Name)
			}
			if !yield(name, claims) {
				return
			}
		}
	}
}

// claimsForExtended divides a pod's total as upstream does: a request for each
// container and sidecar, and one for what init containers need beyond those.
// Two requests may share a GPU, where one for two devices may not.
func claimsForExtended(pod *corev1.Pod, name corev1.ResourceName, total int64, class string) (claims []resourceapi.DeviceClaim) {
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
