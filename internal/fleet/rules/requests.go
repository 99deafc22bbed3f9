package rules

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Request is an exact request, or one entry of a firstAvailable.
type Request struct {
	resourceapi.ExactDeviceRequest
	// Name is as in an allocation: REQUEST, or REQUEST/ENTRY.
	Name string
	path *field.Path
}

// RequestsOf lists all that a claim, which is at path, could be allocated for.
func RequestsOf(claim resourceapi.DeviceClaim, path *field.Path) (requests []Request) {
	for i, request := range claim.Requests {
		path := path.Child("requests").Index(i)
		if request.Exactly != nil {
			requests = append(requests, Request{*request.Exactly, request.Name, path.Child("exactly")})
		}
		for j, s := range request.FirstAvailable {
			requests = append(requests, Request{resourceapi.ExactDeviceRequest{
				DeviceClassName: s.DeviceClassName, AllocationMode: s.AllocationMode, Count: s.Count, Tolerations: s.Tolerations, Capacity: s.Capacity,
			}, request.Name + "/" + s.Name, path.Child("firstAvailable").Index(j)})
		}
	}
	return requests
}

// RequestOf finds the request for which a claim was allocated a device.
func RequestOf(claim *resourceapi.ResourceClaim, result resourceapi.DeviceRequestAllocationResult) (Request, bool) {
	for _, r := range RequestsOf(claim.Spec.Devices, field.NewPath("spec", "devices")) {
		if r.Name == result.Request {
			return r, true
		}
	}
	return Request{}, false
}

// States says whether the request names an amount of one of the driver's capacities.
func (r Request) States(driver string, name resourceapi.QualifiedName) bool {
	stated := ptr.Deref(r.Capacity, resourceapi.CapacityRequirements{}).Requests
	_, plain := stated[name]
	_, qualified := stated[resourceapi.QualifiedName(driver)+"/"+name]
	return plain || qualified
}

func (r Request) isAdmin() bool { return ptr.Deref(r.AdminAccess, false) }

// mostDevices is how many devices the request can get.
func (r Request) mostDevices() int64 {
	if r.AllocationMode == resourceapi.DeviceAllocationModeAll {
		return resourceapi.AllocationResultsMaxSize
	}
	return min(max(r.Count, 1), resourceapi.AllocationResultsMaxSize)
}

// ReachesWithheld says whether a tenant's request tolerates the taint that keeps
// it off withheld devices.
func (r Request) ReachesWithheld() bool {
	withdrawn := resourceapi.DeviceTaint{Key: gpu.WithdrawnTaint, Effect: resourceapi.DeviceTaintEffectNoSchedule}
	return !r.isAdmin() && slices.ContainsFunc(r.Tolerations, func(t resourceapi.DeviceToleration) bool {
		return resourceclaim.ToleratesTaint(t, withdrawn)
	})
}

func (r Request) check(form gpu.Form) []error {
	errs := []error{r.CheckAmounts(form)}
	if r.ReachesWithheld() {
		errs = append(errs, field.Forbidden(r.path.Child("tolerations"),
			"tolerating every taint, or "+gpu.WithdrawnTaint+", would reach GPUs that an administrator withholds; give each toleration the key of another taint, such as "+gpu.XIDTaint))
	}
	switch {
	case r.isAdmin():
	case form == gpu.Monitor:
		errs = append(errs, field.Forbidden(r.path.Child("deviceClassName"),
			"a monitor device needs adminAccess: true; set it under exactly, in a namespace labelled "+resourceapi.DRAAdminNamespaceLabelKey+"=true"))
	case form == gpu.MPS:
		errs = append(errs, r.require(gpu.MemoryCapacity, "10Gi"), r.require(gpu.ComputeCapacity, "250 for a quarter of the GPU"))
		if r.mostDevices() > 1 {
			errs = append(errs, field.Forbidden(r.path,
				"a container can use one MPS share only; remove count and allocationMode, and give each share a request and a container of its own"))
		}
	}
	return errs
}
