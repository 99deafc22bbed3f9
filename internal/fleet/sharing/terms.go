package sharing

import (
	"iter"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// GroupLabel puts namespaces that have the same value for it into one tenant.
const GroupLabel = "kerf.dev/mps-group"

// TenantOf returns the group that admission found the claim's namespace in, or
// else that namespace. The claim's spec cannot change, so all readers agree.
func TenantOf(driver, namespace string, claim resourceapi.DeviceClaim) gpu.Tenant {
	for a := range asksOf(claim) {
		// Admission vouches for these requests only.
		if a.admin || !a.mayGetMPSShare(driver) {
			continue
		}
		tenant := TermsIn(driver, *a.selectors).Tenant
		if _, grouped := tenant.Group(); grouped {
			return tenant
		}
	}
	return gpu.Tenant(namespace)
}

// TermsHeld returns those on which an allocated claim has one of its devices.
func TermsHeld(claim *resourceapi.ResourceClaim, result resourceapi.DeviceRequestAllocationResult) gpu.Terms {
	return gpu.Terms{
		Tenant:   TenantOf(result.Driver, claim.Namespace, claim.Spec.Devices),
		Interval: configsOfAllocation(result.Driver, claim.Status.Allocation).interval(result.Request),
	}
}

// TermsAsked yields the terms of each request and subrequest of a confined claim.
func TermsAsked(driver string, claim resourceapi.DeviceClaim) iter.Seq[gpu.Terms] {
	return func(yield func(gpu.Terms) bool) {
		for a := range asksOf(claim) {
			if !yield(TermsIn(driver, *a.selectors)) {
				return
			}
		}
	}
}

// ask is a request, or one of its subrequests.
type ask struct {
	name, class string
	admin       bool
	capacity    *resourceapi.CapacityRequirements
	selectors   *[]resourceapi.DeviceSelector
}

func asksOf(claim resourceapi.DeviceClaim) iter.Seq[ask] {
	return func(yield func(ask) bool) {
		for _, request := range claim.Requests {
			if e := request.Exactly; e != nil && !yield(ask{request.Name, e.DeviceClassName, ptr.Deref(e.AdminAccess, false), e.Capacity, &e.Selectors}) {
				return
			}
			for i := range request.FirstAvailable {
				if s := &request.FirstAvailable[i]; !yield(ask{request.Name + "/" + s.Name, s.DeviceClassName, false, s.Capacity, &s.Selectors}) {
					return
				}
			}
		}
	}
}

// mayGetMPSShare needs no class, since Prepare serves no share that does not state its compute.
func (a ask) mayGetMPSShare(driver string) bool {
	stated := ptr.Deref(a.capacity, resourceapi.CapacityRequirements{}).Requests
	_, plain := stated["compute"]
	_, qualified := stated[resourceapi.QualifiedName(driver+"/compute")]
	return plain || qualified
}
