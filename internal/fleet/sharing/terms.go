package sharing

import (
	"iter"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// GroupLabel puts namespaces that have the same value for it into one tenant.
const GroupLabel = "kerf.dev/mps-group"

// TenantOf returns the group that admission found the claim's namespace in, or
// else that namespace. The claim's spec cannot change, so all readers agree.
func TenantOf(driver, namespace string, claim resourceapi.DeviceClaim) gpu.Tenant {
	for r := range requestsOf(claim) {
		// Admission vouches for these requests only.
		if r.admin || !r.mayGetMPSShare(driver) {
			continue
		}
		tenant := TermsIn(driver, *r.selectors).Tenant
		if _, grouped := tenant.Group(); grouped {
			return tenant
		}
	}
	return gpu.Tenant(namespace)
}

// TermsHeld returns those on which an allocated claim has one of its devices.
func TermsHeld(claim *resourceapi.ResourceClaim, result resourceapi.DeviceRequestAllocationResult) gpu.Terms {
	configs, _ := rules.ConfigsOfAllocation(result.Driver, claim.Status.Allocation)
	return gpu.Terms{Tenant: TenantOf(result.Driver, claim.Namespace, claim.Spec.Devices), Interval: intervalOf(configs, result.Request)}
}

// TermsAsked yields the terms of each request and subrequest of a confined claim.
func TermsAsked(driver string, claim resourceapi.DeviceClaim) iter.Seq[gpu.Terms] {
	return func(yield func(gpu.Terms) bool) {
		for r := range requestsOf(claim) {
			if !yield(TermsIn(driver, *r.selectors)) {
				return
			}
		}
	}
}

// request is a claim's exact request, or one entry of a firstAvailable.
type request struct {
	name, class string
	admin       bool
	capacity    *resourceapi.CapacityRequirements
	selectors   *[]resourceapi.DeviceSelector
}

func requestsOf(claim resourceapi.DeviceClaim) iter.Seq[request] {
	return func(yield func(request) bool) {
		for _, r := range claim.Requests {
			if e := r.Exactly; e != nil && !yield(request{r.Name, e.DeviceClassName, ptr.Deref(e.AdminAccess, false), e.Capacity, &e.Selectors}) {
				return
			}
			for i := range r.FirstAvailable {
				if s := &r.FirstAvailable[i]; !yield(request{r.Name + "/" + s.Name, s.DeviceClassName, false, s.Capacity, &s.Selectors}) {
					return
				}
			}
		}
	}
}

// mayGetMPSShare needs no class, since Prepare serves no share that does not state its compute.
func (r request) mayGetMPSShare(driver string) bool {
	return rules.Request{ExactDeviceRequest: resourceapi.ExactDeviceRequest{Capacity: r.capacity}}.States(driver, gpu.ComputeCapacity)
}
