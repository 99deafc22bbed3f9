package gang

import (
	"cmp"
	"slices"
)

// trial is the members seated in one domain.
type trial struct {
	domain *Domain
	visits []visit
}

// visit is members of one shape coming to one node.
type visit struct {
	shape, node int
	before      site
	seats       []Holding
}

// try seats every member, and leaves the planner as it was. The largest shape goes first.
// If that leaves no room for another, as for one that few nodes allow, the other goes first.
func (p *planner) try(d *Domain) (trial, bool) {
	order := slices.Concat(p.order, p.loose)
	t, failed := p.tryInOrder(d, order)
	if failed > 0 {
		t, failed = p.tryInOrder(d, slices.Concat(order[failed:failed+1], order[:failed], order[failed+1:]))
	}
	return t, failed < 0
}

// tryInOrder returns the position of the shape that found no room, or -1.
func (p *planner) tryInOrder(d *Domain, order []int) (t trial, failed int) {
	t.domain = d
	defer func() {
		for _, v := range slices.Backward(t.visits) {
			p.set(v.node, v.before)
			p.addUp(p.members, v.node, -1)
		}
	}()
	for i, shape := range order {
		fill := p.fill
		if p.Shapes[shape].Loose {
			fill = p.fillLoosely
		}
		if p.lack(shape, d) > 0 || !fill(&t, shape, d, p.Shapes[shape].Count) {
			return t, i
		}
	}
	return t, -1
}

// fill seats members in a domain that has room for them.
func (p *planner) fill(t *trial, shape int, d *Domain, count int) bool {
	if d.Level == Host {
		return p.visit(t, shape, d.Nodes[0], count)
	}
	room := p.room[shape]
	children := slices.DeleteFunc(slices.Clone(d.children), func(child *Domain) bool { return room[child.id] == 0 })
	slices.SortStableFunc(children, func(a, b *Domain) int { return p.compareFit(shape, a, b) })
	// Those that have members already go first.
	var chosen, others []*Domain
	rest := count
	for _, child := range children {
		if p.members[child.id] > 0 && rest > 0 {
			chosen, rest = append(chosen, child), rest-room[child.id]
		} else {
			others = append(others, child)
		}
	}
	for _, child := range slices.Concat(chosen, fewest(others, room, rest)) {
		share := min(count, room[child.id])
		if count -= share; !p.fill(t, shape, child, share) {
			return false
		}
	}
	return count == 0
}

// fewest takes domains in the order of their room, and returns the fullest of the smallest sets with room for count.
// The roomiest are to be filled first: a domain that one gang has to itself comes free whole.
func fewest(domains []*Domain, room []int, count int) (set []*Domain) {
	for count > 0 && len(domains) > 0 {
		i := fullestOfFewest(domains, room, count)
		set, count = append(set, domains[i]), count-room[domains[i].id]
		domains = slices.Delete(domains, i, i+1)
	}
	slices.SortStableFunc(set, func(a, b *Domain) int { return cmp.Compare(room[b.id], room[a.id]) })
	return set
}

// fullestOfFewest takes domains in the order of their room. It returns the first
// that belongs to some smallest set of them with room for count.
func fullestOfFewest(domains []*Domain, room []int, count int) int {
	last := len(domains) - 1
	for last > 0 && count > room[domains[last].id] {
		count, last = count-room[domains[last].id], last-1
	}
	return max(0, slices.IndexFunc(domains[:last+1], func(d *Domain) bool { return room[d.id] >= count }))
}

// fillLoosely takes the nodes with the least free GPU, which others would miss least, and of those the nearest to the gang.
func (p *planner) fillLoosely(t *trial, shape int, _ *Domain, count int) bool {
	type choice struct{ node, free, depth int }
	var choices []choice
	for node, host := range p.Topology.hosts {
		if p.room[shape][host.id] > 0 {
			shared := host
			for shared.parent != nil && p.members[shared.id] == 0 {
				shared = shared.parent
			}
			choices = append(choices, choice{node, p.sites[node].state.FreeGPU(), shared.Depth})
		}
	}
	slices.SortStableFunc(choices, func(a, b choice) int { return cmp.Or(cmp.Compare(a.free, b.free), cmp.Compare(b.depth, a.depth)) })
	for _, c := range choices {
		share := min(count, p.room[shape][p.Topology.hosts[c.node].id])
		if !p.visit(t, shape, c.node, share) {
			return false
		}
		if count -= share; count == 0 {
			break
		}
	}
	return count == 0
}

func (p *planner) visit(t *trial, shape, node, count int) bool {
	v, after := visit{shape: shape, node: node, before: p.sites[node]}, p.sites[node]
	for range count {
		r, picks := p.seat(shape, node, after.state)
		if r == nil {
			return false
		}
		v.seats = append(v.seats, Holding{Node: node, Resources: r.Resources, Picks: picks})
		after.state, after.beside = after.state.With(r, picks), append(slices.Clip(after.beside), shape)
	}
	t.visits = append(t.visits, v)
	p.set(node, after)
	p.addUp(p.members, node, 1)
	return true
}
