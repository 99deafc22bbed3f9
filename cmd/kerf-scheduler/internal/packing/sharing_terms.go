package packing

import (
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// termsCache keeps the sharing terms of each allocation, so that its config is not decoded
// again for each pod.
type termsCache map[*resourceapi.AllocationResult]fleet.HeldTerms

// addTo enters the terms of all shares, in flight or written, into upstream's
// set of allocations. It returns what to remember for the next time.
func (known termsCache) addTo(allocated *structured.AllocatedState, claims []*resourceapi.ResourceClaim, tracker fwk.ResourceClaimTracker) termsCache {
	if len(allocated.AggregatedCapacity) == 0 {
		return nil
	}
	next := make(termsCache, len(known))
	for _, listed := range claims {
		allocation := allocationOf(listed, tracker)
		if allocation == nil {
			continue
		}
		terms, seen := known[allocation]
		if !seen {
			claim := *listed
			claim.Status.Allocation = allocation
			terms = fleet.TermsOf(&claim)
		}
		next[allocation] = terms
		terms.AddTo(allocated)
	}
	return next
}

// allocationOf also finds an allocation that was made after the claim was listed. Such a one
// is first pending and then in the cache, so looking in that order misses none.
func allocationOf(listed *resourceapi.ResourceClaim, tracker fwk.ResourceClaimTracker) *resourceapi.AllocationResult {
	if listed.Status.Allocation != nil {
		return listed.Status.Allocation
	}
	if pending := tracker.GetPendingAllocation(listed.UID); pending != nil {
		return pending
	}
	if claim, err := tracker.Get(listed.Namespace, listed.Name); err == nil && claim.UID == listed.UID {
		return claim.Status.Allocation
	}
	return nil
}
