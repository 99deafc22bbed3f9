package replay

import "context"

// Times are in mean lifetimes.
const (
	lifetimes = 20
	warmUp    = 5
)

// churn has Poisson arrivals and exponential lifetimes, and drops a pod that
// does not fit.
//
// Exponential lifetimes have no memory, so no queue of departures is needed:
// the next to leave is any pod, at a rate of one for each. Dropped pods stay in
// that draw, so that a seed gives every policy the same arrivals and departures.
func (r *run) churn(ctx context.Context) (Seed, error) {
	type visitor struct {
		running
		placed bool
	}
	var present []visitor
	c, counts := newCluster(r.Trace, r.nodes, r.Policy), newTally(r.Trace)
	arrivalRate := r.podsAt(r.Load)
	for now := 0.0; ; {
		if err := ctx.Err(); err != nil {
			return Seed{}, err
		}
		rate := arrivalRate + float64(len(present))
		next := min(lifetimes, now+r.random.ExpFloat64()/rate)
		if next > warmUp {
			counts.hold(c.usage, next-max(now, warmUp))
		}
		now = next
		r.reach(now / lifetimes)
		if now == lifetimes {
			return Seed{Figures: counts.figures()}, nil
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
		present = append(present, visitor{p, placed})
		if now > warmUp {
			counts.add(p.shape, placed)
		}
	}
}
