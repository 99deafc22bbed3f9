package replay

import (
	"slices"
	"strconv"
	"time"

	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

// Consolidation needs real times, which a trace does not give.
const (
	meanLifetime = time.Hour
	planPeriod   = time.Minute
	coldStart    = time.Minute
)

// consolidator does the controller's part under churn. Nodes and pods go by their indexes.
type consolidator struct {
	*cluster
	movesPerHour int
	// plans counts the periods so far, and moved has the period of each move of the last hour.
	plans int
	moved []int
	// snapshot is reused from plan to plan.
	snapshot []consolidate.Node
}

// nextPlanAt is the time of the next plan, in mean lifetimes.
func (c *consolidator) nextPlanAt() float64 {
	return float64(c.plans+1) * float64(planPeriod) / float64(meanLifetime)
}

// planAndMove makes a plan, carries it out at once, and returns the number of evictions.
func (c *consolidator) planAndMove(present []arrival) int {
	c.plans++
	c.moved = slices.DeleteFunc(c.moved, func(at int) bool { return c.plans-at >= int(time.Hour/planPeriod) })
	left := c.movesPerHour - len(c.moved)
	if left == 0 {
		return 0
	}
	plan := consolidate.Make(consolidate.Snapshot{Nodes: c.describeNodes(present), Mix: c.history.Mix(), MovesLeft: left, StepsOnly: true})

	evictions := 0
	for _, step := range plan.Steps {
		for _, move := range step.Moves {
			v := &present[indexOf(move.Pod)]
			c.release(v.running)
			// The scheduler learns from a replacement as from any other pod, and gives it the planned place.
			c.history.Observe(c.requests[v.shape], c.nodes)
			v.Placement, v.movedFrom = placement.Placement{Node: indexOf(move.To), Picks: move.Picks}, append(v.movedFrom, move.From)
			c.hold(v.running)
			c.moved = append(c.moved, c.plans)
			evictions++
		}
	}
	return evictions
}

// describeNodes makes every GPU pod movable. Any other pins its node.
func (c *consolidator) describeNodes(present []arrival) []consolidate.Node {
	if c.snapshot == nil {
		c.snapshot = make([]consolidate.Node, len(c.nodes))
	}
	for i, n := range c.nodes {
		c.snapshot[i] = consolidate.Node{Name: strconv.Itoa(i), State: n, Pods: c.snapshot[i].Pods[:0]}
	}
	for i, v := range present {
		switch n := &c.snapshot[v.Node]; {
		case !v.placed:
		case len(v.Picks) == 0:
			n.Pinned = true
		default:
			n.Pods = append(n.Pods, consolidate.Pod{
				ID: strconv.Itoa(i), Request: c.requests[v.shape], Picks: v.Picks,
				Movable: true, ColdStart: coldStart, MovedFrom: v.movedFrom,
			})
		}
	}
	return c.snapshot
}

// indexOf reads a name that describeNodes wrote.
func indexOf(name string) int {
	index, _ := strconv.Atoi(name)
	return index
}
