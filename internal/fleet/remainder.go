package fleet

import (
	"cmp"
	"context"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// remainder is what placement cannot judge of a pod's claims: constraints, and
// companions, which are other drivers' devices such as NICs. Upstream's
// allocator judges it, on the little that it needs to see of a node.
type remainder struct {
	fleet   *Fleet
	classes structured.DeviceClassLister
	// claims are all of the pod's, and companions have only those.
	claims, companions []*resourceapi.ResourceClaim
	// constrained says that the best GPUs may be ruled out where others would do.
	constrained bool
}

// split returns the claims without their companions, and without the constraints on those.
func (f *Fleet) split(claims []resourceapi.DeviceClaim, classes structured.DeviceClassLister) (own []resourceapi.DeviceClaim, _ *remainder) {
	rest := &remainder{fleet: f, classes: classes}
	for _, claim := range claims {
		rest.claims = append(rest.claims, &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: claim}})
		var ours, theirs resourceapi.DeviceClaim
		for _, request := range claim.Requests {
			if f.isCompanion(request.Exactly, classes) {
				theirs.Requests = append(theirs.Requests, request)
			} else {
				ours.Requests = append(ours.Requests, request)
			}
		}
		if len(theirs.Requests) == 0 {
			own = append(own, claim)
			continue
		}
		rest.companions = append(rest.companions, &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: theirs}})
		if len(ours.Requests) == 0 {
			continue
		}
		for _, constraint := range claim.Constraints {
			if involves(constraint, theirs.Requests) {
				rest.constrained = rest.constrained || involves(constraint, ours.Requests)
			} else {
				ours.Constraints = append(ours.Constraints, constraint)
			}
		}
		own = append(own, ours)
	}
	return own, rest
}

func unconstrained(claims []resourceapi.DeviceClaim) []resourceapi.DeviceClaim {
	claims = slices.Clone(claims)
	for i := range claims {
		claims[i].Constraints = nil
	}
	return claims
}

func involves(constraint resourceapi.DeviceConstraint, requests []resourceapi.DeviceRequest) bool {
	return len(constraint.Requests) == 0 || slices.ContainsFunc(constraint.Requests, func(reference string) bool {
		name, _, _ := strings.Cut(reference, "/")
		return slices.ContainsFunc(requests, func(r resourceapi.DeviceRequest) bool { return r.Name == name })
	})
}

// isCompanion says that a request can match none of the fleet's devices. It
// must be light, as upstream's allocator puts no limit of Kerf's on it.
func (f *Fleet) isCompanion(request *resourceapi.ExactDeviceRequest, classes structured.DeviceClassLister) bool {
	if request == nil || len(request.DerivedAttributes) > 0 {
		return false
	}
	class, err := classes.Get(request.DeviceClassName)
	if err != nil {
		return false
	}
	s, err := f.compiled(*request, class)
	if err != nil || s.ours || !s.light {
		return false
	}
	for _, b := range f.boards {
		if m := s.onBoard(b); m.failed || m.Devices != 0 {
			return false
		}
	}
	return true
}

// fewPicks is the most picks that upstream is asked to check. Before it refuses them, it may try every subset.
const fewPicks = 8

// settle returns picks that satisfy the remainder: the best ones if they do, and
// else the first that upstream finds, trying small devices first.
func (rest *remainder) settle(ctx context.Context, site Site, r *placement.Request, best []placement.Pick) ([]placement.Pick, bool) {
	// Without this look, upstream would try every set of GPUs for want of a NIC.
	if len(rest.companions) > 0 && rest.allocate(ctx, site, rest.companions, nil) == nil {
		return nil, false
	}
	if !rest.constrained {
		return best, rest.allocate(ctx, site, rest.claims, best) != nil
	}
	if len(best) <= fewPicks && rest.allocate(ctx, site, rest.claims, best) != nil {
		return best, true
	}
	usable := site.Room.Choices(r)
	slices.SortStableFunc(usable, func(a, b placement.Pick) int { return cmp.Compare(site.Room.Bulk(a), site.Room.Bulk(b)) })
	picks := site.Machine.Picks(rest.allocate(ctx, site, rest.claims, usable))
	for i, pick := range picks {
		// A result does not show the terms of a share.
		like := func(u placement.Pick) bool {
			return u.GPU == pick.GPU && u.Device == pick.Device && u.Amounts.On(placement.Terms{}) == pick.Amounts
		}
		if at := slices.IndexFunc(usable, like); at >= 0 {
			picks[i] = usable[at]
		}
	}
	return picks, len(picks) > 0
}

// allocate returns nil if the claims cannot be had from the picks and the site's other devices.
func (rest *remainder) allocate(ctx context.Context, site Site, claims []*resourceapi.ResourceClaim, picks []placement.Pick) (results []resourceapi.DeviceRequestAllocationResult) {
	offered, held := (&Options{remainder: rest}).Steer(site, picks)
	allocator, err := structured.NewAllocator(ctx, rest.fleet.features, *held, rest.classes, rest.fleet.revealed(offered), rest.fleet.cel)
	if err != nil {
		return nil
	}
	allocations, err := allocator.Allocate(ctx, site.Node, claims)
	if err != nil {
		return nil
	}
	for _, allocation := range allocations {
		results = append(results, allocation.Devices.Results...)
	}
	return results
}
