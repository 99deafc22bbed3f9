package gang

import (
	"fmt"
	"slices"
)

// violationWeight makes one eviction beyond a budget dearer than any number within.
const violationWeight = 1 << 20

// opening is the fewest victims that make room for one more member on a node.
type opening struct {
	victims []int
	// gain is the room that they make in the whole domain, which is more if one is a gang.
	gain int
}

// gathering chooses among many victims in one domain.
type gathering struct {
	*eviction
	scope  *Domain
	pool   map[int]bool
	chosen []int
	// openings are by shape and node. gains remembers that of each set of victims that is on several nodes.
	openings map[[2]int]opening
	gains    map[string]int
}

// gather takes the opening that costs least for the room that it makes, until the gang fits. It then spares whom it can.
func (e *eviction) gather(scope *Domain, pool []int) {
	g := &gathering{eviction: e, scope: scope, pool: map[int]bool{}, openings: map[[2]int]opening{}, gains: map[string]int{}}
	for _, victim := range pool {
		g.pool[victim] = true
	}
	defer func() { e.spare(g.chosen...) }()
	for turn := 0; !e.holds(scope); turn++ {
		var victims []int
		// Shapes that lack nothing alone may lack room together, and then take turns.
		for i := range e.Shapes {
			if shape := (turn + i) % len(e.Shapes); victims == nil && (e.lack(shape, scope) > 0 || e.lackOfAll(scope) == 0) {
				victims = g.cheapestOpening(shape)
			}
		}
		if victims == nil || e.givesUp() {
			return
		}
		g.take(victims)
	}
	slices.SortStableFunc(g.chosen, e.dearestFirst)
	g.chosen = slices.DeleteFunc(g.chosen, func(victim int) bool {
		if e.spare(victim); e.holds(scope) {
			return true
		}
		e.evict(victim)
		return false
	})
	e.consider(g.chosen)
}

func (g *gathering) take(victims []int) {
	g.evict(victims...)
	g.chosen = append(g.chosen, victims...)
	for _, victim := range victims {
		delete(g.pool, victim)
	}
	for node := range g.nodesOf(victims) {
		for shape := range g.Shapes {
			delete(g.openings, [2]int{shape, node})
		}
	}
}

// cheapestOpening prefers, of equal ones, the nearest to the room that there is. It returns nil if there is none.
func (g *gathering) cheapestOpening(shape int) (best []int) {
	var lowest float64
	lack, bestRoom := max(1, g.lack(shape, g.scope)), 0
	for _, node := range g.scope.Nodes {
		o, known := g.openings[[2]int{shape, node}]
		if !known {
			o = g.openingOn(shape, node)
			g.openings[[2]int{shape, node}] = o
		}
		if o.gain <= 0 {
			continue
		}
		price, room := g.weightOf(o.victims)/float64(min(o.gain, lack)), g.room[shape][g.Topology.hosts[node].parent.id]
		if (best == nil || price < lowest || price == lowest && room > bestRoom) && (g.Allowed == nil || g.Allowed(slices.Concat(g.chosen, o.victims))) {
			best, lowest, bestRoom = o.victims, price, room
		}
	}
	return best
}

// weightOf is what some more victims add to the cost, as one number.
func (g *gathering) weightOf(victims []int) float64 {
	alone := g.costOf(victims)
	weight := float64(alone.Pods) + float64(alone.Priorities)/(1<<42)
	if slices.ContainsFunc(victims, func(victim int) bool { return len(g.All[victim].Budgets) > 0 }) {
		weight += violationWeight * float64(g.costOf(slices.Concat(g.chosen, victims)).Violations-g.costOf(g.chosen).Violations)
	}
	return weight
}

func (g *gathering) gainOn(shape, node int, victims []int) int {
	return g.roomOn(shape, node, g.siteWithout(node, slices.Concat(g.sites[node].without, victims))) - g.room[shape][g.Topology.hosts[node].id]
}

func (g *gathering) openingOn(shape, node int) opening {
	victims := slices.DeleteFunc(slices.Clone(g.onNode[node]), func(victim int) bool { return !g.pool[victim] })
	if len(victims) == 0 || g.gainOn(shape, node, victims) <= 0 {
		return opening{}
	}
	for _, victim := range slices.SortedStableFunc(slices.Values(victims), g.dearestFirst) {
		if fewer := except(victims, victim); len(fewer) > 0 && g.gainOn(shape, node, fewer) > 0 {
			victims = fewer
		}
	}
	key := fmt.Sprint(shape, victims)
	gain, known := g.gains[key]
	if !known {
		for other, here := range g.nodesOf(victims) {
			if g.scope.contains(g.Topology.hosts[other]) {
				gain += g.gainOn(shape, other, here)
			}
		}
		g.gains[key] = gain
	}
	return opening{victims, gain}
}
