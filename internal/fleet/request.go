package fleet

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// Unjudged is why only upstream's allocator can judge some claims. The values
// appear in metrics.
type Unjudged string

// The reasons.
const (
	// OtherDriver is a class that is not confined to the fleet's driver.
	OtherDriver Unjudged = "other_driver"
	// BadSelector is an expression that fails, or a class that is missing.
	BadSelector Unjudged = "bad_selector"
	// Alternatives is a request with firstAvailable, which Options reads.
	Alternatives Unjudged = "first_available"
	// Constraint is any but one that keeps all devices on one GPU or NVLink group.
	Constraint Unjudged = "constraint"
	// SpecialRequest is admin access, allocationMode All, derived attributes, or a claim for nothing.
	SpecialRequest Unjudged = "special_request"
	// TooManyRequests is more than placement searches.
	TooManyRequests Unjudged = "too_many_requests"
	// StraySlices is a slice of the driver's whose pool is not named after its node.
	StraySlices Unjudged = "stray_slices"
)

func (u Unjudged) Error() string { return "placement cannot judge the claims: " + string(u) }

// Request reads one pod's unallocated claims. Its error is an Unjudged.
func (f *Fleet) Request(claims []resourceapi.DeviceClaim, classes structured.DeviceClassLister) (*placement.Request, error) {
	if f.hasStraySlices && len(claims) > 0 {
		return nil, StraySlices
	}
	r := &placement.Request{}
	for _, claim := range claims {
		if len(claim.Requests) == 0 {
			return nil, SpecialRequest
		}
		devices := 0
		for _, request := range claim.Requests {
			need, err := f.need(request.Exactly, classes)
			if err != nil {
				return nil, err
			}
			r.Needs = append(r.Needs, need)
			devices += need.Count
		}
		if devices > resourceapi.AllocationResultsMaxSize {
			return nil, TooManyRequests
		}
		for _, constraint := range claim.Constraints {
			if !slices.ContainsFunc(claim.Requests, func(r resourceapi.DeviceRequest) bool { return binds(constraint, r) }) {
				continue
			}
			scope, known := f.scopeOf(constraint, claim.Requests)
			if !known || len(claims) > 1 {
				return nil, Constraint
			}
			r.Scope = max(r.Scope, scope)
		}
	}
	if !r.Tractable() {
		return nil, TooManyRequests
	}
	return r, nil
}

func (f *Fleet) need(request *resourceapi.ExactDeviceRequest, classes structured.DeviceClassLister) (placement.Need, error) {
	if request == nil {
		return placement.Need{}, Alternatives
	}
	if request.AllocationMode != resourceapi.DeviceAllocationModeExactCount || ptr.Deref(request.AdminAccess, false) || len(request.DerivedAttributes) > 0 {
		return placement.Need{}, SpecialRequest
	}
	class, err := classes.Get(request.DeviceClassName)
	if err != nil {
		return placement.Need{}, BadSelector
	}
	s, err := f.selectorOf(*request, class)
	if err != nil {
		return placement.Need{}, err
	}
	if s.fails() {
		return placement.Need{}, BadSelector
	}
	return placement.Need{Selector: s, Count: int(min(request.Count, resourceapi.AllocationResultsMaxSize+1))}, nil
}

// binds is false where the constraint names an entry of firstAvailable that was not chosen.
func binds(constraint resourceapi.DeviceConstraint, request resourceapi.DeviceRequest) bool {
	return len(constraint.Requests) == 0 || slices.Contains(constraint.Requests, request.Name)
}

func (f *Fleet) scopeOf(constraint resourceapi.DeviceConstraint, requests []resourceapi.DeviceRequest) (placement.Scope, bool) {
	if slices.ContainsFunc(requests, func(r resourceapi.DeviceRequest) bool { return !binds(constraint, r) }) {
		return 0, false
	}
	switch string(ptr.Deref(constraint.MatchAttribute, "")) {
	case f.driver + "/" + parentUUID:
		return placement.OneGPU, true
	case f.driver + "/" + nvlinkGroup:
		return placement.OneGroup, true
	}
	return 0, false
}

// Pinned says whether a request of the fleet's may select particular GPUs, as by UUID.
// Callers keep such a request out of a placement.History, as it predicts no others.
func Pinned(r *placement.Request) bool {
	return slices.ContainsFunc(r.Needs, func(n placement.Need) bool { return len(n.Selector.(*selector).byIdentity) > 0 })
}
