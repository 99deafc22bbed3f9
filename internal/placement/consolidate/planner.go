package consolidate

import (
	"cmp"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

const (
	maxSteps      = 8
	maxPassedOver = 5
	// maxWork bounds a plan's time without a clock. Its unit is a look at one node for one device.
	maxWork = 300_000
)

// role is what a plan has made of a node so far.
type role int

const (
	untouched role = iota
	source
	destination
)

type planner struct {
	Snapshot
	plan Plan
	// seen are the nodes as the scheduler will see them once the steps so far are
	// under way. One that takes no pods is nil.
	seen []*placement.Node
	// free are their scalars by then.
	free  []Scalars
	roles []role
	inUse []bool
	// busy is set if pods keep coming, and meanSize is then that of those that run.
	busy     bool
	meanSize int
	// disrupted counts the steps' evictions by budget.
	disrupted map[string]int
	// hasRoom says whether any node in use could serve a need at the start, and hasRoomOnAny whether any at all could.
	hasRoom, hasRoomOnAny map[placement.Need]bool
	// indexes are the nodes', by name.
	indexes map[string]int
	// onGPUs remembers deviceObstacles.
	onGPUs  map[placement.Need][]Obstacle
	blocked []blocked
	// work is what has been spent of maxWork.
	work int
}

// candidate is a step whose replacements have not been placed yet.
type candidate struct {
	node       int
	pods       []*Pod
	gpus       []int
	gain, cost float64
	// pending is nil if the goal is to empty the node.
	pending *Pending
	begun   bool
}

// Make plans. Equal snapshots give equal plans.
func Make(s Snapshot) Plan {
	s.MovesPerStep = cmp.Or(s.MovesPerStep, DefaultMovesPerStep)
	if s.Mix == nil {
		s.Mix = new(placement.History).Mix()
	}
	p := &planner{
		Snapshot: s,
		seen:     make([]*placement.Node, len(s.Nodes)), roles: make([]role, len(s.Nodes)), inUse: make([]bool, len(s.Nodes)),
		disrupted: map[string]int{}, hasRoom: map[placement.Need]bool{}, hasRoomOnAny: map[placement.Need]bool{}, indexes: map[string]int{},
		free: make([]Scalars, len(s.Nodes)), onGPUs: map[placement.Need][]Obstacle{},
	}
	for i, n := range s.Nodes {
		p.inUse[i], p.free[i] = n.Pinned || len(n.Pods) > 0 || holdsAny(n.State), n.Free
		if p.indexes[n.Name] = i; !n.Closed {
			p.seen[i] = n.State
		}
	}
	if p.busy = p.podsKeepComing(); p.busy {
		p.meanSize = meanPodSize(s.Nodes)
	}
	// Requests that nothing helps must leave work for emptying nodes.
	p.servePending(maxWork / 2)
	p.emptyNodes(maxWork)
	p.makeRoom(maxWork)
	if !s.StepsOnly {
		p.explain(p.work + maxWork/2)
	}
	return p.plan
}

// done says whether to stop searching.
func (p *planner) done(workLimit int) bool {
	if p.work > workLimit {
		p.plan.Partial = true
		return true
	}
	return len(p.plan.Steps) == maxSteps
}

// take adds a candidate to the plan if its replacements have somewhere to go.
func (p *planner) take(c candidate) bool {
	step, changed, found := p.rehearse(c)
	if !found {
		return false
	}
	for _, change := range changed {
		p.seen[change.node], p.free[change.node], p.roles[change.node] = change.state, change.free, destination
	}
	p.roles[c.node] = source
	p.MovesLeft -= len(step.Moves)
	p.disrupt(c.pods[:len(step.Moves)])
	p.plan.Steps = append(p.plan.Steps, step)
	return true
}

func (p *planner) disrupt(pods []*Pod) {
	for _, pod := range pods {
		for _, budget := range pod.Budgets {
			p.disrupted[budget]++
		}
	}
}

// passOver reports a forbidden candidate if it would have worked.
func (p *planner) passOver(c candidate, reason Reason, budget string) bool {
	if p.StepsOnly || len(p.plan.PassedOver) == maxPassedOver {
		return false
	}
	step, _, found := p.rehearse(c)
	if found {
		p.plan.PassedOver = append(p.plan.PassedOver, PassedOver{Step: step, Reason: reason, Budget: budget})
	}
	return found
}

// objection is the reason against a candidate, or empty. Of several, it gives the one least likely to go away.
func (p *planner) objection(c candidate) (reason Reason, budget string) {
	if c.cost >= c.gain {
		return NotWorthColdStart, ""
	}
	if c.pending == nil && p.neededSoon(c.node, len(c.pods)) {
		return NeededSoon, ""
	}
	length := p.stepLength(c)
	if length > p.MovesPerStep {
		return TooManyMoves, ""
	}
	// Budgets recover between steps, but one that would stop a later step stops the first.
	evictions := map[string]int{}
	for i, pod := range c.pods {
		if i >= length && (i-length)%p.MovesPerStep == 0 {
			clear(evictions)
		}
		for _, budget := range pod.Budgets {
			evictions[budget]++
			if p.disrupted[budget]+evictions[budget] > p.Budgets[budget] {
				return DisruptionBudget, budget
			}
		}
	}
	if length > p.MovesLeft || p.wouldRefill(c) {
		return MoveLimit, ""
	}
	return "", ""
}

func holdsAny(n *placement.Node) bool {
	return slices.ContainsFunc(n.GPUs, func(g placement.GPUState) bool { return g.Held() != 0 })
}
