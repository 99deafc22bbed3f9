package replay

import (
	"slices"
	"strconv"
	"time"

	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

const (
	// planPeriod and cooldown are the controller's defaults.
	planPeriod = time.Minute
	cooldown   = time.Hour
	// shutdown is a pod's default grace period.
	shutdown = 30 * time.Second
	// untimedStartUp is what a move is taken to cost where it takes no time.
	untimedStartUp = time.Minute
)

// consolidator does the controller's part under churn. Nodes and pods go by
// their indexes, and each pod is a workload of its own.
type consolidator struct {
	*scaler
	movesPerHour int
	// timed is set if moves take time. Then one step runs at a time, and no pod moves while it starts or cools down.
	timed     bool
	busyUntil float64
	// begun is the node on which the last step left pods for later, if any.
	begun string
	// plans counts the periods so far, and moved has the period of each move of the last hour.
	plans int
	moved []int
	// snapshot is reused from plan to plan.
	snapshot []consolidate.Node
}

func (c *consolidator) nextPlanAt() float64 { return float64(c.plans+1) * planPeriod.Hours() }

// planAndMove makes a plan and acts on it. It returns the pods that it evicted.
func (c *consolidator) planAndMove(present []arrival) (evicted []*arrival) {
	now := c.nextPlanAt()
	c.plans++
	c.moved = slices.DeleteFunc(c.moved, func(at int) bool { return c.plans-at >= int(time.Hour/planPeriod) })
	left := c.movesPerHour - len(c.moved)
	if left == 0 || now < c.busyUntil {
		return nil
	}
	steps := consolidate.Make(consolidate.Snapshot{
		Nodes: c.describeNodes(present, now), Mix: c.history.Mix(), MovesLeft: left, MovesPerStep: min(consolidate.DefaultMovesPerStep, c.movesPerHour),
		Interval: planPeriod, StepsOnly: true,
	}).Steps
	if c.timed {
		steps = steps[:min(1, len(steps))]
	}
	c.begun = ""
	for _, step := range steps {
		for _, move := range step.Moves {
			v := &present[indexOf(move.Pod)]
			c.move(v, move, now)
			evicted = append(evicted, v)
		}
		if len(step.LaterMoves) > 0 && c.begun == "" {
			c.begun = step.Fence.Node
		}
	}
	return evicted
}

func (c *consolidator) move(v *arrival, move consolidate.Move, now float64) {
	if c.timed {
		from := &c.power[v.Node]
		from.fencedUntil, from.lastUsed = now+shutdown.Hours(), now+shutdown.Hours()
		v.readyAt, v.movableAt = now+v.startUp.Hours(), now+max(v.startUp, cooldown).Hours()
		c.busyUntil = max(c.busyUntil, v.readyAt, from.fencedUntil)
	}
	c.release(v.running)
	// The scheduler learns from a replacement as from any other pod, and gives it the planned place.
	c.observe(v.shape)
	v.Placement, v.movedFrom = placement.Placement{Node: indexOf(move.To), Picks: move.Picks}, append(v.movedFrom, move.From)
	c.hold(v.running)
	v.createdAt, c.moved = now, append(c.moved, c.plans)
}

// describeNodes lets a pod without a GPU pin its node.
func (c *consolidator) describeNodes(present []arrival, now float64) []consolidate.Node {
	if c.snapshot == nil {
		c.snapshot = make([]consolidate.Node, len(c.nodes))
	}
	for i, n := range c.nodes {
		name := strconv.Itoa(i)
		c.snapshot[i] = consolidate.Node{
			Name: name, State: n, Closed: !c.power[i].ready(now), Begun: name == c.begun,
			QuietFor: lifetimes * time.Hour, Pods: c.snapshot[i].Pods[:0],
		}
	}
	for i, v := range present {
		switch n := &c.snapshot[v.Node]; {
		case !v.placed:
		case len(v.Picks) == 0:
			n.Pinned = true
		default:
			n.QuietFor = min(n.QuietFor, time.Duration((now-v.createdAt)*float64(time.Hour)))
			n.Pods = append(n.Pods, consolidate.Pod{
				ID: strconv.Itoa(i), Request: c.requests[v.shape], Picks: v.Picks,
				Movable: !v.unmovable && v.movableAt <= now, ColdStart: v.startUp, MovedFrom: v.movedFrom,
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
