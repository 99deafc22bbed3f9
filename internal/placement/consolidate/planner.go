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
	seen  []*placement.Node
	roles []role
	inUse []bool
	// disrupted counts the steps' evictions by budget.
	disrupted map[string]int
	// hasRoom says whether any node in use could serve a need at the start.
	hasRoom map[placement.Need]bool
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
		disrupted: map[string]int{}, hasRoom: map[placement.Need]bool{},
	}
	for i, n := range s.Nodes {
		p.inUse[i] = n.Pinned || len(n.Pods) > 0 || holdsAny(n.State)
		if !n.Closed {
			p.seen[i] = n.State
		}
	}
	// Requests that nothing helps must leave work for emptying nodes.
	p.openPlacements(maxWork / 2)
	p.emptyNodes(maxWork)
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
		p.seen[change.node], p.roles[change.node] = change.state, destination
	}
	p.roles[c.node] = source
	p.MovesLeft -= len(c.pods)
	for _, pod := range c.pods {
		for _, budget := range pod.Budgets {
			p.disrupted[budget]++
		}
	}
	p.plan.Steps = append(p.plan.Steps, step)
	return true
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
	if len(c.pods) > p.MovesPerStep {
		return TooManyMoves, ""
	}
	evictions := map[string]int{}
	for _, pod := range c.pods {
		for _, budget := range pod.Budgets {
			evictions[budget]++
			if p.disrupted[budget]+evictions[budget] > p.Budgets[budget] {
				return DisruptionBudget, budget
			}
		}
	}
	if len(c.pods) > p.MovesLeft {
		return MoveLimit, ""
	}
	return "", ""
}

func holdsAny(n *placement.Node) bool {
	return slices.ContainsFunc(n.GPUs, func(g placement.GPUState) bool { return g.Held() != 0 })
}
