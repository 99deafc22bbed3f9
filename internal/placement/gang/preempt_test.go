package gang

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// onNodes is a victim with a pod on all GPUs of each node.
func onNodes(priority int32, nodes ...int) Victim {
	v := Victim{Priority: priority, Pods: len(nodes)}
	for _, node := range nodes {
		v.Holdings = append(v.Holdings, Holding{Node: node, Picks: picksOf(0, nodeGPUs)})
	}
	return v
}

func TestWhomAGangPreempts(t *testing.T) {
	leaving, guarded := onNodes(9, 0), func(v Victim) Victim { v.Budgets = []int{0}; return v }
	leaving.Leaving = true
	for name, test := range map[string]struct {
		cluster string
		victims Victims
		want    []int
		fails   bool
	}{
		"the rack that lacks least":          {cluster: "00 40", victims: Victims{All: []Victim{onNodes(0, 0), onNodes(0, 1), onNodes(0, 3)}}, want: []int{2}},
		"more pods of a lower priority":      {cluster: "00 40", victims: Victims{All: []Victim{onNodes(0, 0), onNodes(0, 1), onNodes(1, 3)}}, want: []int{0, 1}},
		"a gang counts whole":                {cluster: "00 40 00", victims: Victims{All: []Victim{onNodes(0, 0), onNodes(0, 1), onNodes(0, 3, 4, 5)}}, want: []int{0, 1}},
		"nobody if not all could start":      {cluster: "00 00", victims: Victims{All: []Victim{onNodes(0, 0), onNodes(0, 2)}}, fails: true},
		"nobody if enough are leaving":       {cluster: "04 40", victims: Victims{All: []Victim{leaving, onNodes(0, 3)}}},
		"no more than a budget allows":       {cluster: "000", victims: Victims{All: []Victim{guarded(onNodes(0, 0)), guarded(onNodes(0, 1)), onNodes(1, 2)}, Budgets: []int{1}}, want: []int{1, 2}},
		"no set that the caller has refused": {cluster: "00", victims: Victims{All: []Victim{onNodes(0, 0), onNodes(0, 1)}, Allowed: func(v []int) bool { return len(v) < 2 }}, fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			problem := clusterOf(test.cluster)
			problem.Shapes, problem.Required = []Shape{members(2, 4)}, "rack"
			got, found := Preempt(problem, test.victims)
			check(t, !test.fails, found)
			check(t, test.want, got.Victims)
		})
	}
}

func TestAVictimWithoutGPUsGoesIfOnlyTheLimitNeedsThat(t *testing.T) {
	problem := clusterOf("44")
	problem.Shapes = []Shape{members(2, 4)}
	problem.Limit = func(q Question) int { return len(q.Without) + q.Node }
	got, _ := Preempt(problem, Victims{All: []Victim{{Pods: 1, Holdings: []Holding{{Node: 1}}}, {Pods: 1, Holdings: []Holding{{Node: 0}}}}})
	check(t, []int{1}, got.Victims)
}

// randomVictims shares out what is held among lone pods and gangs.
func randomVictims(random *rand.Rand, problem Problem) (victims Victims) {
	victims.Budgets = []int{random.IntN(3)}
	for node, n := range problem.Nodes {
		for from, held := 0, nodeGPUs-n.FreeGPU()/placement.Whole; from < held; {
			to := from + 1 + random.IntN(held-from)
			if len(victims.All) == 0 || random.IntN(4) > 0 {
				victims.All = append(victims.All, Victim{Priority: random.Int32N(3), Budgets: make([]int, random.IntN(5)/4)})
			}
			v := &victims.All[len(victims.All)-1]
			v.Holdings, v.Pods, from = append(v.Holdings, Holding{Node: node, Picks: picksOf(from, to)}), v.Pods+1, to
		}
	}
	return victims
}

func fitsWithout(problem Problem, victims Victims, gone []int) bool {
	problem.Nodes = slices.Clone(problem.Nodes)
	for _, victim := range gone {
		for _, held := range victims.All[victim].Holdings {
			problem.Nodes[held.Node] = problem.Nodes[held.Node].Without(&placement.Request{}, held.Picks)
		}
	}
	shape := problem.Shapes[0]
	return slices.ContainsFunc(problem.Topology.Domains(problem.Required), func(d *Domain) bool { return roomIn(problem, d, shape.Requests[0].Devices()) >= shape.Count })
}

func TestNoSetOfFewVictimsIsCheaper(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		picture := randomPicture(random, 7)
		problem := clusterOf(picture)
		problem.Shapes, problem.Required = []Shape{members(1+random.IntN(4), 1+random.IntN(nodeGPUs))}, []string{"", "rack"}[random.IntN(2)]
		victims := randomVictims(random, problem)
		var want *Cost
		for subset := range 1 << len(victims.All) {
			gone := slices.Collect(placement.DeviceSet(subset).All())
			if cost := victims.costOf(gone); (want == nil || cost.compare(*want) < 0) && fitsWithout(problem, victims, gone) {
				want = &cost
			}
		}
		if got, found := Preempt(problem, victims); found != (want != nil) || found && (got.Cost != *want || !fitsWithout(problem, victims, got.Victims)) {
			t.Fatalf("on %q with %+v: got %+v, want the cost %+v", picture, victims, got, want)
		}
	}
}

func TestOfManyVictimsNoneCanBeSpared(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 60 {
		problem := clusterOf(strings.Repeat("01230 ", 6))
		problem.Shapes = []Shape{members(1+random.IntN(32), 2+random.IntN(3)), members(1, 0)}
		victims := randomVictims(random, problem)
		got, found := Preempt(problem, victims)
		everybody := make([]int, len(victims.All))
		for i := range everybody {
			everybody[i] = i
		}
		check(t, fitsWithout(problem, victims, everybody), found)
		check(t, found, fitsWithout(problem, victims, got.Victims))
		for _, victim := range got.Victims {
			if fitsWithout(problem, victims, except(got.Victims, victim)) {
				t.Fatalf("victim %d of %v could stay", victim, got.Victims)
			}
		}
	}
}
