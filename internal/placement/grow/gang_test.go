package grow

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kerf-gpu/kerf/internal/placement"
)

func TestAGangIsWholeInOneDomainAndAskedForOnce(t *testing.T) {
	random, served := rand.New(rand.NewPCG(3, 3)), 0
	const trials = 200
	for trial := range trials {
		problem := randomProblem(random, 300, 1000)
		problem.Mix = new(placement.History).Mix()
		for i := range problem.Pools {
			problem.Pools[i].Room, problem.Pools[i].ZoneNames = random.IntN(4), []string{"a", "b"}
		}
		for range random.IntN(3) {
			pool := random.IntN(3)
			problem.Coming = append(problem.Coming, Node{Pool: pool, Zones: Zones(1 + random.IntN(3)), State: problem.Pools[pool].Empty})
		}
		gang := Gang{Domains: []Area{{1, 1, 1}, {2, 2, 2}}}
		plan, domain, found := SolveGang(problem, gang)
		if !found {
			continue
		}
		served++
		seats, added := make([]int, len(problem.Pods)), make([]int, len(problem.Pools))
		for _, node := range slices.Concat(plan.Coming, plan.New) {
			for _, shape := range node.Pods {
				if node.Zones == gang.Domains[domain][node.Pool] {
					seats[shape]++
				}
			}
		}
		if !slices.EqualFunc(seats, problem.Pods, func(count int, pods Pods) bool { return count == pods.Count }) {
			t.Fatalf("trial %d: the domain seats %v of %+v", trial, seats, problem.Pods)
		}
		for _, node := range plan.New {
			if added[node.Pool]++; added[node.Pool] > problem.Pools[node.Pool].Room {
				t.Fatalf("trial %d: pool %d is over its room", trial, node.Pool)
			}
			problem.Coming = append(problem.Coming, Node{Pool: node.Pool, Zones: node.Zones, State: problem.Pools[node.Pool].Empty})
		}
		if again, _, found := SolveGang(problem, gang); !found || len(again.New) > 0 {
			t.Fatalf("trial %d: the second plan adds %d nodes, or there is none", trial, len(again.New))
		}
	}
	if served < trials/4 || served == trials {
		t.Errorf("%d of %d gangs were served, which leaves one outcome untried", served, trials)
	}
}

func TestMostNodesSplitsNoGang(t *testing.T) {
	pool := poolOf(1, 1)
	pool.Room = 10 * MostNodes
	problem, gang := Problem{Pools: []Pool{pool}, Pods: []Pods{podsOf(MostNodes+1, 1, 1000)}, Mix: new(placement.History).Mix()}, Gang{Domains: []Area{{0b11}}}
	plan, _, _ := SolveGang(problem, gang)
	if len(plan.New) != MostNodes+1 {
		t.Fatalf("added %d nodes", len(plan.New))
	}
	problem.Commit(plan)
	problem.Pods = append(problem.Pods, podsOf(2, 1, 1000))
	if _, _, found := SolveGang(problem, gang); found || len(Solve(problem).New) > 0 {
		t.Error("later pods did not wait for the next plan")
	}
}
