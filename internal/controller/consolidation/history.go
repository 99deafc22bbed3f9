package consolidation

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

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

// with adds moves, and drops those that no longer count or fit. A failed one stays.
func (h history) with(moves history, now time.Time) history {
	h = slices.DeleteFunc(slices.Clone(h), func(move v1alpha1.RecentMove) bool {
		return !move.Outcome.Failed() && now.Sub(move.At.Time) >= remembered
	})
	surplus := len(h) + len(moves) - mostRecentMoves
	return append(slices.DeleteFunc(h, func(move v1alpha1.RecentMove) bool {
		if move.Outcome.Failed() {
			return false
		}
		surplus--
		return surplus >= 0
	}), moves...)
}

// withoutExpired drops the old failures of workloads that have no pod any more.
func (h history) withoutExpired(owners sets.Set[types.UID], now time.Time) history {
	return slices.DeleteFunc(h, func(move v1alpha1.RecentMove) bool {
		return move.Outcome.Failed() && !owners.Has(move.OwnerUID) && now.Sub(move.At.Time) >= remembered
	})
}

// limits are what the history forbids.
type limits struct {
	movesLeft int
	// cooling has the owners that are left alone, and served the pending pods that have had their step.
	cooling   map[types.UID]bool
	served    map[string]bool
	movedFrom map[types.UID][]string
	// failed has the owners that are not moved again.
	failed map[types.UID]bool
}

func (h history) limits(options Options, now time.Time) limits {
	cooling := h.since(now.Add(-options.Cooldown))
	failed, kept := map[types.UID]bool{}, len(cooling)
	for _, move := range h {
		if move.Outcome.Failed() {
			failed[move.OwnerUID], kept = true, kept+1
		}
	}
	r := limits{
		failed: failed,
		// A full record allows no move, since it would forget a cooldown or a failure.
		movesLeft: max(0, min(options.MovesPerHour-len(h.since(now.Add(-time.Hour))), mostRecentMoves-kept)),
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
