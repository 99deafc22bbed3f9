package gang

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// onEachFullNode is a lone pod on each node that has no GPU free.
func onEachFullNode(problem Problem) (running Victims) {
	for node, n := range problem.Nodes {
		if n.FreeGPU() == 0 {
			running.All = append(running.All, onNodes(0, node))
		}
	}
	return running
}

func TestWhichSeatsAreKept(t *testing.T) {
	old, leaving := onNodes(0, 3), onNodes(0, 0, 1)
	old.Age, leaving.Leaving = 24*time.Hour, true
	for name, test := range map[string]struct {
		cluster   string
		running   []Victim
		waited    time.Duration
		limit     func(Question) int
		want      [][]int
		obstacles int
	}{
		"where the fewest must end":     {cluster: "00 40", want: [][]int{{2, 3}}, obstacles: 1},
		"a gang ends as one":            {cluster: "00 00", running: []Victim{onNodes(0, 0), onNodes(0, 1), onNodes(0, 2, 3)}, want: [][]int{{2, 3}}, obstacles: 1},
		"two young before one old":      {cluster: "00 40", running: []Victim{onNodes(0, 0), onNodes(0, 1), old}, want: [][]int{{0, 1}}, obstacles: 2},
		"in one rack, though dearer":    {cluster: "4 00", want: [][]int{{1, 2}}, obstacles: 2},
		"anywhere after a long wait":    {cluster: "4 00", waited: narrowFor, want: [][]int{{0, 1}}, obstacles: 1},
		"wider if no rack will empty":   {cluster: "40 00", running: []Victim{onNodes(0, 2)}, want: [][]int{{0, 2}}, obstacles: 1},
		"those that are being left":     {cluster: "00 40", running: []Victim{leaving, onNodes(0, 3)}, want: [][]int{{0, 1}}},
		"not on a node that objects":    {cluster: "40 00", limit: func(q Question) int { return min(1, q.Node) }, want: [][]int{{2, 3}}, obstacles: 2},
		"none if it would never be all": {cluster: "00 00", running: []Victim{onNodes(0, 0)}},
	} {
		t.Run(name, func(t *testing.T) {
			problem := clusterOf(test.cluster)
			problem.Shapes, problem.Waited, problem.Limit = []Shape{members(2, 4)}, test.waited, test.limit
			running := Victims{All: test.running}
			if test.running == nil {
				running = onEachFullNode(problem)
			}
			got, found := Hold(problem, running)
			check(t, test.want != nil, found)
			check(t, test.want, nodesOf(got.Plan))
			check(t, test.obstacles, got.Cost.Pods)
		})
	}
}

func TestSeatsAreKeptWheneverAnEndingWouldDo(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 1000 {
		picture := randomPicture(random, 16)
		problem := clusterOf(picture)
		problem.Shapes, problem.Required = []Shape{members(1+random.IntN(8), 1+random.IntN(nodeGPUs)), members(1, 0)}, []string{"", "block", "rack"}[random.IntN(3)]
		problem.Waited = time.Duration(random.IntN(2)) * narrowFor
		running := randomVictims(random, problem)
		running.All = slices.DeleteFunc(running.All, func(Victim) bool { return random.IntN(5) == 0 })
		everybody := make([]int, len(running.All))
		for i := range everybody {
			everybody[i] = i
		}
		got, found := Hold(problem, running)
		if found != fitsWithout(problem, running, everybody) || found && (!fitsWithout(problem, running, got.Victims) || len(got.Seats[0]) != problem.Shapes[0].Count) {
			t.Fatalf("on %q with %+v: got %+v", picture, running, got)
		}
	}
}

func TestAHoldThatGetsNoNearerIsLiftedForLongerEachTime(t *testing.T) {
	var h Headway
	at := func(minutes int) time.Time { return time.Unix(int64(60*minutes), 0) }
	check(t, true, h.GoesOn(3, at(0)) && h.GoesOn(2, at(29)) && h.GoesOn(2, at(58)))
	check(t, false, h.GoesOn(2, at(59)))
	check(t, at(89), h.RestEnd)
	check(t, true, h.GoesOn(5, at(89)) && h.GoesOn(5, at(148)))
	check(t, false, h.GoesOn(5, at(149)))
	check(t, at(209), h.RestEnd)
}

func TestWhenAGangWaitsForTheLevelThatItPrefers(t *testing.T) {
	for name, test := range map[string]struct {
		cluster, preferred string
		change             func(*Problem, *Victims)
		want               bool
	}{
		"a rack may come free":          {cluster: "40 40", preferred: "rack", want: true},
		"it has got one":                {cluster: "44 40", preferred: "rack"},
		"a block is all that it asks":   {cluster: "40 40", preferred: "block"},
		"it prefers nothing":            {cluster: "40 40"},
		"no node has the label":         {cluster: "40 40", preferred: "unused"},
		"no rack is large enough":       {cluster: "4 4 0", preferred: "rack"},
		"what runs there will not end":  {cluster: "40 40", preferred: "rack", change: func(_ *Problem, v *Victims) { v.All = nil }},
		"it has waited long enough":     {cluster: "40 40", preferred: "rack", change: func(p *Problem, _ *Victims) { p.Waited = PreferFor }},
		"some of its members run":       {cluster: "400 40", preferred: "rack", change: func(p *Problem, _ *Victims) { p.Near = []int{1} }},
		"the other nodes would decline": {cluster: "40 40", preferred: "rack", change: func(p *Problem, _ *Victims) { p.Limit = func(q Question) int { return 1 - q.Node%2 } }},
	} {
		t.Run(name, func(t *testing.T) {
			problem := clusterOf(test.cluster)
			problem.Shapes = []Shape{members(2, 4)}
			running := onEachFullNode(problem)
			if test.change != nil {
				test.change(&problem, &running)
			}
			plan, _ := Place(problem)
			check(t, test.want, Declines(problem, plan, test.preferred, running))
		})
	}
}
