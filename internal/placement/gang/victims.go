package gang

import (
	"cmp"
	"math"
	"time"
)

// Victim is pods that can only go together: one pod, or a whole gang.
type Victim struct {
	Holdings []Holding
	// Pods counts them, or weighs them. Priority is the highest among them.
	Pods     int
	Priority int32
	// Budgets has an index of Victims.Budgets for each pod that a budget covers.
	Budgets []int
	// Leaving says that it is on its way out already, and so costs nothing.
	Leaving bool
	// Age is how long it has run. Only Hold looks at it.
	Age time.Duration
}

// Victims are those that may go.
type Victims struct {
	All []Victim
	// Budgets has the disruptions that each still allows.
	Budgets []int
	// Allowed, if set, may forbid a set of them. It must then forbid each larger set.
	Allowed func(victims []int) bool
}

// Cost ranks sets of victims as Kubernetes does, by its fields in their order.
type Cost struct {
	// Violations counts the evictions beyond what budgets allow.
	Violations int
	Highest    int32
	Pods       int
	Priorities int64
}

func (c Cost) compare(other Cost) int {
	return cmp.Or(cmp.Compare(c.Violations, other.Violations), cmp.Compare(c.Highest, other.Highest),
		cmp.Compare(c.Pods, other.Pods), cmp.Compare(c.Priorities, other.Priorities))
}

func (v Victims) costOf(victims []int) Cost {
	cost := Cost{Highest: math.MinInt32}
	var disrupted map[int]int
	for _, i := range victims {
		victim := &v.All[i]
		cost.Highest, cost.Pods = max(cost.Highest, victim.Priority), cost.Pods+victim.Pods
		cost.Priorities += int64(victim.Priority) * int64(victim.Pods)
		for _, budget := range victim.Budgets {
			if disrupted == nil {
				disrupted = map[int]int{}
			}
			if disrupted[budget]++; disrupted[budget] > v.Budgets[budget] {
				cost.Violations++
			}
		}
	}
	return cost
}

func (v Victims) allow(victims []int) bool { return v.Allowed == nil || v.Allowed(victims) }

// dearestFirst is the order in which to spare victims.
func (v Victims) dearestFirst(a, b int) int { return v.costOf([]int{b}).compare(v.costOf([]int{a})) }
