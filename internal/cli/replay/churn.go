package replay

import "context"

// Times are in mean lifetimes.
const (
	lifetimes = 20
	warmUp    = 5
)

// arrival is a pod that has arrived and not yet left.
type arrival struct {
	running
	placed bool
	// movedFrom names the nodes on which it was evicted.
	movedFrom []string
}

// churn has Poisson arrivals and exponential lifetimes, and drops a pod that
// does not fit.
//
// Exponential lifetimes have no memory, so no queue of departures is needed:
// the next to leave is any pod, at a rate of one for each. Dropped pods stay in
// that draw, so that a seed gives every policy the same arrivals and departures.
func (r *run) churn(ctx context.Context) (Seed, error) {
	var present []arrival
	c, counts := newCluster(r.Trace, r.nodes, r.Policy), newTally(r.Trace)
	arrivalRate := r.podsAt(r.Load)
	controller := &consolidator{cluster: c, movesPerHour: r.MovesPerHour}
	now := 0.0
	advance := func(next float64) {
		if next > warmUp {
			counts.hold(c.usage, next-max(now, warmUp))
		}
		now = next
	}
	for {
		if err := ctx.Err(); err != nil {
			return Seed{}, err
		}
		rate := arrivalRate + float64(len(present))
		next := min(lifetimes, now+r.random.ExpFloat64()/rate)
		for r.Consolidate && controller.nextPlanAt() < next {
			advance(controller.nextPlanAt())
			if evictions := controller.planAndMove(present); now > warmUp {
				counts.evictions += evictions
			}
		}
		advance(next)
		r.reportProgress(now / lifetimes)
		if now == lifetimes {
			figures := counts.figures()
			if r.Consolidate {
				figures.Evictions = new(float64(counts.evictions))
			}
			return Seed{Figures: figures}, nil
		}
		if leaving := int(r.random.Float64() * rate); leaving < len(present) {
			if present[leaving].placed {
				c.release(present[leaving].running)
			}
			present[leaving] = present[len(present)-1]
			present = present[:len(present)-1]
			continue
		}
		p, placed := c.admit(r.draw().shape)
		present = append(present, arrival{running: p, placed: placed})
		if now > warmUp {
			counts.add(p.shape, placed)
		}
	}
}
