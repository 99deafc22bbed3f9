package consolidate_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

func TestWhyAPodIsStuck(t *testing.T) {
	type scalars = consolidate.Scalars
	type machine = consolidate.Node
	for name, c := range map[string]struct {
		change func(s *snapshot, a, b *machine)
		want   consolidate.Stuck
	}{
		"barred": {func(_ *snapshot, a, _ *machine) { a.Pods[1].RunsOn = func(node string) bool { return node != "b" } },
			consolidate.Stuck{Pod: "a1", Obstacle: consolidate.NoNodeSuits}},
		"closed": {func(_ *snapshot, _, b *machine) { b.Closed = true }, consolidate.Stuck{Pod: "a0", Obstacle: consolidate.NoNodeSuits}},
		"too few GPUs": {func(_ *snapshot, a, _ *machine) { a.Pods[1].Request = asking(200, 2, 1) },
			consolidate.Stuck{Pod: "a1", Obstacle: consolidate.NoCapableDevice}},
		"full": {func(_ *snapshot, _, b *machine) { *b = node("b", []share{750}) }, consolidate.Stuck{Pod: "a0", Obstacle: consolidate.NoGPURoom}},
		"CPU": {func(_ *snapshot, a, _ *machine) { a.Pods[1].Request = asking(200, 1, nodeCPU) },
			consolidate.Stuck{Pod: "a1", Obstacle: consolidate.NoCPUOrMemory}},
		"disk": {func(_ *snapshot, a, b *machine) { a.Pods[1].Scalars, b.Free = scalars{disk: 2}, scalars{disk: 1} },
			consolidate.Stuck{Pod: "a1", Obstacle: consolidate.NoOtherResource, Resource: disk}},
		"slots": {func(_ *snapshot, a, _ *machine) { a.Pods[1].Scalars = scalars{consolidate.PodSlots: 1} },
			consolidate.Stuck{Pod: "a1", Obstacle: consolidate.NoPodSlot}},
		"left": {func(_ *snapshot, a, _ *machine) { a.Pods[1].MovedFrom = []string{"b"} }, consolidate.Stuck{Pod: "a1", Obstacle: consolidate.RecentlyLeft}},
		"a pending pod": {func(s *snapshot, _, _ *machine) {
			s.Pending = []consolidate.Pending{{ID: "p", Request: asking(700, 1, 0), RunsOn: func(node string) bool { return node == "b" }}}
		}, consolidate.Stuck{Pod: "a0", Obstacle: consolidate.RoomPromised}},
		"room for either": {func(_ *snapshot, _, b *machine) { *b = node("b", []share{600}) }, consolidate.Stuck{Pod: "a1", Obstacle: consolidate.NotWithOthers}},
		"disk for either": {func(_ *snapshot, a, b *machine) {
			a.Pods[0].Scalars, a.Pods[1].Scalars, b.Free = scalars{disk: 2}, scalars{disk: 2}, scalars{disk: 3}
		}, consolidate.Stuck{Pod: "a1", Obstacle: consolidate.NotWithOthers}},
		"a rule between them": {func(s *snapshot, _, _ *machine) {
			s.Admits = func(_, _ string, earlier []consolidate.Move) bool { return len(earlier) == 0 }
		}, consolidate.Stuck{Pod: "a1", Obstacle: consolidate.NotWithOthers}},
	} {
		s := snapshot{Nodes: []machine{node("a", []share{300, 200}), node("b", []share{100}), node("c", nil)}, MovesLeft: 10}
		c.change(&s, &s.Nodes[0], &s.Nodes[1])
		s.Nodes[1].Pinned, c.want.Node = true, "a"
		if diff := cmp.Diff(consolidate.Plan{Stuck: []consolidate.Stuck{c.want}}, consolidate.Make(s)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
