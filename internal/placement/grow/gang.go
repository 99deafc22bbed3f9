package grow

import (
	"cmp"
	"math"
	"slices"
)

// Area has some zones of each pool.
type Area []Zones

// Gang says where the waiting pods of a problem can start together.
type Gang struct {
	// Domains are alternatives. All the gang's nodes are in one of them.
	Domains []Area
	OneNode bool
	// Placed has the zone of each member that has a node.
	Placed []string
}

// spread is how far apart a gang's new nodes may turn up.
type spread int

const (
	noNewNodes spread = iota
	onePoolAndZone
	oneZone
	onePool
	anywhere
)

// trial is a plan that holds a whole gang.
type trial struct {
	Plan
	spread spread
	// near counts the gang's other pods in the zone of the new nodes.
	near int
}

// SolveGang gives all waiting pods a node, and says in which domain, or else finds no plan. It adds
// nodes only if the problem has added fewer than MostNodes, but then as many as the gang lacks.
// Given its new nodes as coming, in that order, it adds no more.
func SolveGang(problem Problem, gang Gang) (_ Plan, domain int, found bool) {
	p := newPlanner(problem, math.MaxInt)
	if p.oneNode = gang.OneNode; problem.Added >= MostNodes {
		p.most = 0
	}
	var best trial
	for i, in := range gang.Domains {
		// Of like plans, the one whose last node comes first starts first.
		if t, whole := p.tryDomain(in, gang.Placed); whole && (!found ||
			cmp.Or(cmp.Compare(t.spread, best.spread), compareAmounts(t.Price, best.Price), cmp.Compare(p.lastUsed(t.Plan), p.lastUsed(best.Plan))) < 0) {
			best, domain, found = t, i, true
		}
	}
	return best.Plan, domain, found
}

// tryDomain counts on all that is coming there, and keeps the new nodes as close as it can.
func (p *planner) tryDomain(in Area, placed []string) (best trial, whole bool) {
	start := p.start(in)
	if start.isWhole() {
		return trial{Plan: start}, true
	}
	if best = (trial{Plan: p.within(in, start), spread: anywhere}); !best.isWhole() {
		return trial{}, false
	}
	try := func(area Area, how spread, near int) {
		if how > best.spread && near <= best.near || slices.Max(area) == 0 {
			return
		}
		if t := (trial{p.within(area, start), how, near}); t.isWhole() &&
			cmp.Or(cmp.Compare(best.near, t.near), cmp.Compare(t.spread, best.spread), compareAmounts(t.Price, best.Price)) < 0 {
			best = t
		}
	}
	near := p.podsByZone(start, placed)
	for _, name := range p.zoneNames() {
		zone := p.zoneNamed(name, in)
		for pool := range p.Pools {
			try(zone.only(pool), onePoolAndZone, near[name])
		}
		try(zone, oneZone, near[name])
	}
	for pool := range p.Pools {
		try(in.only(pool), onePool, 0)
	}
	return best, true
}

func (p Plan) isWhole() bool {
	return !slices.ContainsFunc(p.Left, func(left int) bool { return left > 0 })
}

// within completes a plan with nodes of an area.
func (p *planner) within(area Area, start Plan) Plan {
	narrow := *p
	narrow.Pools = slices.Clone(p.Pools)
	for i := range narrow.Pools {
		narrow.Pools[i].Zones &= area[i]
	}
	return narrow.cheapest(start)
}

func (a Area) only(pool int) Area {
	one := make(Area, len(a))
	one[pool] = a[pool]
	return one
}

func (p *planner) zoneNames() (names []string) {
	for _, pool := range p.Pools {
		names = append(names, pool.ZoneNames...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *planner) zoneNamed(name string, in Area) Area {
	zone := make(Area, len(in))
	for i, pool := range p.Pools {
		zone[i] = pool.ZoneNamed(name) & in[i]
	}
	return zone
}

// ZoneNamed takes a pool of which no zone is known to be in one, without a name.
func (p Pool) ZoneNamed(name string) Zones {
	if i := slices.Index(p.ZoneNames, name); i >= 0 && (name != "" || len(p.ZoneNames) == 1) {
		return 1 << i
	}
	return 0
}

// podsByZone counts the members whose zones are known already.
func (p *planner) podsByZone(start Plan, placed []string) map[string]int {
	counts := map[string]int{}
	for _, name := range placed {
		counts[name]++
	}
	for i, node := range start.Coming {
		for zone, name := range p.Pools[node.Pool].ZoneNames {
			if node.Zones == 1<<zone {
				counts[name] += len(node.Pods) - len(p.Coming[i].Pods)
			}
		}
	}
	return counts
}

func (p *planner) lastUsed(plan Plan) int {
	for i, node := range slices.Backward(plan.Coming) {
		if len(node.Pods) > len(p.Coming[i].Pods) {
			return i
		}
	}
	return -1
}
