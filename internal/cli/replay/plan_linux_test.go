package replay

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

const (
	planNodes, planPods, planPending = 1000, 10_000, 200
	planTime, planMiB                = 2 * time.Second, 500
)

// BenchmarkPlan fails if a plan for a large cluster passes its time or memory.
// The memory is the peak of the whole process.
func BenchmarkPlan(b *testing.B) {
	eachPod := func(s *consolidate.Snapshot, change func(*consolidate.Node, *consolidate.Pod)) {
		for i := range s.Nodes {
			for j := range s.Nodes[i].Pods {
				change(&s.Nodes[i], &s.Nodes[i].Pods[j])
			}
		}
	}
	// unlike gives each pod a request of its own, so that no rating serves twice.
	unlike := func(s *consolidate.Snapshot) {
		memory := int64(0)
		own := func(r placement.Request) *placement.Request {
			memory++
			r.Memory = memory
			return &r
		}
		eachPod(s, func(n *consolidate.Node, p *consolidate.Pod) {
			p.Request = own(*p.Request)
			n.State = n.State.With(p.Request, nil)
		})
		for i := range s.Pending {
			s.Pending[i].Request = own(*s.Pending[i].Request)
		}
	}
	// tied lets one pod of each node run nowhere else, which shows only when it is placed.
	tied := func(s *consolidate.Snapshot) {
		for _, n := range s.Nodes {
			if len(n.Pods) > 0 {
				n.Pods[len(n.Pods)-1].RunsOn = func(node string) bool { return node == n.Name }
			}
		}
	}
	busy := func(s *consolidate.Snapshot) { s.Interval = planPeriod }
	// unasked has no pending pod, so that a full cluster's plan goes on to make room.
	unasked := func(s *consolidate.Snapshot) { s.Pending = nil }
	type twist func(*consolidate.Snapshot)
	for _, c := range []struct {
		name          string
		gpus, leaving int
		twists        []twist
	}{
		{"decayed", 8, 16_000, nil},
		{"decayed-tied", 8, 16_000, []twist{tied}},
		{"decayed-tied-unlike", 8, 16_000, []twist{tied, unlike}},
		{"full", 3, 4, nil},
		{"full-unlike", 3, 4, []twist{unlike}},
		{"full-unlike-unasked", 3, 4, []twist{unlike, unasked, busy}},
		{"crowded", 4, 3000, nil},
		{"crowded-tied-unasked", 4, 3000, []twist{tied, unasked, busy}},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, held := decayed(b, c.gpus, c.leaving)
			for _, twist := range c.twists {
				twist(&s)
			}
			var plan consolidate.Plan
			var slowest time.Duration
			for b.Loop() {
				// A new mix remembers no ratings.
				var history placement.History
				eachPod(&s, func(_ *consolidate.Node, p *consolidate.Pod) { history.Observe(p.Request, nil) })
				var states []*placement.Node
				for _, n := range s.Nodes {
					states = append(states, n.State)
				}
				history.Follow(states)
				s.Mix = history.Mix()
				before, _ := used(b)
				plan = consolidate.Make(s)
				after, _ := used(b)
				slowest = max(slowest, after-before)
			}
			_, mib := used(b)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(held, "%held")
			b.ReportMetric(slowest.Seconds(), "cpu-s")
			b.ReportMetric(mib, "peak-MiB")
			b.ReportMetric(float64(len(plan.Steps)), "steps")
			if slowest >= planTime || mib >= planMiB {
				b.Errorf("a plan took %v and %.0f MiB, want under %v and %d MiB", slowest, mib, planTime, planMiB)
			}
			if len(plan.Steps) == 0 && c.twists == nil && held < 90 {
				b.Error("the plan has no step, though there is room")
			}
		})
	}
}

// decayed packs more pods than planPods, and lets the surplus leave at random.
// The pending requests are for one to all of a node's GPUs.
func decayed(b *testing.B, gpus, leaving int) (s consolidate.Snapshot, percentHeld float64) {
	trace, err := Read(samples+"h100-nodes.csv", samples+"mig-small.csv")
	must(b, err)
	kind := trace.nodes[0]
	kind.gpus = gpus
	c := newCluster(trace, slices.Repeat([]node{kind}, planNodes), Kerf)
	random := rand.New(rand.NewPCG(1, 0))
	var present []arrival
	for tries := 0; len(present) < planPods+leaving; tries++ {
		if tries > 10*planPods {
			b.Fatalf("only %d pods fit", len(present))
		}
		if p, placed := c.admit(trace.pods[random.IntN(len(trace.pods))].shape); placed {
			present = append(present, arrival{running: p, placed: true, startUp: untimedStartUp})
		}
	}
	present = shuffled(random, present)
	for _, v := range present[planPods:] {
		c.release(v.running)
	}
	s = consolidate.Snapshot{Nodes: (&consolidator{scaler: newScaler(c, nil)}).describeNodes(present[:planPods], 0), MovesLeft: 100}
	largest := c.requests[slices.IndexFunc(trace.shapes, func(s shape) bool { return s.size == placement.Whole })].Needs[0].Selector
	for i := range planPending {
		request := &placement.Request{Needs: []placement.Need{{Selector: largest, Count: 1 + i%gpus}}}
		s.Pending = append(s.Pending, consolidate.Pending{ID: strconv.Itoa(i), Request: request})
	}
	return s, 100 * float64(c.held) / float64(planNodes*gpus*placement.Whole)
}

func used(b *testing.B) (cpu time.Duration, peakMiB float64) {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), float64(usage.Maxrss) / 1024
}
