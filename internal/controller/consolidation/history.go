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
	// rememberFor is how long a workload is not sent back to a node that it was moved off.
	rememberFor = 24 * time.Hour
)

// history is the recent moves, oldest first.
type history []v1alpha1.RecentMove

// with adds moves, and drops those that no longer count or fit. A failed one stays.
func (h history) with(moves history, now time.Time) history {
	h = slices.DeleteFunc(slices.Clone(h), func(move v1alpha1.RecentMove) bool {
		return !move.Outcome.Failed() && now.Sub(move.At.Time) >= rememberFor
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
		return move.Outcome.Failed() && !owners.Has(move.OwnerUID) && now.Sub(move.At.Time) >= rememberFor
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
	l := limits{cooling: map[types.UID]bool{}, served: map[string]bool{}, movedFrom: map[types.UID][]string{}, failed: map[types.UID]bool{}}
	var lastHour, mustKeep int
	for _, move := range h {
		age := now.Sub(move.At.Time)
		if age < time.Hour {
			lastHour++
		}
		if age < options.Cooldown {
			l.cooling[move.OwnerUID], l.served[move.For] = true, true
			mustKeep++
		}
		if age < rememberFor {
			l.movedFrom[move.OwnerUID] = append(l.movedFrom[move.OwnerUID], move.From)
		}
		if move.Outcome.Failed() {
			l.failed[move.OwnerUID] = true
			mustKeep++
		}
	}
	// A full record allows no move, since it would forget a cooldown or a failure.
	l.movesLeft = max(0, min(options.MovesPerHour-lastHour, mostRecentMoves-mustKeep))
	return l
}
