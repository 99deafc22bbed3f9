package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// wholeGPU allows for rounding in a sum of fractions. It is far below a mebibyte's worth.
const wholeGPU = 1 + 1e-9

// checkShares refuses a share that would take a GPU's sum above the whole. The
// scheduler's own sum lacks the shares that it has taken back.
func (r *Reservations) checkShares(claim record.Claim) error {
	for _, wanted := range claim.Holds {
		if !isShare(wanted) {
			continue
		}
		sum, _ := sharesOn(claim.Holds, wanted.GPU)
		var sharers []record.Claim
		for _, holder := range r.claims {
			if held, has := sharesOn(holder.AllHolds(), wanted.GPU); has && holder.UID != claim.UID {
				sum, sharers = sum.Plus(held), append(sharers, holder)
			}
		}
		if len(sharers) > 0 && max(sum.Compute, sum.Memory) > wholeGPU {
			slices.SortFunc(sharers, func(a, b record.Claim) int { return cmp.Compare(a.String(), b.String()) })
			return &ConflictError{Holder: sharers[0], Others: sharers[1:], reason: fmt.Sprintf(
				"the shares of device %s would add up to %.0f%% of its compute and %.0f%% of its memory with those held by claim %s and %d more; this claim can start once enough of their pods have ended",
				wanted.Device, 100*sum.Compute, 100*sum.Memory, sharers[0], len(sharers)-1)}
		}
	}
	return nil
}

func sharesOn(holds []record.Hold, uuid string) (sum gpu.Grant, has bool) {
	for _, hold := range holds {
		if hold.GPU == uuid && isShare(hold) {
			sum, has = sum.Plus(gpu.Grant(hold.Grant)), true
		}
	}
	return sum, has
}

func isShare(hold record.Hold) bool {
	return !hold.Admin && hold.Use().Form.Shareable()
}
