package mover

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

const (
	mostRecentMoves = 1000
	// remembered is how long a workload is not sent back to a node that it was moved off.
	remembered = 24 * time.Hour
)

// history is the recent moves, oldest first.
type history []v1alpha1.RecentMove

func (h history) since(start time.Time) history {
	return slices.DeleteFunc(slices.Clone(h), func(move v1alpha1.RecentMove) bool { return !move.At.After(start) })
}

// with adds moves, and drops those that no longer count or fit.
func (h history) with(moves history, now time.Time) history {
	h = append(h.since(now.Add(-remembered)), moves...)
	return h[max(0, len(h)-mostRecentMoves):]
}

// restraints are what the history forbids.
type restraints struct {
	movesLeft int
	// cooling has the owners that are left alone, and served the pending pods that have had their step.
	cooling   map[types.UID]bool
	served    map[string]bool
	movedFrom map[types.UID][]string
}

func (h history) restraints(options Options, now time.Time) restraints {
	cooling := h.since(now.Add(-options.Cooldown))
	r := restraints{
		// A full record allows no move, since it would forget a cooldown.
		movesLeft: max(0, min(options.MovesPerHour-len(h.since(now.Add(-time.Hour))), mostRecentMoves-len(cooling))),
		cooling:   map[types.UID]bool{}, served: map[string]bool{}, movedFrom: map[types.UID][]string{},
	}
	for _, move := range cooling {
		r.cooling[move.OwnerUID], r.served[move.For] = true, true
	}
	for _, move := range h.since(now.Add(-remembered)) {
		r.movedFrom[move.OwnerUID] = append(r.movedFrom[move.OwnerUID], move.From)
	}
	return r
}
