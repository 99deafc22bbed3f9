package consolidate_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

const rack = "rack"

// waitingGang requires one rack. A node's is the first letter of its name.
func waitingGang(nodes []consolidate.Node, members int, r *placement.Request) consolidate.Gang {
	var names []string
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	g := consolidate.Gang{
		ID: "g", Needed: members, Shapes: []consolidate.Shape{{Request: r}}, Required: rack,
		Topology: gang.NewTopology([]string{rack}, names, func(node int, _ string) string { return names[node][:1] }),
	}
	for i := range members {
		g.Members = append(g.Members, consolidate.Member{ID: fmt.Sprint("g", i)})
	}
	return g
}

func TestOpeningADomain(t *testing.T) {
	const ax, ay, bx, by, c = 0, 1, 2, 3, 4
	const inA, inB = "open ax[] for g: ax0>c and 1 later", "open by[] for g: by0>c by1>c and 1 later"
	type waiting = consolidate.Gang
	stay := func(s *snapshot) { s.Nodes[bx].Pods[0].Movable = false }
	for name, test := range map[string]struct {
		change func(s *snapshot, g *waiting)
		want   string
	}{
		"the fewest moves":      {func(*snapshot, *waiting) {}, inA},
		"the quickest pods":     {func(s *snapshot, _ *waiting) { s.Nodes[ay].Pods[0].ColdStart = 3 * time.Minute }, inB},
		"an unmovable pod":      {func(s *snapshot, _ *waiting) { s.Nodes[ay].Pods[0].Movable = false }, inB},
		"a closed node":         {func(s *snapshot, _ *waiting) { s.Nodes[ay].Closed = true }, inB},
		"a budget":              {func(s *snapshot, _ *waiting) { s.Nodes[ay].Pods[0].Budgets = []string{"web"} }, inB},
		"a member that runs":    {func(_ *snapshot, g *waiting) { g.Near = []string{"bx"} }, inB},
		"a rack that was begun": {func(_ *snapshot, g *waiting) { g.Opened = []string{"bx"} }, "open bx[] for g: bx0>c and 2 later"},
		"a node that does not suit": {func(_ *snapshot, g *waiting) {
			g.Shapes[0].RunsOn = func(node string) bool { return node != "ay" }
		}, inB},
		"a pod that may not move for it": {func(_ *snapshot, g *waiting) { g.MayMove = func(pod string) bool { return pod[0] == 'b' } }, inB},
		"a pod with nowhere to go": {func(s *snapshot, _ *waiting) {
			s.Nodes[ay].Pods[0].RunsOn = func(string) bool { return false }
		}, inB},
		"a place only on the gang's nodes": {func(s *snapshot, _ *waiting) {
			stay(s)
			s.Nodes[ay].Pods[0].RunsOn = func(node string) bool { return node == "ax" }
		}, "g is stuck on ay0"},
		"a place only on a node that the gang can do without": {func(s *snapshot, g *waiting) {
			s.Nodes[c] = node("az", []share{300})
			s.Nodes[c].Pinned, s.Nodes[c].Pods[0].ColdStart, s.Nodes[by].Closed = true, 2*time.Minute, true
			toAY := func(node string) bool { return node == "ay" }
			s.Nodes[ax].Pods[0].RunsOn, s.Nodes[c].Pods[0].RunsOn, s.Nodes[ay].Pods[0].RunsOn = toAY, toAY, nil
			*g = waitingGang(s.Nodes, 2, asking(1000, 1, 0))
		}, "open ax[] for g: ax0>ay and 1 later"},
		"too many members": {func(s *snapshot, g *waiting) { *g = waitingGang(s.Nodes, 3, asking(1000, 1, 0)) }, "g is stuck on "},
		"enough of the members": {func(s *snapshot, g *waiting) {
			*g = waitingGang(s.Nodes, 3, asking(1000, 1, 0))
			g.Needed = 2
		}, inA},
		"a scalar that only one rack has": {func(s *snapshot, g *waiting) {
			one := consolidate.Scalars{disk: 1}
			g.Shapes[0].Scalars, s.Nodes[ax].Free, s.Nodes[bx].Free, s.Nodes[by].Pods[0].Scalars, s.Nodes[c].Free = one, one, one, one, one
		}, inB},
		"a budget on the last node": {func(s *snapshot, _ *waiting) {
			stay(s)
			s.Nodes[ay].Pods[0].Budgets = []string{"web"}
		}, "not " + inA + " DisruptionBudget web"},
		"a budget for one at a time": {func(s *snapshot, g *waiting) {
			g.Near, s.Budgets = []string{"bx"}, map[string]int{"web": 1}
			s.Nodes[by].Pods[0].Budgets, s.Nodes[by].Pods[1].Budgets = []string{"web"}, []string{"web"}
		}, "open by[] for g: by0>c and 2 later"},
		"a long step": {func(s *snapshot, g *waiting) { g.Near, s.MovesPerStep = []string{"bx"}, 1 }, "open by[] for g: by0>c and 2 later"},
		"slow only together": {func(s *snapshot, _ *waiting) {
			stay(s)
			s.Nodes[ax].Pods[0].ColdStart, s.Nodes[ay].Pods[0].ColdStart = time.Hour, time.Hour
		}, "not " + inA + " NotWorthColdStart"},
		"the move limit": {func(s *snapshot, _ *waiting) { s.MovesLeft = 1 }, "not " + inA + " MoveLimit"},
		"dearer pods within the limit": {func(s *snapshot, _ *waiting) {
			s.MovesLeft, s.Nodes[ay].Pods[0].ColdStart = 2, 3*time.Minute
		}, inA},
		"an empty node outside": {func(s *snapshot, _ *waiting) {
			s.Nodes[bx].Closed, s.Nodes[by].Closed, s.Nodes[c] = true, true, node("c", nil)
		}, inA},
		"no opening is due": {func(_ *snapshot, g *waiting) { g.NoOpening = true }, ""},
		"a pod ahead takes the room": {func(s *snapshot, g *waiting) {
			s.Nodes[bx].Closed, s.Nodes[by].Closed, g.Behind = true, true, 1
			s.Pending = []consolidate.Pending{{ID: "p", Request: asking(500, 1, 0), RunsOn: func(node string) bool { return node == "c" }}}
		}, "g is stuck on ax0"},
		"no other step's move lands on its nodes": {func(s *snapshot, _ *waiting) {
			s.Nodes[bx].Pinned, s.Nodes[bx].Pods[0].RunsOn = false, func(node string) bool { return node == "ay" }
		}, inA},
		"nor on the seats of a gang that fits": {func(s *snapshot, g *waiting) {
			*g = waitingGang(s.Nodes, 2, asking(700, 1, 0))
			g.Near = []string{"ax"}
			s.Nodes[bx].Pinned, s.Nodes[bx].Pods[0].RunsOn = false, func(node string) bool { return node == "ay" }
		}, ""},
	} {
		s := snapshot{MovesLeft: 10, Nodes: []consolidate.Node{
			node("ax", []share{300}), node("ay", []share{300}), node("bx", []share{100}), node("by", []share{150, 100}), node("c", []share{400}),
		}}
		for i := range s.Nodes {
			s.Nodes[i].Pinned = true
			for j := range s.Nodes[i].Pods {
				s.Nodes[i].Pods[j].RunsOn = func(node string) bool { return node == "c" }
			}
		}
		s.Gangs = []waiting{waitingGang(s.Nodes, 2, asking(1000, 1, 0))}
		test.change(&s, &s.Gangs[0])
		plan := consolidate.Make(s)
		got := describe(plan)
		for _, unopened := range plan.Unopened {
			got += unopened.Gang + " is stuck on " + unopened.Pod
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// gangFits counts the members that each rack takes.
func (c *still) gangFits() bool {
	g, room := &c.Gangs[0], map[string]int{}
	for _, n := range c.Nodes {
		domain, r := "", g.Shapes[0].Request
		if g.Required != "" {
			domain = n.Name[:1]
		}
		for state, slots := n.State, n.Free[consolidate.PodSlots]; slots > 0 && !n.Closed; slots-- {
			picks, fits := placement.PlaceOn(state, r, c.Mix)
			if !fits {
				break
			}
			if state, room[domain] = state.With(r, picks), room[domain]+1; room[domain] == g.Needed {
				return true
			}
		}
	}
	return false
}

// takeForGang carries out a step, and tells the gang as the controller would.
func (c *still) takeForGang(step consolidate.Step) {
	g, from := &c.Gangs[0], c.node(step.Fence.Node)
	for _, move := range step.Moves {
		i := slices.IndexFunc(from.Pods, func(p consolidate.Pod) bool { return p.ID == move.Pod })
		pod := from.Pods[i]
		if !pod.Movable || c.node(move.To).Closed || pod.RunsOn != nil && !pod.RunsOn(move.To) || len(pod.Budgets) > 0 && c.Budgets["web"] == 0 {
			c.Fatalf("%+v is not allowed", move)
		}
		from.Pods, from.State = slices.Delete(from.Pods, i, i+1), from.State.Without(pod.Request, pod.Picks)
		for resource, amount := range pod.Scalars {
			from.Free[resource] += amount
		}
		pod.Picks, pod.Movable = move.Picks, false
		c.start(c.node(move.To), pod)
	}
	c.MovesLeft, g.Opened = c.MovesLeft-len(step.Moves), slices.Insert(g.Opened, 0, from.Name)
}

func TestNothingIsMovedForAGangInVain(t *testing.T) {
	byLength := map[int]int{}
	for seed := range uint64(2000) {
		c, random := randomCluster(t, seed), rand.New(rand.NewPCG(seed, 1))
		for i := range c.Nodes {
			// The first two nodes keep their names, by which some pods are barred from them.
			if i >= 2 {
				c.Nodes[i].Name = strings.Replace(c.Nodes[i].Name, "n", string(rune('l'+random.IntN(3))), 1)
			}
		}
		g := waitingGang(c.Nodes, 2+random.IntN(4), asking([]share{700, 1000}[random.IntN(2)], 1+random.IntN(2), random.Int64N(4)))
		if g.Shapes[0].Scalars = (consolidate.Scalars{consolidate.PodSlots: 1}); random.IntN(3) == 0 {
			g.Required = ""
		}
		c.Pending, c.Gangs = nil, []consolidate.Gang{g}
		var taken []consolidate.Step
		for {
			plan := consolidate.Make(c.snapshot)
			if len(plan.Steps) == 0 || plan.Steps[0].Pending != g.ID {
				break
			}
			step := plan.Steps[0]
			if diff := cmp.Diff(plan, consolidate.Make(c.snapshot)); diff != "" || c.gangFits() || len(step.Moves) > min(c.MovesPerStep, c.MovesLeft) {
				t.Fatalf("seed %d: %+v is needless, too long, or not repeated: %s", seed, step, diff)
			}
			for _, other := range plan.Steps {
				for _, move := range slices.Concat(other.Moves, other.LaterMoves) {
					if slices.ContainsFunc(step.Seats, func(seat consolidate.Seat) bool { return seat.Node == move.To }) {
						t.Fatalf("seed %d: %+v lands on one of %v", seed, move, step.Seats)
					}
				}
			}
			c.takeForGang(step)
			taken = append(taken, step)
		}
		if byLength[min(2, len(taken))]++; len(taken) > 0 && !c.gangFits() {
			t.Errorf("seed %d: the gang does not fit after %+v", seed, taken)
		}
	}
	if t.Log(byLength); byLength[1] < 50 || byLength[2] < 50 {
		t.Errorf("too few gangs got one step, or several, to tell: %v", byLength)
	}
}
