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

const nodeCPU = 10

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
		for _, move := range s.Moves {
			text += fmt.Sprintf(" %s>%s", move.Pod, move.To)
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
		"a long step": {func(s *snapshot, a, _ *consolidate.Node) { a.Pinned, s.MovesPerStep = true, 1 }, "not empty b: b1>a b0>a TooManyMoves"},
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
		"CPU is short too":  {func(s *snapshot, _ *consolidate.Node) { s.Pending[0].Request = asking(1000, 1, nodeCPU-2) }, "open a[] for p: a0>b"},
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
