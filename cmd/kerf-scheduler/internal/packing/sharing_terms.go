package packing

import (
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// heldTerms spares decoding each sharer's config for each pod.
type heldTerms map[*resourceapi.AllocationResult]fleet.HeldTerms

// addTo enters the terms of all shares, in flight or written, into upstream's
// set of allocations. It returns what to remember for the next time.
func (known heldTerms) addTo(allocated *structured.AllocatedState, claims []*resourceapi.ResourceClaim, tracker fwk.ResourceClaimTracker) heldTerms {
	if len(allocated.AggregatedCapacity) == 0 {
		return nil
	}
	next := make(heldTerms, len(known))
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

// allocationOf looks in the order in which an allocation moves, so as to miss none.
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
