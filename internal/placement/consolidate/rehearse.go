package consolidate

import (
	"cmp"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// change is a state for one of the nodes that the scheduler sees.
type change struct {
	node  int
	state *placement.Node
}

// rehearse places a candidate's replacements on nodes that stay in use, and returns
// what that would change, in order. Evicted pods keep their room meanwhile, as
// they do while they shut down.
func (p *planner) rehearse(c candidate) (Step, []change, bool) {
	from := &p.Nodes[c.node]
	step := Step{Goal: EmptyNode, Fence: Fence{Node: from.Name, GPUs: c.gpus}, Gain: c.gain, Cost: c.cost}
	var changed, undo []change
	set := func(node int, state *placement.Node) {
		changed, undo = append(changed, change{node, state}), append(undo, change{node, p.seen[node]})
		p.seen[node] = state
	}
	restore := func() {
		for _, before := range slices.Backward(undo) {
			p.seen[before.node] = before.state
		}
	}
	defer restore()
	if c.gpus == nil {
		set(c.node, nil)
	} else {
		set(c.node, from.State.Fenced(c.gpus))
	}

	left := without(from.State, c.pods)
	if c.pending == nil && holdsAny(left) {
		return Step{}, nil, false
	}
	slices.SortStableFunc(c.pods, func(a, b *Pod) int { return cmp.Compare(size(from.State, b.Picks), size(from.State, a.Picks)) })
	for _, pod := range c.pods {
		to, picks, fits := p.place(pod.Request, func(to int) bool {
			return p.inUse[to] && p.roles[to] != source && !slices.Contains(pod.MovedFrom, p.Nodes[to].Name) && p.allows(pod.RunsOn, to)
		})
		if !fits {
			return Step{}, nil, false
		}
		set(to, p.seen[to].With(pod.Request, picks))
		if to == c.node {
			left = left.With(pod.Request, picks)
		}
		step.Moves = append(step.Moves, Move{Pod: pod.ID, From: from.Name, To: p.Nodes[to].Name, Picks: picks})
	}
	if c.pending != nil {
		step.Goal, step.Pending = OpenPlacement, c.pending.ID
		if c.gpus != nil && !p.fits(left, c.pending.Request) {
			// A replacement on the node's other GPUs took the CPU or memory back.
			c.gpus = nil
			restore()
			return p.rehearse(c)
		}
	}
	return step, changed, true
}

// place is placement.Place among the eligible nodes.
func (p *planner) place(r *placement.Request, eligible func(node int) bool) (node int, picks []placement.Pick, fits bool) {
	rated := p.Mix.Rated()
	costs := placement.Costs(p.seen, r, p.Mix)
	// Comparing a cost that is known is some hundred times quicker than rating a node.
	p.work += r.Effort()*(1+p.Mix.Rated()-rated) + len(costs)/256
	lowest := placement.NoRoom
	for i, cost := range costs {
		if cost.Compare(lowest) < 0 && eligible(i) {
			node, lowest = i, cost
		}
	}
	if lowest == placement.NoRoom {
		return 0, nil, false
	}
	picks, fits = placement.PlaceOn(p.seen[node], r, p.Mix)
	return node, picks, fits
}

func (p *planner) allows(runsOn func(string) bool, node int) bool {
	return runsOn == nil || runsOn(p.Nodes[node].Name)
}

func (p *planner) fits(n *placement.Node, r *placement.Request) bool {
	p.work += r.Effort()
	return placement.Fits(n, r, p.Mix)
}

// mayMove rules out, cheaply, a pod whose devices no node in use has free.
func (p *planner) mayMove(pod *Pod) bool {
	if !pod.Movable {
		return false
	}
	for _, need := range pod.Request.Needs {
		room, known := p.hasRoom[need]
		if !known {
			alone := &placement.Request{Needs: []placement.Need{need}}
			for i := 0; i < len(p.Nodes) && !room; i++ {
				room = p.inUse[i] && !p.Nodes[i].Closed && p.fits(p.Nodes[i].State, alone)
			}
			p.hasRoom[need] = room
		}
		if !room {
			return false
		}
	}
	return true
}

func without(n *placement.Node, pods []*Pod) *placement.Node {
	for _, pod := range pods {
		n = n.Without(pod.Request, pod.Picks)
	}
	return n
}
