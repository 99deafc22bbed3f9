// Package grow decides which nodes to add for pods that fit on none. Like package
// placement, by which it fills each node, it has no client and no clock.
//
// Pods go first to the nodes that are on their way, the dearest pods first. For the
// dearest that is left, a node of each pool is filled on trial, and the one that holds
// the most for its price is taken. The whole is tried again with each pool preferred,
// and the cheapest plan wins. A gang is solved by itself, and gets all its nodes or none (gang.go).
package grow

import (
	"cmp"
	"math"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

const (
	// MostNodes is how many one problem adds, save to complete a gang. The next goes on from there.
	MostNodes = 200
	// mostShapesToCompare bounds the work: above it, only the first plan is made.
	mostShapesToCompare = 32
)

// Zones is a set of one pool's zones, by their indexes.
type Zones uint64

// Pool is like nodes that can be added.
type Pool struct {
	Empty *placement.Node
	Price float64
	// Room is how many may be added, and Zones where.
	Room  int
	Zones Zones
	// ZoneNames has the name of each zone, by which pools share one. It is empty where it is not known.
	ZoneNames []string
}

// Pods are like pods that wait.
type Pods struct {
	Count    int
	Priority int32
	// Requests are alternatives, in the order in which the pods prefer them.
	Requests []*placement.Request
	// Zones says, for each pool, where the pods can run.
	Zones []Zones
	// Alone takes all GPUs of a node.
	Alone bool
	// Avoids says that one of Problem.Coming is no room for the pods. It may be nil.
	Avoids func(coming int) bool
}

// Node is one that is on its way, or is to be asked for.
type Node struct {
	Pool int
	// Zones are those in which it may turn up.
	Zones Zones
	State *placement.Node
	// Pods has an index of Problem.Pods for each pod that the plan puts there.
	Pods []int
}

// Problem is what waits, what is coming, and what could be added.
type Problem struct {
	Pools  []Pool
	Pods   []Pods
	Coming []Node
	// Apart says that pods of two shapes, or two of one, cannot share a node. It may be nil.
	Apart func(a, b int) bool
	Mix   *placement.Mix
	// Added counts the last of Coming, which are those that Commit has put there.
	Added int
}

// Commit takes a plan as made, so that further pods can be solved on what it leaves. Its own pods wait no more.
func (p *Problem) Commit(plan Plan) {
	p.Coming, p.Added = slices.Concat(plan.Coming, plan.New), p.Added+len(plan.New)
	for _, node := range plan.New {
		p.Pools[node.Pool].Room--
	}
	for shape := range p.Pods {
		p.Pods[shape].Count = 0
	}
}

// Plan gives each pod a node, as far as the pools allow.
type Plan struct {
	Coming, New []Node
	// Left counts those of each shape that have none.
	Left  []int
	Price float64
}

type planner struct {
	Problem
	// worth is the least that a pod of each shape costs, as a part of some node.
	worth []float64
	// bulk decides between shapes that take as much room: the larger has fewer places.
	bulk  []int64
	order []int
	// most is how many nodes may be added.
	most int
	// oneNode lets a node take all the pods or none.
	oneNode bool
}

// Solve returns the cheapest plan that it finds. Given its new nodes as coming, in that order, it adds no more.
func Solve(problem Problem) Plan {
	p := newPlanner(problem, MostNodes-problem.Added)
	return p.cheapest(p.start(nil))
}

func newPlanner(problem Problem, most int) *planner {
	p := &planner{Problem: problem, most: most, worth: make([]float64, len(problem.Pods)), bulk: make([]int64, len(problem.Pods))}
	for shape, pods := range p.Pods {
		if pods.Count > 0 {
			p.worth[shape], p.bulk[shape], p.order = p.worthOf(pods), p.bulkOf(pods), append(p.order, shape)
		}
	}
	slices.SortStableFunc(p.order, func(a, b int) int {
		return cmp.Or(cmp.Compare(p.Pods[b].Priority, p.Pods[a].Priority), compareAmounts(p.worth[b], p.worth[a]), cmp.Compare(p.bulk[b], p.bulk[a]))
	})
	return p
}

// start fills the coming nodes that are sure to be in the area, or all if that is nil.
func (p *planner) start(in Area) Plan {
	start := Plan{Coming: slices.Clone(p.Coming)}
	for _, pods := range p.Pods {
		start.Left = append(start.Left, pods.Count)
	}
	for i, node := range p.Coming {
		if in == nil || node.Zones&^in[node.Pool] == 0 {
			start.Coming[i] = p.fill(node, start.Left, i)
			take(start.Left, start.Coming[i].Pods[len(node.Pods):])
		}
	}
	return start
}

// cheapest completes a plan.
func (p *planner) cheapest(start Plan) Plan {
	best := p.add(start, -1)
	for pool := range p.Pools {
		if len(p.order) > mostShapesToCompare || len(best.New) == 0 {
			break
		}
		if plan := p.add(start, pool); p.compare(plan, best) < 0 {
			best = plan
		}
	}
	return best
}

// compare puts first the plan that serves more, then the cheaper, then the one with fewer nodes.
func (p *planner) compare(a, b Plan) int {
	for _, shape := range p.order {
		if a.Left[shape] != b.Left[shape] {
			return cmp.Compare(a.Left[shape], b.Left[shape])
		}
	}
	return cmp.Or(compareAmounts(a.Price, b.Price), cmp.Compare(len(a.New), len(b.New)))
}

// compareAmounts overlooks the errors of rounding.
func compareAmounts(a, b float64) int {
	if math.Abs(a-b) <= 1e-9*max(a, b) {
		return 0
	}
	return cmp.Compare(a, b)
}

func take(left, pods []int) {
	for _, shape := range pods {
		left[shape]--
	}
}

// add completes a plan. It takes a node of the preferred pool, if there is one, whenever it can fill that.
func (p *planner) add(plan Plan, preferred int) Plan {
	plan.Left = slices.Clone(plan.Left)
	added := make([]int, len(p.Pools))
	for _, shape := range p.order {
		for plan.Left[shape] > 0 && len(plan.New) < p.most {
			node, found := p.bestNode(shape, plan.Left, added, preferred)
			if !found {
				break
			}
			take(plan.Left, node.Pods)
			added[node.Pool]++
			plan.New, plan.Price = append(plan.New, node), plan.Price+p.Pools[node.Pool].Price
		}
	}
	return plan
}

// bestNode holds a pod of the shape, and as much more for its price as any.
func (p *planner) bestNode(shape int, left, added []int, preferred int) (best Node, found bool) {
	var bestWorth float64
	for i, pool := range p.Pools {
		if added[i] >= pool.Room || pool.Zones&p.Pods[shape].Zones[i] == 0 {
			continue
		}
		node := p.fill(Node{Pool: i, Zones: pool.Zones, State: pool.Empty}, left, notAsked)
		if !slices.Contains(node.Pods, shape) {
			continue
		}
		if i == preferred {
			return node, true
		}
		var worth float64
		for _, held := range node.Pods {
			worth += p.worth[held]
		}
		if !found || cmp.Or(compareAmounts(worth*p.Pools[best.Pool].Price, bestWorth*pool.Price), cmp.Compare(len(node.Pods), len(best.Pods))) > 0 {
			best, bestWorth, found = node, worth, true
		}
	}
	return best, found
}
