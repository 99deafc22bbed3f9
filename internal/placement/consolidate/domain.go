package consolidate

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// domainTries is how many sets of pods a plan tries for one gang.
const domainTries = 8

// clearing is all the moves for one gang, carried out in a fork.
type clearing struct {
	*planner
	// step has the moves of the first step and the later ones, and pods their pods in that order.
	step Step
	pods []*Pod
	// homeless are the pods that found no place.
	homeless []*Pod
}

// openDomain plans the first step for a gang, if all the steps after it would work too.
func (p *planner) openDomain(s seating, workLimit int) {
	c, homeless := p.findClearing(s, false, workLimit)
	if c == nil && homeless != "" {
		c, _ = p.findClearing(s, true, workLimit)
	}
	if c == nil {
		if !p.StepsOnly && !p.done(workLimit) {
			p.plan.Unopened = append(p.plan.Unopened, Unopened{Gang: s.ID, Pod: homeless})
		}
		return
	}
	reason, budget := p.objectionTo(c)
	if reason == "" {
		p.disrupt(c.pods[:len(c.step.Moves)])
		p.plan.Steps = append(p.plan.Steps, c.step)
	} else if !p.StepsOnly && len(p.plan.PassedOver) < maxPassedOver {
		p.plan.PassedOver = append(p.plan.PassedOver, PassedOver{Step: c.step, Reason: reason, Budget: budget})
	}
	// No other step gets the gang's nodes, or the places and moves that it needs, even while one that was begun must wait.
	if reason == "" || len(s.Opened) > 0 {
		p.seen, p.free, p.roles, p.MovesLeft = c.seen, c.free, c.roles, max(0, p.MovesLeft-len(c.pods))
	}
}

// findClearing returns one whose pods all have a place, if it finds any, and the first pod that it met without one.
// It goes on without such pods or, with spareNodes, without a node that would take them if the gang did not.
func (p *planner) findClearing(s seating, spareNodes bool, workLimit int) (found *clearing, homeless string) {
	staying := map[*Pod]bool{}
	s.spared = map[int]bool{}
	for range domainTries {
		c := p.cheapestClearing(s, staying, found != nil, workLimit)
		if c == nil {
			break
		}
		if len(c.homeless) == 0 {
			// Only the limit on moves may be met by dearer pods.
			switch reason, _ := p.objectionTo(c); {
			case reason == "" || found == nil && reason != MoveLimit:
				return c, homeless
			case found != nil:
				return found, homeless
			}
			found = c
			continue
		}
		homeless = cmp.Or(homeless, c.homeless[0].ID)
		if node, has := p.refugeFor(c.homeless[0], s, c); has && spareNodes {
			s.spared[node] = true
			continue
		}
		for _, pod := range c.homeless {
			staying[pod] = true
		}
	}
	return found, homeless
}

// refugeFor finds another of the gang's nodes that has room for a pod, and on which no move has been spent.
func (p *planner) refugeFor(pod *Pod, s seating, c *clearing) (int, bool) {
	node, _, fits := p.place(pod.Request, func(to int) bool {
		n := &p.Nodes[to]
		own := slices.ContainsFunc(n.Pods, func(other Pod) bool { return other.ID == pod.ID })
		return c.roles[to] == source && p.roles[to] != source && !own && !slices.Contains(s.Opened, n.Name) && p.accepts(pod, to, nil)
	})
	return node, fits
}

// objectionTo wants all moves within the hourly limit, as half a domain would stand idle meanwhile.
func (p *planner) objectionTo(c *clearing) (reason Reason, budget string) {
	if c.step.Cost >= c.step.Gain {
		return NotWorthColdStart, ""
	}
	for _, pod := range c.pods {
		if budget := p.spentBudget(pod); budget != "" {
			return DisruptionBudget, budget
		}
	}
	if len(c.pods) > p.MovesLeft {
		return MoveLimit, ""
	}
	return "", ""
}

// spentBudget names a budget that allows no eviction of a pod. One is enough, as budgets recover between steps.
func (p *planner) spentBudget(pod *Pod) string {
	for _, budget := range pod.Budgets {
		if p.disrupted[budget] >= p.Budgets[budget] {
			return budget
		}
	}
	return ""
}

// cheapestClearing returns nil if the gang would not fit even without all the pods that may move.
func (p *planner) cheapestClearing(s seating, staying map[*Pod]bool, withinLimit bool, workLimit int) *clearing {
	pods, victims := p.victimsFor(s, staying)
	if withinLimit {
		victims.Allowed = func(victims []int) bool { return len(victims) <= p.MovesLeft }
	}
	if p.work += len(s.shapes) * (len(p.Nodes) + len(pods)) / 16; p.done(workLimit) {
		return nil
	}
	problem := p.problemOf(s, pods, workLimit)
	problem.Near = append(problem.Near, p.indexesOf(s.Opened)...)
	found, fits := gang.Preempt(problem, victims)
	if p.done(workLimit) || !fits || len(found.Victims) == 0 {
		return nil
	}
	byNode := map[int][]*Pod{}
	for _, victim := range found.Victims {
		node := victims.All[victim].Holdings[0].Node
		byNode[node] = append(byNode[node], pods[victim])
	}
	c := &clearing{planner: p.fork(), step: Step{Goal: OpenPlacement, Pending: s.ID}}
	c.inUse = slices.Clone(p.inUse)
	sources := p.sourcesOf(s, byNode)
	c.seat(s, found.Plan, sources)
	for _, from := range sources {
		c.moveOff(from, workLimit)
	}
	if p.work = c.work; p.done(workLimit) {
		return nil
	}
	if len(c.homeless) == 0 {
		length := c.firstStepLength(len(sources[0].pods))
		c.step.Moves, c.step.LaterMoves = c.step.Moves[:length:length], c.step.Moves[length:]
		c.step.Fence.Node = p.Nodes[sources[0].node].Name
	}
	return c
}

// victimsFor weighs each pod by the GPU-seconds that its move costs, and one more so that fewer moves are cheaper.
func (p *planner) victimsFor(s seating, staying map[*Pod]bool) (pods []*Pod, victims gang.Victims) {
	const secondsPerHour = 3600
	// All budgets that allow nothing count as one.
	victims.Budgets = []int{0}
	for node := range p.Nodes {
		n := &p.Nodes[node]
		if n.Closed || p.roles[node] != untouched {
			continue
		}
		for i := range n.Pods {
			pod := &n.Pods[i]
			if staying[pod] || s.MayMove == nil && !pod.Movable || s.MayMove != nil && !s.MayMove(pod.ID) || !p.hasRoomAnywhere(pod) {
				continue
			}
			victim := gang.Victim{
				Holdings: []gang.Holding{{Node: node, Resources: pod.Request.Resources, Picks: pod.Picks}},
				Pods:     1 + int(moveCost(n.State, pod)*secondsPerHour),
			}
			if p.spentBudget(pod) != "" {
				victim.Budgets = []int{0}
			}
			pods, victims.All = append(pods, pod), append(victims.All, victim)
		}
	}
	return pods, victims
}

// hasRoomAnywhere is mayMove's test, with the empty nodes too.
func (p *planner) hasRoomAnywhere(pod *Pod) bool {
	return p.hasRoomFor(pod, p.hasRoomOnAny, func(int) bool { return true })
}

// sourcesOf finishes the node that was begun, and then puts first those with the largest pods, which have the fewest places.
func (p *planner) sourcesOf(s seating, byNode map[int][]*Pod) (sources []candidate) {
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		c := p.newCandidate(node, byNode[node])
		c.begun = slices.Contains(s.Opened, p.Nodes[node].Name)
		sources = append(sources, c)
	}
	largest := func(c candidate) int { return size(p.Nodes[c.node].State, c.pods[0].Picks) }
	slices.SortStableFunc(sources, func(a, b candidate) int {
		return cmp.Or(trueFirst(a.begun, b.begun), cmp.Compare(largest(b), largest(a)))
	})
	return sources
}

// seat closes the gang's nodes to moves. A loose member takes only its seat.
func (c *clearing) seat(s seating, plan gang.Plan, sources []candidate) {
	for _, from := range sources {
		c.seen[from.node], c.roles[from.node] = nil, source
	}
	for shape, seats := range plan.Seats {
		for i, seat := range seats {
			n := &c.Nodes[seat.Node]
			if c.step.Seats = append(c.step.Seats, Seat{Pod: s.members[shape][i], Node: n.Name}); len(seat.Picks) > 0 {
				c.step.Gain += atLeastOneGPU(n.State, seat.Picks) * paybackHours
			}
			if !s.shapes[shape].Loose {
				c.seen[seat.Node], c.roles[seat.Node] = nil, source
			}
		}
	}
	c.setAside(s, plan)
}

// moveOff places the replacements of one node's pods. An empty node will do if no other does:
// the gang needs its room in one domain, and has none of this node's.
func (c *clearing) moveOff(from candidate, workLimit int) {
	c.step.Cost += from.cost
	for _, pod := range from.pods {
		if c.work > workLimit {
			return
		}
		earlier := c.step.Moves
		to, picks, fits := c.place(pod.Request, func(to int) bool { return c.mayGo(pod, to, earlier) })
		if !fits {
			to, picks, fits = c.place(pod.Request, func(to int) bool { return !c.inUse[to] && c.accepts(pod, to, earlier) })
		}
		if !fits {
			c.homeless = append(c.homeless, pod)
			continue
		}
		c.land(pod, to, picks)
		c.pods, c.step.Moves = append(c.pods, pod), append(c.step.Moves, Move{Pod: pod.ID, From: c.Nodes[from.node].Name, To: c.Nodes[to].Name, Picks: picks})
	}
}

func (c *clearing) land(pod *Pod, node int, picks []placement.Pick) {
	c.start(pod, node, picks)
	c.roles[node], c.inUse[node] = destination, true
}

// firstStepLength ends a step before it would exceed a budget.
func (c *clearing) firstStepLength(onNode int) int {
	evictions, most := map[string]int{}, min(onNode, c.MovesPerStep)
	for i, pod := range c.pods[:most] {
		for _, budget := range pod.Budgets {
			if evictions[budget]++; i > 0 && c.disrupted[budget]+evictions[budget] > c.Budgets[budget] {
				return i
			}
		}
	}
	return most
}
