package consolidate_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

// share selects thousandths of a GPU.
type share int64

func (s share) Offer(*placement.Hardware) placement.Offer {
	return placement.Offer{Devices: 1, Amounts: []placement.Amounts{{int64(s)}}}
}

func asking(size share, count int, cpu int64) *placement.Request {
	return &placement.Request{Resources: placement.Resources{MilliCPU: cpu}, Needs: []placement.Need{{Selector: size, Count: count}}}
}

var board = placement.NewBoard(0, []int64{1}, []placement.Device{{Size: placement.Whole, Cost: []int64{1}, Capacity: placement.Amounts{placement.Whole}}})

const (
	nodeCPU                      = 10
	disk    consolidate.Resource = "ephemeral-storage"
)

// node has a list of shares for each GPU. Its pods take one CPU each, and are named a0, a1 and so on.
func node(name string, gpus ...[]share) consolidate.Node {
	cpu := placement.Resources{MilliCPU: nodeCPU}
	n := consolidate.Node{Name: name, State: &placement.Node{Total: cpu, Free: cpu}}
	for range gpus {
		n.State.GPUs = append(n.State.GPUs, (&placement.Hardware{Board: board}).Empty())
	}
	for gpu, shares := range gpus {
		for _, size := range shares {
			add(&n, consolidate.Pod{
				ID: fmt.Sprint(name, len(n.Pods)), Request: asking(size, 1, 1), Movable: true, ColdStart: time.Minute,
				Picks: []placement.Pick{{GPU: gpu, Amounts: placement.Amounts{int64(size)}}},
			})
		}
	}
	return n
}

func add(n *consolidate.Node, pod consolidate.Pod) {
	n.State, n.Pods = n.State.With(pod.Request, pod.Picks), append(n.Pods, pod)
}

func describe(plan consolidate.Plan) string {
	step := func(s consolidate.Step) string {
		text := fmt.Sprintf("empty %s:", s.Fence.Node)
		if s.Goal == consolidate.OpenPlacement {
			text = fmt.Sprintf("open %s%v for %s:", s.Fence.Node, s.Fence.GPUs, s.Pending)
		}
		if s.Goal == consolidate.MakeRoom {
			text = fmt.Sprintf("open %s%v to empty %s:", s.Fence.Node, s.Fence.GPUs, s.Frees)
		}
		for _, move := range s.Moves {
			text += fmt.Sprintf(" %s>%s", move.Pod, move.To)
		}
		if len(s.LaterMoves) > 0 {
			text += fmt.Sprintf(" and %d later", len(s.LaterMoves))
		}
		return text
	}
	var lines []string
	for _, s := range plan.Steps {
		lines = append(lines, step(s))
	}
	for _, s := range plan.PassedOver {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("not %s %s %s", step(s.Step), s.Reason, s.Budget)))
	}
	return strings.Join(lines, "; ")
}

type snapshot = consolidate.Snapshot

func TestEmptying(t *testing.T) {
	for name, c := range map[string]struct {
		change func(s *snapshot, a, b *consolidate.Node)
		want   string
	}{
		"the fewest moves":   {func(*snapshot, *consolidate.Node, *consolidate.Node) {}, "empty a: a0>b"},
		"the dearer node":    {func(_ *snapshot, a, b *consolidate.Node) { a.Price, b.Price = 1, 3 }, "empty b: b1>a b0>a"},
		"a pinned node":      {func(_ *snapshot, a, _ *consolidate.Node) { a.Pinned = true }, "empty b: b1>a b0>a"},
		"a closed node":      {func(_ *snapshot, _, b *consolidate.Node) { b.Closed = true }, "empty b: b1>a b0>a"},
		"an unmovable pod":   {func(_ *snapshot, a, _ *consolidate.Node) { a.Pods[0].Movable = false }, "empty b: b1>a b0>a"},
		"an unlisted holder": {func(_ *snapshot, a, b *consolidate.Node) { a.Pinned, b.Pods = true, b.Pods[:1] }, ""},
		"no way back":        {func(_ *snapshot, a, _ *consolidate.Node) { a.Pods[0].MovedFrom = []string{"b"} }, "empty b: b1>a b0>a"},
		"only an empty node": {func(_ *snapshot, a, b *consolidate.Node) {
			b.Pinned, a.Pods[0].RunsOn = true, func(node string) bool { return node != "b" }
		}, ""},
		"an empty node would suit better": {func(_ *snapshot, a, b *consolidate.Node) {
			b.Pinned, a.Pods[0].Request.Spread = true, true
		}, "empty a: a0>b"},
		"a budget": {func(s *snapshot, a, _ *consolidate.Node) {
			a.Pods[0].Budgets, s.Budgets = []string{"web"}, map[string]int{"web": 0}
		}, "empty b: b1>a b0>a; not empty a: a0>b DisruptionBudget web"},
		"a budget for one of two": {func(s *snapshot, a, b *consolidate.Node) {
			a.Pinned, s.Budgets = true, map[string]int{"web": 1}
			b.Pods[0].Budgets, b.Pods[1].Budgets = []string{"web"}, []string{"web"}
		}, "not empty b: b1>a b0>a DisruptionBudget web"},
		"the move limit": {func(s *snapshot, a, b *consolidate.Node) { a.Price, b.Price, s.MovesLeft = 1, 3, 1 },
			"empty a: a0>b; not empty b: b1>a b0>a MoveLimit"},
		"a long step": {func(s *snapshot, a, _ *consolidate.Node) { a.Pinned, s.MovesPerStep = true, 1 }, "empty b: b1>a and 1 later"},
		"a long step whose end has no room": {func(s *snapshot, a, b *consolidate.Node) {
			a.Pinned, s.MovesPerStep, b.Pods[0].MovedFrom = true, 1, []string{"a"}
		}, ""},
		"a long step whose end is too slow": {func(s *snapshot, a, b *consolidate.Node) {
			a.Pinned, s.MovesPerStep, b.Pods[0].ColdStart = true, 1, time.Hour
		}, "not empty b: b1>a and 1 later NotWorthColdStart"},
		"a long step whose end a budget holds": {func(s *snapshot, a, b *consolidate.Node) {
			a.Pinned, s.MovesPerStep, b.Pods[0].Budgets = true, 1, []string{"web"}
		}, "not empty b: b1>a and 1 later DisruptionBudget web"},
		"a budget for each step": {func(s *snapshot, a, b *consolidate.Node) {
			a.Pinned, s.MovesPerStep, s.Budgets = true, 1, map[string]int{"web": 1}
			b.Pods[0].Budgets, b.Pods[1].Budgets = []string{"web"}, []string{"web"}
		}, "empty b: b1>a and 1 later"},
		"a node that was begun":    {func(_ *snapshot, a, b *consolidate.Node) { a.Price, b.Price, b.Begun = 3, 1, true }, "empty b: b1>a b0>a"},
		"the last move goes to it": {func(s *snapshot, _, b *consolidate.Node) { b.Begun, s.MovesLeft = true, 1 }, "empty b: b1>a and 1 later"},
		"a tight fit while pods come": {func(s *snapshot, a, _ *consolidate.Node) {
			*a = node("a", []share{650})
			a.Pinned, s.Interval, a.QuietFor = true, time.Minute, 4*time.Minute
			s.Nodes[1].QuietFor = time.Hour
		}, "not empty b: b1>a b0>a NeededSoon"},
		"a tight fit once none does": {func(s *snapshot, a, b *consolidate.Node) {
			*a = node("a", []share{650})
			a.Pinned, s.Interval, a.QuietFor, b.QuietFor = true, time.Minute, 5*time.Minute, time.Hour
		}, "empty b: b1>a b0>a"},
		"a loose fit while pods come": {func(s *snapshot, a, _ *consolidate.Node) { a.Pinned, s.Interval = true, time.Minute }, "empty b: b1>a b0>a"},
		"a wait for the limit in which it would refill": {func(s *snapshot, a, b *consolidate.Node) {
			a.Pinned, s.Interval, s.MovesPerStep, s.MovesLeft, b.QuietFor = true, time.Minute, 1, 1, 59*time.Minute
		}, "not empty b: b1>a and 1 later MoveLimit"},
		"a wait for the limit on a quiet node": {func(s *snapshot, a, b *consolidate.Node) {
			a.Pinned, s.Interval, s.MovesPerStep, s.MovesLeft, b.QuietFor = true, time.Minute, 1, 1, time.Hour
		}, "empty b: b1>a and 1 later"},
		"a slow start": {func(_ *snapshot, a, b *consolidate.Node) { b.Pinned, a.Pods[0].ColdStart = true, time.Hour },
			"not empty a: a0>b NotWorthColdStart"},
		"a start just within the payback": {func(_ *snapshot, a, b *consolidate.Node) {
			b.Pinned, a.Pods[0].ColdStart = true, 59*time.Minute
		}, "empty a: a0>b"},
		"room that a pending pod gets": {func(s *snapshot, _, b *consolidate.Node) {
			b.Pinned, s.Nodes[2].Closed = true, true
			s.Pending = []consolidate.Pending{{ID: "p", Request: asking(500, 1, 0), RunsOn: func(node string) bool { return node == "b" }}}
		}, ""},
	} {
		s := snapshot{Nodes: []consolidate.Node{node("a", []share{300}), node("b", []share{100, 200}), node("c", nil)}, MovesLeft: 10}
		c.change(&s, &s.Nodes[0], &s.Nodes[1])
		if got := describe(consolidate.Make(s)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// onTerms selects a tenth of a GPU, beside sharers of the same term.
type onTerms int64

func (term onTerms) Offer(*placement.Hardware) placement.Offer {
	return placement.Offer{Devices: 1, Amounts: []placement.Amounts{placement.Amounts{100}.On(placement.Terms{Count: 1, Sum: int64(term)})}}
}

func TestASharerMovesOnlyToThoseThatAgreeWithIt(t *testing.T) {
	sharedOn := func(name string, term onTerms) consolidate.Node {
		n := node(name, nil)
		add(&n, consolidate.Pod{
			ID: name + "0", Request: &placement.Request{Needs: []placement.Need{{Selector: term, Count: 1}}}, Movable: true, ColdStart: time.Minute,
			Picks: []placement.Pick{{Amounts: term.Offer(nil).Amounts[0]}},
		})
		return n
	}
	for term, want := range map[onTerms]string{1: "empty a: a0>b", 2: ""} {
		s := snapshot{Nodes: []consolidate.Node{sharedOn("a", 1), sharedOn("b", term)}, MovesLeft: 10}
		s.Nodes[1].Pinned = true
		if got := describe(consolidate.Make(s)); got != want {
			t.Errorf("with the terms 1 and %d: got %q, want %q", term, got, want)
		}
	}
}

func TestOpening(t *testing.T) {
	for name, c := range map[string]struct {
		change func(s *snapshot, a *consolidate.Node)
		want   string
	}{
		"the fewest moves": {func(*snapshot, *consolidate.Node) {}, "open a[0] for p: a0>a"},
		"a budget": {func(_ *snapshot, a *consolidate.Node) { a.Pods[0].Budgets = []string{"web"} },
			"open a[1] for p: a2>a a1>a; not open a[0] for p: a0>a DisruptionBudget web"},
		"no more than is in the way": {func(s *snapshot, a *consolidate.Node) {
			a.Pods[0].Movable, s.Pending[0].Request = false, asking(750, 1, 0)
		}, "open a[1] for p: a2>a"},
		"CPU is short too": {func(s *snapshot, _ *consolidate.Node) { s.Pending[0].Request = asking(1000, 1, nodeCPU-2) }, "open a[] for p: a0>b"},
		"a long step": {func(s *snapshot, _ *consolidate.Node) { s.Pending[0].Request, s.MovesPerStep = asking(1000, 2, 0), 2 },
			"not open a[0 1] for p: a0>b a2>b a1>b TooManyMoves"},
		"a scalar that no move frees": {func(s *snapshot, _ *consolidate.Node) { s.Pending[0].Scalars = consolidate.Scalars{disk: 1} }, ""},
		"a scalar that the move frees": {func(s *snapshot, a *consolidate.Node) {
			one := consolidate.Scalars{disk: 1}
			s.Pending[0].Scalars, a.Pods[0].Scalars, s.Nodes[1].Free = one, one, one
		}, "open a[0] for p: a0>b"},
		"two GPUs":          {func(s *snapshot, _ *consolidate.Node) { s.Pending[0].Request = asking(1000, 2, 0) }, "open a[0 1] for p: a0>b a2>b a1>b"},
		"no opening is due": {func(s *snapshot, _ *consolidate.Node) { s.Pending[0].NoOpening = true }, ""},
		"another node":      {func(s *snapshot, _ *consolidate.Node) { s.Pending[0].RunsOn = func(string) bool { return false } }, ""},
	} {
		s := snapshot{
			Nodes:   []consolidate.Node{node("a", []share{300}, []share{100, 200}), node("b", []share{260})},
			Pending: []consolidate.Pending{{ID: "p", Request: asking(1000, 1, 0)}}, MovesLeft: 10,
		}
		s.Nodes[0].Pinned, s.Nodes[1].Pinned, s.Nodes[1].Pods[0].Movable = true, true, false
		c.change(&s, &s.Nodes[0])
		if got := describe(consolidate.Make(s)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestMakingRoom(t *testing.T) {
	for name, c := range map[string]struct {
		change func(s *snapshot, a, b *consolidate.Node)
		want   string
	}{
		"the fewest moves": {func(*snapshot, *consolidate.Node, *consolidate.Node) {}, "open b[0] to empty a: b0>b"},
		"an unmovable pod": {func(_ *snapshot, _, b *consolidate.Node) { b.Pods[0].Movable = false }, "open b[1] to empty a: b2>b b1>b"},
		"a barred node":    {func(_ *snapshot, a, _ *consolidate.Node) { a.Pods[0].MovedFrom = []string{"b"} }, ""},
		"the move limit":   {func(s *snapshot, _, _ *consolidate.Node) { s.MovesLeft = 1 }, ""},
		"slow only together": {func(_ *snapshot, a, b *consolidate.Node) {
			a.Pods[0].ColdStart, b.Pods[0].ColdStart, b.Pods[1].Movable = 30*time.Minute, 30*time.Minute, false
		}, ""},
		"a budget for one of both": {func(s *snapshot, a, b *consolidate.Node) {
			a.Pods[0].Budgets, b.Pods[0].Budgets, b.Pods[1].Movable, s.Budgets = []string{"web"}, []string{"web"}, false, map[string]int{"web": 1}
		}, ""},
		"another pod that stays stuck": {func(_ *snapshot, a, _ *consolidate.Node) { *a = node("a", []share{1000}, []share{500}) }, ""},
	} {
		s := snapshot{Nodes: []consolidate.Node{node("a", []share{1000}), node("b", []share{300}, []share{100, 200})}, MovesLeft: 10}
		s.Nodes[1].Pinned = true
		c.change(&s, &s.Nodes[0], &s.Nodes[1])
		if got := describe(consolidate.Make(s)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestGainAndCost(t *testing.T) {
	s := snapshot{Nodes: []consolidate.Node{node("a", []share{300}, nil), node("b", []share{100}, nil)}, MovesLeft: 1}
	s.Nodes[0].Price, s.Nodes[1].Price, s.Nodes[0].Pods[0].ColdStart = 6, 2, 30*time.Minute
	want := []consolidate.Step{{
		Goal: consolidate.EmptyNode, Fence: consolidate.Fence{Node: "a"}, Gain: 3, Cost: 0.5,
		Moves: []consolidate.Move{{Pod: "a0", From: "a", To: "b", Picks: []placement.Pick{{Amounts: placement.Amounts{300}}}}},
	}}
	if diff := cmp.Diff(want, consolidate.Make(s).Steps); diff != "" {
		t.Error(diff)
	}
}
