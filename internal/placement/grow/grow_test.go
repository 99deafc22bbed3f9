package grow

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// share asks for thousandths of a GPU.
type share int64

func (s share) Offer(*placement.Hardware) placement.Offer {
	return placement.Offer{Devices: 1, Amounts: []placement.Amounts{{int64(s)}}}
}

func poolOf(gpus int, price float64) Pool {
	board := placement.NewBoard(0, nil, []placement.Device{{Size: placement.Whole, Capacity: placement.Amounts{placement.Whole}}})
	empty := &placement.Node{}
	for range gpus {
		empty.GPUs = append(empty.GPUs, (&placement.Hardware{Board: board}).Empty())
	}
	return Pool{Empty: empty, Price: price, Room: MostNodes, Zones: 0b11}
}

func podsOf(count, gpus int, each share) Pods {
	return Pods{Count: count, Zones: []Zones{0b11, 0b11, 0b11}, Requests: []*placement.Request{{Needs: []placement.Need{{Selector: each, Count: gpus}}}}}
}

func solve(problem Problem) Plan {
	problem.Mix = new(placement.History).Mix()
	return Solve(problem)
}

func TestWhichNodesAreAdded(t *testing.T) {
	small, large, full := poolOf(1, 1.2), poolOf(8, 8), poolOf(1, 0.1)
	full.Room = 1
	inZone := func(zones Zones) Pods {
		pods := podsOf(1, 1, 100)
		pods.Zones = []Zones{zones}
		return pods
	}
	alone := podsOf(2, 1, 100)
	alone.Alone = true
	for name, test := range map[string]struct {
		Problem
		want []int
	}{
		"pieces share a GPU":        {Problem{Pools: []Pool{small, large}, Pods: []Pods{podsOf(14, 1, 140)}}, []int{2, 0}},
		"many want the large node":  {Problem{Pools: []Pool{small, large}, Pods: []Pods{podsOf(7, 1, 1000)}}, []int{0, 1}},
		"the rest want a small one": {Problem{Pools: []Pool{small, large}, Pods: []Pods{podsOf(9, 1, 1000)}}, []int{1, 1}},
		"a large pod takes others":  {Problem{Pools: []Pool{poolOf(1, 0.5), large}, Pods: []Pods{podsOf(4, 1, 1000), podsOf(1, 4, 1000)}}, []int{0, 1}},
		"a full pool spills over":   {Problem{Pools: []Pool{full, small}, Pods: []Pods{podsOf(3, 1, 1000)}}, []int{1, 2}},
		"nothing fits":              {Problem{Pools: []Pool{small}, Pods: []Pods{podsOf(1, 2, 1000)}}, []int{0}},
		"two zones":                 {Problem{Pools: []Pool{small}, Pods: []Pods{inZone(1), inZone(2), inZone(3)}}, []int{2}},
		"a node in any zone":        {Problem{Pools: []Pool{small}, Pods: []Pods{inZone(1)}, Coming: []Node{{Zones: 3, State: small.Empty}}}, []int{1}},
		"a node each":               {Problem{Pools: []Pool{large}, Pods: []Pods{alone, podsOf(1, 1, 100)}}, []int{3}},
		"kept apart":                {Problem{Pools: []Pool{large}, Pods: []Pods{podsOf(3, 1, 100)}, Apart: func(int, int) bool { return true }}, []int{3}},
	} {
		got := make([]int, len(test.Pools))
		for _, node := range solve(test.Problem).New {
			got[node.Pool]++
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: added %v, want %v", name, got, test.want)
		}
	}
}

func randomProblem(random *rand.Rand, sizes ...share) (problem Problem) {
	for _, gpus := range []int{1, 4, 8} {
		problem.Pools = append(problem.Pools, poolOf(gpus, float64(gpus)*(0.8+0.4*random.Float64())))
	}
	for range 1 + random.IntN(3) {
		problem.Pods = append(problem.Pods, podsOf(1+random.IntN(6), 1<<random.IntN(3), sizes[random.IntN(len(sizes))]))
	}
	return problem
}

func TestNoNodeIsAskedForTwice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for trial := range 300 {
		problem := randomProblem(random, 140, 300, 600, 1000)
		for i := range problem.Pods {
			problem.Pods[i].Zones[random.IntN(3)] = Zones(random.IntN(4))
		}
		for _, node := range solve(problem).New {
			problem.Coming = append(problem.Coming, Node{Pool: node.Pool, Zones: node.Zones, State: problem.Pools[node.Pool].Empty})
		}
		again := solve(problem)
		if len(again.New) > 0 || slices.ContainsFunc(again.Coming, func(n Node) bool { return len(n.Pods) == 0 }) {
			t.Fatalf("trial %d: the second plan adds %d nodes, or leaves one idle", trial, len(again.New))
		}
	}
}

// cheapest tries every number of nodes, for pods of 1, 2 and 4 whole GPUs.
func cheapest(problem Problem) float64 {
	var single, several int
	for _, pods := range problem.Pods {
		if gpus := pods.Requests[0].Needs[0].Count; gpus == 1 {
			single += pods.Count
		} else {
			several += gpus * pods.Count
		}
	}
	least := math.Inf(1)
	for eights := range 11 {
		for fours := range 20 {
			if room := 8*eights + 4*fours - several; room >= 0 {
				least = min(least, float64(eights)*problem.Pools[2].Price+float64(fours)*problem.Pools[1].Price+float64(max(0, single-room))*problem.Pools[0].Price)
			}
		}
	}
	return least
}

func TestPlansAreNearlyTheCheapest(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var planned, least, worst float64
	for range 500 {
		problem := randomProblem(random, 1000)
		plan := solve(problem)
		if slices.Max(plan.Left) > 0 {
			t.Fatalf("left %v", plan.Left)
		}
		planned, least, worst = planned+plan.Price, least+cheapest(problem), max(worst, plan.Price/cheapest(problem))
	}
	if t.Logf("%.4f times the least price, and at worst %.3f", planned/least, worst); planned > 1.01*least || worst > 1.15 {
		t.Error("want at most 1.01 and 1.15")
	}
}
