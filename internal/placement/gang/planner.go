package gang

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"math"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// planner keeps each domain's room up to date while victims and members come and go on trial.
type planner struct {
	Problem
	victims []Victim
	// strict asks Limit about every node, and not only about those of a finished plan.
	strict bool
	// order has the shapes that must be close, the largest first, and loose the others.
	order, loose []int
	// ceiling is the dearest device that a member of the largest shape may get.
	ceiling price

	sites []site
	kept  [][]Holding
	// allowed is by shape and node, and room by shape and domain.
	allowed [][]bool
	room    [][]int
	// free is each domain's free GPU before any member is placed, and members counts those that it has.
	free, members []int

	seed   maphash.Seed
	prices map[likeness][]price
	limits map[string]int
}

// site is a node on trial.
type site struct {
	state *placement.Node
	// without are victims, in order, and beside the shapes of the members that it has got.
	without, beside []int
}

// price ranks what one member gets: by the alternative, and then by the size of the devices.
type price struct {
	option int
	bulk   int64
}

var anyPrice = price{option: math.MaxInt}

func (a price) compare(b price) int {
	return cmp.Or(cmp.Compare(a.option, b.option), cmp.Compare(a.bulk, b.bulk))
}

// likeness is equal for nodes that serve a shape alike.
type likeness struct {
	shape  int
	opaque bool
	node   uint64
}

func newPlanner(problem Problem, victims []Victim, strict bool) *planner {
	domains := len(problem.Topology.domains)
	p := &planner{
		Problem: problem, victims: victims, strict: strict, ceiling: anyPrice,
		sites: make([]site, len(problem.Nodes)), kept: make([][]Holding, len(problem.Nodes)), free: make([]int, domains), members: make([]int, domains),
		seed: maphash.MakeSeed(), prices: map[likeness][]price{}, limits: map[string]int{},
	}
	for i, shape := range p.Shapes {
		allowed := make([]bool, len(p.Nodes))
		for node := range allowed {
			allowed[node] = shape.Allows == nil || shape.Allows(node)
		}
		p.allowed, p.room = append(p.allowed, allowed), append(p.room, make([]int, domains))
		if shape.Loose {
			p.loose = append(p.loose, i)
		} else {
			p.order = append(p.order, i)
		}
	}
	slices.SortStableFunc(p.order, func(a, b int) int { return p.Shapes[b].compare(p.Shapes[a]) })
	for _, kept := range p.Kept {
		p.kept[kept.Node] = append(p.kept[kept.Node], kept)
	}
	for _, node := range p.Near {
		p.addUp(p.members, node, 1)
	}
	for node := range p.Nodes {
		p.set(node, p.siteWithout(node, nil))
		p.addUp(p.free, node, p.sites[node].state.FreeGPU())
	}
	return p
}

// compare puts first the shape whose members ask for less, and then the one with fewer.
func (s Shape) compare(other Shape) int {
	a, b := s.Requests[0], other.Requests[0]
	return cmp.Or(cmp.Compare(a.Devices(), b.Devices()), cmp.Compare(s.Count, other.Count), cmp.Compare(a.MilliCPU, b.MilliCPU))
}

func (p *planner) givesUp() bool { return p.GiveUp != nil && p.GiveUp() }

// addUp adds to a node's domain, and to all around it.
func (p *planner) addUp(byDomain []int, node, amount int) {
	for d := p.Topology.hosts[node]; d != nil && amount != 0; d = d.parent {
		byDomain[d.id] += amount
	}
}

func (p *planner) set(node int, s site) {
	p.sites[node] = s
	for shape, room := range p.room {
		p.addUp(room, node, p.roomOn(shape, node, s)-room[p.Topology.hosts[node].id])
	}
}

// siteWithout is a node without some victims, and before any member has come.
func (p *planner) siteWithout(node int, victims []int) site {
	state := p.Nodes[node]
	for _, victim := range victims {
		for _, held := range p.victims[victim].Holdings {
			if held.Node == node {
				state = state.Without(&placement.Request{Resources: held.Resources}, held.Picks)
			}
		}
	}
	for _, kept := range p.kept[node] {
		state = state.With(&placement.Request{Resources: kept.Resources}, kept.Picks)
	}
	return site{state: state, without: slices.Sorted(slices.Values(victims))}
}

// roomOn counts no further than the shape has members.
func (p *planner) roomOn(shape, node int, s site) int {
	if !p.allowed[shape][node] {
		return 0
	}
	prices := p.pricesOn(shape, node, s.state)
	room := len(prices)
	if p.ceiling != anyPrice && shape == p.order[0] {
		if above := slices.IndexFunc(prices, func(each price) bool { return each.compare(p.ceiling) > 0 }); above >= 0 {
			room = above
		}
	}
	if p.strict && room > 0 {
		return p.limit(shape, node, s, room)
	}
	return room
}

func (p *planner) limit(shape, node int, s site, most int) int {
	if p.Limit == nil {
		return most
	}
	key := fmt.Sprint(shape, node, most, s.without, s.beside)
	limit, known := p.limits[key]
	if !known && (!p.strict || !p.givesUp()) {
		limit = min(most, p.Limit(Question{Shape: shape, Node: node, Most: most, State: s.state, Without: s.without, Beside: s.beside}))
		p.limits[key] = limit
	}
	return limit
}

func (p *planner) isOpaque(shape, node int) bool {
	return p.Shapes[shape].Opaque != nil && p.Shapes[shape].Opaque(node)
}

// pricesOn fills a node with members of one shape, and returns the price of each.
func (p *planner) pricesOn(shape, node int, state *placement.Node) []price {
	key := likeness{shape, p.isOpaque(shape, node), state.Likeness(p.seed, p.Shapes[shape].Requests)}
	prices, known := p.prices[key]
	if known || p.givesUp() {
		return prices
	}
	for len(prices) < p.Shapes[shape].Count {
		r, picks := p.seat(shape, node, state)
		if r == nil {
			break
		}
		each := price{option: slices.Index(p.Shapes[shape].Requests, r)}
		for _, pick := range picks {
			each.bulk += state.Bulk(pick)
		}
		if key.opaque {
			each = anyPrice
		}
		prices, state = append(prices, each), state.With(r, picks)
	}
	p.prices[key] = prices
	return prices
}

// seat returns the request that a node serves for one member, or nil.
func (p *planner) seat(shape, node int, state *placement.Node) (*placement.Request, []placement.Pick) {
	requests := p.Shapes[shape].Requests
	if p.isOpaque(shape, node) {
		requests = []*placement.Request{{Resources: requests[0].Resources}}
	}
	return placement.FirstOn(state, requests, p.Mix)
}

// lack counts the members of a shape for which a domain has no room, if they were the only ones.
func (p *planner) lack(shape int, d *Domain) int {
	if p.Shapes[shape].Loose {
		d = p.Topology.root()
	}
	return max(0, p.Shapes[shape].Count-p.room[shape][d.id])
}

func (p *planner) lackOfAll(d *Domain) (lack int) {
	for shape := range p.Shapes {
		lack += p.lack(shape, d)
	}
	return lack
}

// scopes are the widest domains that the gang may use.
func (p *planner) scopes() []*Domain {
	if p.Required == "" {
		return []*Domain{p.Topology.root()}
	}
	scopes := p.Topology.Domains(p.Required)
	if i := slices.IndexFunc(scopes, func(d *Domain) bool { return len(p.Near) > 0 && d.contains(p.Topology.hosts[p.Near[0]]) }); i >= 0 {
		return scopes[i : i+1]
	}
	return scopes
}
