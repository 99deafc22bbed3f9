package consolidate

import (
	"maps"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// roomTries is for how many nodes a plan tries to make room.
const roomTries = 3

// makeRoom is for a plan that has no step. It looks for a node that could be emptied after
// openings for its pods on other nodes, and takes the first of those openings.
func (p *planner) makeRoom(workLimit int) {
	if len(p.plan.Steps) > 0 {
		return
	}
	var candidates []candidate
	perGPU := pricePerGPU(p.Nodes)
	for _, b := range p.blocked {
		if len(p.Nodes[b.node].Pods) < min(p.MovesPerStep, p.MovesLeft) {
			candidates = append(candidates, p.emptying(b.node, perGPU))
		}
	}
	slices.SortFunc(candidates, better)
	tries := 0
	for _, c := range candidates {
		if tries == roomTries || p.done(workLimit) {
			return
		}
		if reason, _ := p.objection(c); reason != "" || p.roles[c.node] != untouched {
			continue
		}
		tries++
		trial := p.fork()
		step, all, found := trial.emptyWithOpenings(c, workLimit)
		p.work, p.plan.Partial = trial.work, trial.plan.Partial
		if reason, _ := p.objection(all); found && reason == "" {
			step.Goal, step.Pending, step.Frees, step.Gain, step.Cost = MakeRoom, "", p.Nodes[c.node].Name, all.gain, all.cost
			p.plan.Steps, p.roles[c.node] = append(p.plan.Steps, step), source
			return
		}
	}
}

// fork is a planner in which moves can be carried out, with no effect on this one.
func (p *planner) fork() *planner {
	t := *p
	t.Nodes, t.seen, t.free, t.roles = slices.Clone(p.Nodes), slices.Clone(p.seen), slices.Clone(p.free), slices.Clone(p.roles)
	t.hasRoom = maps.Clone(p.hasRoom)
	return &t
}

// emptyWithOpenings carries out a whole emptying of no more moves than a step may have.
// It returns the first opening, and the candidate with the pods of all openings added.
func (p *planner) emptyWithOpenings(c candidate, workLimit int) (first Step, all candidate, found bool) {
	from, all := &p.Nodes[c.node], c
	if holdsAny(without(from.State, c.pods)) {
		return Step{}, c, false
	}
	p.seen[c.node], p.roles[c.node], all.pods = nil, source, slices.Clone(c.pods)
	var moves []Move
	for _, pod := range c.pods {
		eligible := func(to int) bool { return p.mayGo(pod, to, moves) }
		to, picks, fits := p.place(pod.Request, eligible)
		if !fits {
			opening, step, opened := p.openFor(pod, eligible, min(p.MovesPerStep, p.MovesLeft)-len(all.pods), workLimit)
			if !opened {
				return Step{}, c, false
			}
			if first.Moves == nil {
				first = step
			}
			all.pods, all.cost, to = append(all.pods, opening.pods...), all.cost+opening.cost, opening.node
			if picks, fits = placement.PlaceOn(p.seen[to], pod.Request, p.Mix); !fits {
				return Step{}, c, false
			}
		}
		p.start(pod, to, picks)
		moves = append(moves, Move{Pod: pod.ID, From: from.Name, To: p.Nodes[to].Name, Picks: picks})
	}
	first.FreeingMoves = moves
	return first, all, first.Moves != nil
}

// openFor carries out the best opening for a pod's replacement.
func (p *planner) openFor(pod *Pod, eligible func(node int) bool, most, workLimit int) (candidate, Step, bool) {
	if most == 0 {
		return candidate{}, Step{}, false
	}
	for _, c := range p.openingsFor(pod.Request, (p.work+workLimit)/2).candidates {
		if p.done(workLimit) {
			break
		}
		if len(c.pods) > most || !eligible(c.node) {
			continue
		}
		c.pending = &Pending{ID: pod.ID, Request: pod.Request, Scalars: pod.Scalars}
		step, _, found := p.rehearse(c)
		if !found {
			continue
		}
		n := &p.Nodes[c.node]
		for i, move := range step.Moves {
			p.start(c.pods[i], slices.IndexFunc(p.Nodes, func(n Node) bool { return n.Name == move.To }), move.Picks)
		}
		n.State, p.free[c.node] = without(n.State, c.pods), freed(p.free[c.node], c.pods)
		p.seen[c.node] = n.State
		n.Pods = slices.DeleteFunc(slices.Clone(n.Pods), func(pod Pod) bool {
			return slices.ContainsFunc(step.Moves, func(m Move) bool { return m.Pod == pod.ID })
		})
		return c, step, true
	}
	return candidate{}, Step{}, false
}

// start puts a replacement on a node of a fork.
func (p *planner) start(pod *Pod, node int, picks []placement.Pick) {
	p.seen[node], p.free[node] = p.seen[node].With(pod.Request, picks), p.free[node].plus(pod.Scalars, -1)
	p.Nodes[node].State = p.seen[node]
}
