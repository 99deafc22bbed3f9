package gang

import (
	"cmp"
	"slices"
)

// mostCeilings bounds how many sizes of device are tried by themselves.
const mostCeilings = 4

// Place gives every member a seat, or says why it cannot.
func Place(problem Problem) (Plan, *Shortfall) {
	for strict := false; ; strict = true {
		p := newPlanner(problem, nil, strict)
		t, found := p.best()
		if found && (strict || p.verify(t)) {
			return p.planOf(t), nil
		}
		// A shortfall is worded only from exact counts.
		if !found {
			if short := p.shortfall(); strict || p.confirm(short) {
				return Plan{}, short
			}
		}
	}
}

// best takes the narrowest domain, and of equally narrow ones that with the smallest devices.
func (p *planner) best() (best trial, found bool) {
	if best, found = p.narrowest(); !found {
		return best, false
	}
	defer p.setCeiling(anyPrice)
	for _, ceiling := range p.ceilings() {
		p.setCeiling(ceiling)
		if t, found := p.narrowest(); found && t.domain.Depth >= best.domain.Depth {
			return t, true
		}
	}
	return best, true
}

// ceilings lists the lowest prices of the largest shape's members, but for the highest of all.
func (p *planner) ceilings() (ceilings []price) {
	if len(p.order) == 0 {
		return nil
	}
	for key, prices := range p.prices {
		for _, each := range prices {
			if key.shape == p.order[0] && !slices.Contains(ceilings, each) {
				ceilings = append(ceilings, each)
			}
		}
	}
	slices.SortFunc(ceilings, price.compare)
	return ceilings[:max(0, min(mostCeilings, len(ceilings)-1))]
}

func (p *planner) setCeiling(ceiling price) {
	if p.ceiling != ceiling {
		p.ceiling = ceiling
		for node, s := range p.sites {
			p.set(node, s)
		}
	}
}

func (p *planner) narrowest() (trial, bool) {
	for i, d := range p.candidates() {
		if i > 0 && p.givesUp() {
			break
		}
		if t, fits := p.try(d); fits {
			return t, true
		}
	}
	return trial{}, false
}

// candidates are the domains that have room for each shape by itself, the best first.
func (p *planner) candidates() (candidates []*Domain) {
	for _, scope := range p.scopes() {
		near := len(p.Near) > 0 && scope.contains(p.Topology.hosts[p.Near[0]])
		for _, d := range p.Topology.domains[scope.id:scope.end] {
			if p.lackOfAll(d) == 0 && (!near || d.contains(p.Topology.hosts[p.Near[0]])) && (len(p.order) > 0 || d == scope) {
				candidates = append(candidates, d)
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b *Domain) int {
		if a.Depth != b.Depth || len(p.order) == 0 {
			return cmp.Compare(b.Depth, a.Depth)
		}
		return p.compareFit(p.order[0], a, b)
	})
	return candidates
}

// compareFit puts first the domain with less room, and of equal ones that whose surroundings have less free.
func (p *planner) compareFit(shape int, a, b *Domain) int {
	order := cmp.Compare(p.room[shape][a.id], p.room[shape][b.id])
	for ; order == 0 && a != b && a != nil && b != nil; a, b = a.parent, b.parent {
		order = cmp.Compare(p.free[a.id], p.free[b.id])
	}
	return order
}

// verify asks Limit about the nodes of a trial.
func (p *planner) verify(t trial) bool {
	return !slices.ContainsFunc(t.visits, func(v visit) bool { return p.limit(v.shape, v.node, v.before, len(v.seats)) < len(v.seats) })
}

func (p *planner) planOf(t trial) Plan {
	plan, nodes := Plan{Seats: make([][]Holding, len(p.Shapes))}, slices.Clone(p.Near)
	for _, v := range t.visits {
		if plan.Seats[v.shape] = append(plan.Seats[v.shape], v.seats...); !p.Shapes[v.shape].Loose {
			nodes = append(nodes, v.node)
		}
	}
	for _, seats := range plan.Seats {
		slices.SortStableFunc(seats, func(a, b Holding) int { return cmp.Compare(p.Topology.hosts[a.Node].id, p.Topology.hosts[b.Node].id) })
	}
	plan.Domain = p.Topology.Around(nodes...)
	return plan
}

func (p *planner) shortfall() *Shortfall {
	scopes := p.scopes()
	if len(scopes) == 0 {
		return &Shortfall{}
	}
	short := &Shortfall{Domain: slices.MinFunc(scopes, func(a, b *Domain) int { return cmp.Compare(p.lackOfAll(a), p.lackOfAll(b)) })}
	for shape := range p.Shapes {
		if p.lack(shape, short.Domain) > p.lack(short.Shape, short.Domain) {
			short.Shape = shape
		}
	}
	short.Room, short.Together = p.Shapes[short.Shape].Count-p.lack(short.Shape, short.Domain), p.lackOfAll(short.Domain) == 0
	return short
}

// confirm says whether Limit allows all the room that a shortfall counts on.
func (p *planner) confirm(short *Shortfall) bool {
	return short.Domain == nil || !slices.ContainsFunc(short.Domain.Nodes, func(node int) bool {
		room := p.room[short.Shape][p.Topology.hosts[node].id]
		return room > 0 && p.limit(short.Shape, node, p.sites[node], room) < room
	})
}
