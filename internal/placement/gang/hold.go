package gang

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// HoldAfter is how long a gang waits before seats are kept for it.
	HoldAfter = 2 * time.Minute
	// narrowFor is how long they are kept in the narrowest domain that could hold it, whose pods may never end.
	narrowFor = 12 * time.Hour
)

// youngWeight is that of a victim that has just started.
const youngWeight = 16

// Hold chooses the seats to keep for a gang that waits. Its victims are not evicted: the gang waits for them to end.
// Nobody knows when they will, so it waits for few and young ones. Cost.Pods counts them, with a gang as one.
// It returns false if their ending would not be enough.
//
// The seats are in a domain as narrow as an empty cluster would offer. Scattered seats
// would keep every domain from coming free, and so make later gangs wait longer.
func Hold(problem Problem, running Victims) (Preemption, bool) {
	weighed := Victims{All: make([]Victim, len(running.All)), Allowed: running.Allowed}
	for i, each := range running.All {
		// What has run for long tends to go on for long.
		weight := youngWeight * math.Sqrt(1+max(0, each.Age.Hours()))
		weighed.All[i] = Victim{Holdings: each.Holdings, Pods: int(weight), Leaving: each.Leaving}
	}
	for _, strict := range []bool{false, true} {
		e := newEviction(newPlanner(problem, weighed.All, strict), weighed)
		t, found := e.drain()
		if !found {
			break
		}
		if strict || e.verify(t) {
			return Preemption{Plan: e.planOf(t), Victims: e.best.Victims, Cost: Cost{Pods: len(e.best.Victims)}}, true
		}
	}
	return Preemption{}, false
}

// drain searches the most promising domain only, if that will do, as a hold is planned again and again.
func (e *eviction) drain() (trial, bool) {
	for _, d := range e.drainable() {
		if e.gather(d, e.victimsIn(d)); e.best != nil {
			e.evict(e.best.Victims...)
			return e.try(d)
		}
		if e.givesUp() {
			break
		}
	}
	return trial{}, false
}

// victimsIn has a victim once for each of its nodes.
func (e *eviction) victimsIn(d *Domain) (victims []int) {
	for _, node := range d.Nodes {
		victims = append(victims, e.onNode[node]...)
	}
	return victims
}

// emptied is a planner for the cluster without any victim.
func (e *eviction) emptied() *planner {
	p := *e.planner
	p.sites, p.room = slices.Clone(p.sites), slices.Clone(p.room)
	for shape := range p.room {
		p.room[shape] = slices.Clone(p.room[shape])
	}
	for node, victims := range e.onNode {
		if len(victims) > 0 {
			p.set(node, p.siteWithout(node, slices.Concat(p.sites[node].without, victims)))
		}
	}
	return &p
}

// drainable lists the domains that would have room without any victim, the narrowest and then the cheapest first.
func (e *eviction) drainable() []*Domain {
	empty := e.emptied()
	domains := empty.candidates()
	if e.Waited >= narrowFor {
		domains = slices.DeleteFunc(empty.scopes(), func(d *Domain) bool { return empty.lackOfAll(d) > 0 })
	}
	if len(e.order) == 0 {
		return domains
	}
	costs, spans := make([]float64, len(e.Topology.domains)), make([]int, len(e.All))
	for _, victim := range e.victimsIn(e.Topology.root()) {
		spans[victim]++
	}
	for _, d := range domains {
		costs[d.id] = e.estimate(d, empty, spans)
	}
	slices.SortStableFunc(domains, func(a, b *Domain) int {
		return cmp.Or(cmp.Compare(b.Depth, a.Depth), cmp.Compare(costs[a.id], costs[b.id]))
	})
	return domains
}

// estimate is roughly what the victims weigh that make room for the largest shape in a domain. spans counts each one's nodes.
func (e *eviction) estimate(d *Domain, empty *planner, spans []int) (weight float64) {
	type offer struct {
		seats int
		each  float64
	}
	shape := e.order[0]
	lack, offers := e.lack(shape, d), make([]offer, 0, len(d.Nodes))
	if lack == 0 {
		return 0
	}
	for _, node := range d.Nodes {
		host := e.Topology.hosts[node].id
		if o := (offer{seats: empty.room[shape][host] - e.room[shape][host]}); o.seats > 0 {
			for _, victim := range e.onNode[node] {
				// A gang's nodes share its weight, as far as they are needed.
				o.each += float64(e.All[victim].Pods) / float64(min(spans[victim], lack)*min(o.seats, lack))
			}
			offers = append(offers, o)
		}
	}
	slices.SortFunc(offers, func(a, b offer) int { return cmp.Compare(a.each, b.each) })
	for _, o := range offers {
		seats := min(lack, o.seats)
		weight, lack = weight+float64(seats)*o.each, lack-seats
	}
	return weight
}
