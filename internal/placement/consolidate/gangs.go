package consolidate

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// Gang is pods that wait to start together.
type Gang struct {
	ID string
	// Members are in the order of their ranks. The first Needed of them are enough to start, and only they get an opening.
	Members []Member
	Needed  int
	Shapes  []Shape
	// Topology is of the snapshot's nodes. Required is the level of which one domain must have the gang, or empty.
	Topology *gang.Topology
	Required string
	// Near has the nodes of the members that run.
	Near []string
	// Opened has the nodes off which earlier plans have moved pods for it, the latest first. The opening goes on in their domain.
	Opened []string
	// MayMove, if set, says which pods may be moved for it, in place of their Movable.
	MayMove func(pod string) bool
	// Behind is how many of the snapshot's Pending are served before it.
	Behind int
	// NoOpening is set if it keeps the room that there is, but nothing is moved for it.
	NoOpening bool
}

// Member is a pod of a gang, with an index of its Shapes.
type Member struct {
	ID    string
	Shape int
}

// Shape is what some members of a gang ask for alike.
type Shape struct {
	Request *placement.Request
	Scalars Scalars
	// RunsOn says whether they may run on a node. Nil allows all.
	RunsOn func(node string) bool
	// Loose members need not be close to the others.
	Loose bool
}

// servePending takes pods and gangs in their order. Gangs have a bound on work of their own.
func (p *planner) servePending(workLimit int) {
	served, left := 0, maxWork
	for i := range p.Gangs {
		g := &p.Gangs[i]
		if behind := min(g.Behind, len(p.Pending)); behind > served {
			p.openPlacements(p.Pending[served:behind], workLimit)
			served = behind
		}
		// A gang that is hard to place must leave work for those after it.
		before := p.work
		p.serveGang(g, before+left/2)
		left, p.work = left-(p.work-before), before
	}
	p.openPlacements(p.Pending[served:], workLimit)
}

// serveGang sets seats aside for a gang that fits, so that no move takes them, and looks for moves for any other.
func (p *planner) serveGang(g *Gang, workLimit int) {
	for _, count := range slices.Compact([]int{len(g.Members), g.Needed}) {
		s := newSeating(g, count)
		if p.work += len(s.shapes) * len(p.Nodes) / 16; p.done(workLimit) {
			return
		}
		if plan, short := gang.Place(p.problemOf(s, nil, workLimit)); short == nil {
			p.setAside(s, plan)
			return
		}
	}
	if !g.NoOpening && !p.done(workLimit) {
		p.openDomain(newSeating(g, g.Needed), workLimit)
	}
}

// seating is the first members of a gang, by shape.
type seating struct {
	*Gang
	shapes  []*Shape
	members [][]string
	// spared are nodes that they must leave to the pods that move.
	spared map[int]bool
}

func newSeating(g *Gang, count int) seating {
	s := seating{Gang: g}
	for _, member := range g.Members[:count] {
		i := slices.Index(s.shapes, &g.Shapes[member.Shape])
		if i < 0 {
			i, s.shapes, s.members = len(s.shapes), append(s.shapes, &g.Shapes[member.Shape]), append(s.members, nil)
		}
		s.members[i] = append(s.members[i], member.ID)
	}
	return s
}

// problemOf has the nodes as the steps so far will leave them. The pods are the victims, if there are any.
func (p *planner) problemOf(s seating, pods []*Pod, workLimit int) gang.Problem {
	problem := gang.Problem{Topology: s.Topology, Required: s.Required, Near: p.indexesOf(s.Near), Mix: p.Mix, Nodes: slices.Clone(p.seen)}
	for node, state := range problem.Nodes {
		if state == nil {
			problem.Nodes[node] = &placement.Node{}
		}
	}
	effort := 0
	for i, shape := range s.shapes {
		// A node seldom takes more than eight members.
		effort = max(effort, shape.Request.Effort()*min(8, len(s.members[i])))
		problem.Shapes = append(problem.Shapes, gang.Shape{
			Count: len(s.members[i]), Requests: []*placement.Request{shape.Request}, Loose: shape.Loose,
			Allows: func(node int) bool {
				return p.seen[node] != nil && p.roles[node] != source && !s.spared[node] && p.allows(shape.RunsOn, node)
			},
		})
	}
	problem.GiveUp = func() bool {
		p.work += max(1, effort)
		return p.work > workLimit
	}
	problem.Limit = func(q gang.Question) int {
		free := p.free[q.Node]
		for _, victim := range q.Without {
			free = free.plus(pods[victim].Scalars, +1)
		}
		for _, shape := range q.Beside {
			free = free.plus(s.shapes[shape].Scalars, -1)
		}
		return free.serves(s.shapes[q.Shape].Scalars, q.Most)
	}
	return problem
}

func (p *planner) indexesOf(names []string) (nodes []int) {
	for _, name := range names {
		if node, known := p.indexes[name]; known {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// setAside takes the seats off the nodes that the scheduler sees.
func (p *planner) setAside(s seating, plan gang.Plan) {
	for i, seats := range plan.Seats {
		for _, seat := range seats {
			if node := seat.Node; p.seen[node] != nil {
				p.seen[node], p.roles[node] = p.seen[node].With(s.shapes[i].Request, seat.Picks), destination
				p.free[node] = p.free[node].plus(s.shapes[i].Scalars, -1)
			}
		}
	}
}
