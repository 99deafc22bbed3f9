package replay

import (
	"context"
	"time"
)

// Times are in hours, and a pod lives for one on average.
const (
	lifetimes = 20
	warmUp    = 5
	// MeasuredHours is the time that the figures of a churn cover.
	MeasuredHours = lifetimes - warmUp
)

// arrival is a pod that has arrived and not yet left.
type arrival struct {
	running
	placed bool
	// movedFrom names the nodes on which it was evicted.
	movedFrom                     []string
	unmovable                     bool
	startUp                       time.Duration
	createdAt, readyAt, movableAt float64
}

// arrive draws a pod and places it.
func (r *run) arrive(nodes *scaler, now float64) arrival {
	v := arrival{createdAt: now, startUp: untimedStartUp, unmovable: r.traits.Float64() < r.Unmovable}
	v.running, v.placed = nodes.admit(r.draw().shape, now)
	if r.Timing != nil {
		v.startUp = time.Duration((0.5 + r.traits.Float64()) * float64(r.Timing.StartUp.Duration))
		v.readyAt = max(now, nodes.power[v.Node].readyAt) + v.startUp.Hours()
		v.movableAt = v.readyAt
	}
	return v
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
	nodes := newScaler(c, r.Timing)
	controller := &consolidator{scaler: nodes, movesPerHour: r.MovesPerHour, timed: r.Timing != nil}
	now := 0.0
	advance := func(next float64) {
		if next > warmUp {
			counts.hold(c.usage, next-max(now, warmUp))
		}
		if r.Timing != nil {
			counts.nodeHours += nodes.pass(now, next)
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
			if evicted := controller.planAndMove(present); now > warmUp {
				counts.evict(evicted)
			}
		}
		advance(next)
		r.reportProgress(now / lifetimes)
		if now == lifetimes {
			return Seed{Figures: counts.churnFigures(r.Options)}, nil
		}
		if leaving := int(r.random.Float64() * rate); leaving < len(present) {
			if present[leaving].placed {
				c.release(present[leaving].running)
			}
			present[leaving] = present[len(present)-1]
			present = present[:len(present)-1]
			continue
		}
		v := r.arrive(nodes, now)
		present = append(present, v)
		if now > warmUp {
			counts.arrive(v, now)
		}
	}
}
