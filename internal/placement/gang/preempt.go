package gang

import (
	"maps"
	"slices"
)

const (
	// fewVictims is the most in a domain of which every set is considered, and mostSteps bounds that work over all domains.
	fewVictims = 16
	mostSteps  = 20_000
)

// Preemption is a plan that holds once its victims have gone.
type Preemption struct {
	Plan
	// Victims are indexes. Those that are leaving are not among them, though the plan may count on them.
	Victims []int
	Cost    Cost
}

// eviction searches for victims.
type eviction struct {
	*planner
	Victims
	// onNode has the victims of each node, but for those that are leaving.
	onNode [][]int
	best   *Preemption
	steps  int
}

// Preempt returns the cheapest victims that it finds without which every member has a seat.
// None of them can be spared, and where a domain has few, no other set is cheaper.
func Preempt(problem Problem, victims Victims) (Preemption, bool) {
	for _, strict := range []bool{false, true} {
		e := newEviction(newPlanner(problem, victims.All, strict), victims)
		scopes := e.scopes()
		// If time runs out, the domains that lack least have been searched.
		slices.SortStableFunc(scopes, func(a, b *Domain) int { return e.lackOfAll(a) - e.lackOfAll(b) })
		for _, scope := range scopes {
			if e.givesUp() || e.best != nil && len(e.best.Victims) == 0 {
				break
			}
			e.search(scope)
		}
		if e.best == nil {
			break
		}
		e.evict(e.best.Victims...)
		if t, found := e.planner.best(); found && (strict || e.verify(t)) {
			e.best.Plan = e.planOf(t)
			return *e.best, true
		}
	}
	return Preemption{}, false
}

func newEviction(p *planner, victims Victims) *eviction {
	e := &eviction{planner: p, Victims: victims, onNode: make([][]int, len(p.Nodes))}
	for i, victim := range victims.All {
		if victim.Leaving {
			e.evict(i)
			continue
		}
		for _, held := range victim.Holdings {
			if !slices.Contains(e.onNode[held.Node], i) {
				e.onNode[held.Node] = append(e.onNode[held.Node], i)
			}
		}
	}
	return e
}

// nodesOf lists the nodes of some victims, each with those of them that it has.
func (e *eviction) nodesOf(victims []int) map[int][]int {
	nodes := map[int][]int{}
	for _, victim := range victims {
		for _, held := range e.All[victim].Holdings {
			if !slices.Contains(nodes[held.Node], victim) {
				nodes[held.Node] = append(nodes[held.Node], victim)
			}
		}
	}
	return nodes
}

func (e *eviction) evict(victims ...int) {
	for node, here := range e.nodesOf(victims) {
		e.set(node, e.siteWithout(node, slices.Concat(e.sites[node].without, here)))
	}
}

func (e *eviction) spare(victims ...int) {
	for node, here := range e.nodesOf(victims) {
		e.set(node, e.siteWithout(node, except(e.sites[node].without, here...)))
	}
}

func except(all []int, some ...int) []int {
	return slices.DeleteFunc(slices.Clone(all), func(i int) bool { return slices.Contains(some, i) })
}

func (e *eviction) holds(scope *Domain) bool {
	if e.lackOfAll(scope) > 0 {
		return false
	}
	if len(e.Shapes) == 1 {
		return true
	}
	_, fits := e.try(scope)
	return fits
}

func (e *eviction) consider(victims []int) {
	if cost := e.costOf(victims); e.best == nil || cost.compare(e.best.Cost) < 0 {
		e.best = &Preemption{Victims: slices.Sorted(slices.Values(victims)), Cost: cost}
	}
}

// search admits one more priority at a time, as a higher one costs more than any number of pods.
func (e *eviction) search(scope *Domain) {
	if e.holds(scope) {
		e.consider(nil)
		return
	}
	byPriority, seen := map[int32][]int{}, map[int]bool{}
	for _, node := range scope.Nodes {
		for _, victim := range e.onNode[node] {
			if !seen[victim] && slices.ContainsFunc(e.allowed, func(allowed []bool) bool { return allowed[node] }) {
				seen[victim], byPriority[e.All[victim].Priority] = true, append(byPriority[e.All[victim].Priority], victim)
			}
		}
	}
	var pool []int
	for _, priority := range slices.Sorted(maps.Keys(byPriority)) {
		if e.givesUp() || e.best != nil && e.best.Cost.Violations == 0 && e.best.Cost.Highest < priority {
			return
		}
		pool = append(pool, byPriority[priority]...)
		e.evict(pool...)
		enough := e.holds(scope)
		if enough && len(pool) <= fewVictims {
			slices.SortStableFunc(pool, e.dearestFirst)
			e.branch(scope, pool, nil)
		}
		if e.spare(pool...); enough && (len(pool) > fewVictims || e.steps >= mostSteps) {
			e.gather(scope, pool)
		}
	}
}

// branch decides on each of the open victims in turn. They and the chosen have been evicted.
func (e *eviction) branch(scope *Domain, open, chosen []int) {
	if e.steps++; e.steps >= mostSteps || e.best != nil && e.costOf(chosen).compare(e.best.Cost) >= 0 || !e.allow(chosen) {
		return
	}
	if len(open) == 0 {
		e.consider(chosen)
		return
	}
	e.spare(open[0])
	if e.holds(scope) {
		e.branch(scope, open[1:], chosen)
	}
	e.evict(open[0])
	e.branch(scope, open[1:], append(slices.Clip(chosen), open[0]))
}
