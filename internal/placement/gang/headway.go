package gang

import "time"

const (
	// firstPatience is how long a hold may get no nearer. It is then lifted for as long, and the next has twice the patience.
	firstPatience = 30 * time.Minute
	mostDoublings = 8
)

// Headway tells whether a gang's hold is getting anywhere, so that GPUs do not idle for a pod that goes on and on.
// The zero value is ready.
type Headway struct {
	// RestEnd is the time until which no seats are to be kept.
	RestEnd time.Time
	// fewest is the least that has stood in the way, first at nearerAt.
	fewest   int
	nearerAt time.Time
	stalls   int
}

// GoesOn takes the Cost.Pods of a new plan of Hold. It returns false if the hold is to be lifted until RestEnd.
func (h *Headway) GoesOn(obstacles int, now time.Time) bool {
	if h.nearerAt.IsZero() || obstacles < h.fewest {
		h.fewest, h.nearerAt = obstacles, now
	}
	patience := firstPatience << min(h.stalls, mostDoublings)
	if now.Sub(h.nearerAt) < patience {
		return true
	}
	*h = Headway{stalls: h.stalls + 1, RestEnd: now.Add(patience)}
	return false
}
