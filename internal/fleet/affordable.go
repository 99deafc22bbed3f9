package fleet

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

type affordable struct {
	placement.Selector
	fleet *Fleet
	count int
	// allowed is a pointer, so that needs can be compared.
	allowed *allowance
}

type allowance struct {
	allows func(Charge) bool
	// answers spares asking again for each GPU of a board.
	answers map[boardPick]bool
}

type boardPick struct {
	board *board
	pick  placement.Pick
}

func (s affordable) Offer(hardware *placement.Hardware) placement.Offer {
	offer := s.Selector.Offer(hardware)
	for device := range offer.Devices.All() {
		key := boardPick{s.fleet.published[hardware].board, placement.Pick{Device: device, Amounts: offer.AmountsOf(device)}}
		allowed, known := s.allowed.answers[key]
		if !known {
			charge := key.board.charge(key.pick)
			allowed = s.allowed.allows(Charge{charge.Model, charge.GPUs * float64(s.count)})
			s.allowed.answers[key] = allowed
		}
		if !allowed {
			offer.Devices &^= placement.DeviceSet(0).With(device)
		}
	}
	return offer
}

// Affordable narrows each need of a request to the devices whose charge, for all of
// that need, is allowed. Like that of AtLeast, the result is for placement only.
func (f *Fleet) Affordable(r *placement.Request, allows func(Charge) bool) *placement.Request {
	narrowed := *r
	narrowed.Needs = nil
	for i, need := range r.Needs {
		// Equal needs stay equal, which keeps the search small.
		if first := slices.Index(r.Needs, need); first < i {
			narrowed.Needs = append(narrowed.Needs, narrowed.Needs[first])
			continue
		}
		selector := affordable{need.Selector, f, need.Count, &allowance{allows, map[boardPick]bool{}}}
		narrowed.Needs = append(narrowed.Needs, placement.Need{Selector: selector, Count: need.Count})
	}
	return &narrowed
}
