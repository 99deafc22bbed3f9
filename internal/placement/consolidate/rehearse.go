package consolidate

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// change is a state for one of the nodes that the scheduler sees.
type change struct {
	node  int
	state *placement.Node
	free  Scalars
}

// rehearse places a candidate's replacements on nodes that stay in use, and returns
// what that would change, in order. Evicted pods keep their room meanwhile, as
// they do while they shut down.
func (p *planner) rehearse(c candidate) (Step, []change, bool) {
	from := &p.Nodes[c.node]
	step := Step{Goal: EmptyNode, Fence: Fence{Node: from.Name, GPUs: c.gpus}, Gain: c.gain, Cost: c.cost}
	var changed, undo []change
	set := func(node int, state *placement.Node, demand Scalars) {
		undo = append(undo, change{node, p.seen[node], p.free[node]})
		p.seen[node], p.free[node] = state, p.free[node].plus(demand, -1)
		changed = append(changed, change{node, p.seen[node], p.free[node]})
	}
	restore := func() {
		for _, before := range slices.Backward(undo) {
			p.seen[before.node], p.free[before.node] = before.state, before.free
		}
	}
	defer restore()
	if c.gpus == nil {
		set(c.node, nil, nil)
	} else {
		set(c.node, from.State.Fenced(c.gpus), nil)
	}

	left := without(from.State, c.pods)
	if c.pending == nil && holdsAny(left) {
		return Step{}, nil, false
	}
	for _, pod := range c.pods {
		to, picks, fits := p.place(pod.Request, func(to int) bool { return p.mayGo(pod, to, step.Moves) })
		if !fits {
			if c.pending == nil {
				p.blocked = append(p.blocked, blocked{c.node, pod})
			}
			return Step{}, nil, false
		}
		set(to, p.seen[to].With(pod.Request, picks), pod.Scalars)
		if to == c.node {
			left = left.With(pod.Request, picks)
		}
		step.Moves = append(step.Moves, Move{Pod: pod.ID, From: from.Name, To: p.Nodes[to].Name, Picks: picks})
	}
	if c.pending != nil {
		step.Goal, step.Pending = OpenPlacement, c.pending.ID
		if c.gpus != nil && (!p.fits(left, c.pending.Request) || freed(p.free[c.node], c.pods).lacks(c.pending.Scalars) != "") {
			// A replacement on the node's other GPUs took the CPU, memory or a scalar back.
			c.gpus = nil
			restore()
			return p.rehearse(c)
		}
	}
	length := p.stepLength(c)
	step.LaterMoves = append(step.LaterMoves, step.Moves[length:]...)
	step.Moves = step.Moves[:length]
	return step, changed, true
}

// takesMoves says whether a node stays in use, as far as is known.
func (p *planner) takesMoves(node int) bool {
	return p.inUse[node] && p.roles[node] != source && !p.Nodes[node].Begun
}

func (p *planner) mayGo(pod *Pod, to int, earlier []Move) bool {
	return p.takesMoves(to) && p.accepts(pod, to, earlier)
}

// accepts judges all that placement does not. The caller's functions come last, as they may be slow.
func (p *planner) accepts(pod *Pod, to int, earlier []Move) bool {
	name := p.Nodes[to].Name
	return !slices.Contains(pod.MovedFrom, name) && p.free[to].lacks(pod.Scalars) == "" &&
		p.allows(pod.RunsOn, to) && (p.Admits == nil || p.Admits(pod.ID, name, earlier))
}

// freed is what is free once the pods have gone.
func freed(free Scalars, pods []*Pod) Scalars {
	for _, pod := range pods {
		free = free.plus(pod.Scalars, +1)
	}
	return free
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
	return pod.Movable && p.hasRoomFor(pod, p.hasRoom, func(node int) bool { return p.inUse[node] })
}

// hasRoomFor says whether each of a pod's needs by itself has room on some of the nodes, and remembers that.
func (p *planner) hasRoomFor(pod *Pod, hasRoom map[placement.Need]bool, among func(node int) bool) bool {
	for _, need := range pod.Request.Needs {
		room, known := hasRoom[need]
		if !known {
			alone := &placement.Request{Needs: []placement.Need{need}}
			for i := 0; i < len(p.Nodes) && !room; i++ {
				room = among(i) && !p.Nodes[i].Closed && p.fits(p.Nodes[i].State, alone)
			}
			hasRoom[need] = room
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
