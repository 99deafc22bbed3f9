package replay

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/internal/placement"
)

func h100Rows(nodes, gpus int) (rows string) {
	for i := range nodes {
		rows += fmt.Sprintf("n%d,8000,1024,%d,H100\n", i, gpus)
	}
	return rows
}

func timing(startUp, boot, scaleDown time.Duration) *Timing {
	t := &Timing{}
	t.StartUp.Duration, t.NodeBoot.Duration, t.ScaleDownDelay.Duration = startUp, boot, scaleDown
	return t
}

func TestANodeIsPaidFromItsBootUntilItsDelayEnds(t *testing.T) {
	trace, err := readRows(t, h100Rows(2, 2), "whole,1,1,1,1000\n")
	must(t, err)
	s := newScaler(newCluster(trace, trace.nodes, Spread), timing(0, 15*time.Minute, 30*time.Minute))
	first, _ := s.admit(0, warmUp)
	second, _ := s.admit(0, warmUp)
	if first.Node != second.Node || s.power[first.Node].readyAt != warmUp+0.25 {
		t.Fatalf("the pods went to the nodes %d and %d of %+v, want both on one that boots", first.Node, second.Node, s.power)
	}
	hours := s.pass(warmUp, warmUp+1)
	s.release(first)
	s.release(second)
	if hours += s.pass(warmUp+1, warmUp+3); hours != 1.5 || s.power[first.Node].on {
		t.Errorf("%v node-hours and %+v, want 1.5 and all off", hours, s.power)
	}
}

func TestTimedMovesTakeTurns(t *testing.T) {
	trace, err := readRows(t, h100Rows(3, 4), "whole,1,1,1,1000\n")
	must(t, err)
	c := &consolidator{scaler: newScaler(newCluster(trace, trace.nodes, Kerf), nil), movesPerHour: 10, timed: true}
	var present []arrival
	for node := range 3 {
		v := arrival{running: running{Placement: placement.Placement{Node: node, Picks: []placement.Pick{{}}}}, placed: true, startUp: 150 * time.Second}
		c.hold(v.running)
		present = append(present, v)
	}
	var minutes []int
	for range 10 {
		for range c.planAndMove(present) {
			minutes = append(minutes, c.plans)
		}
	}
	if !slices.Equal(minutes, []int{1, 4}) || c.nodesUsed != 1 {
		t.Errorf("moves in the minutes %v left %d nodes, want 1 and 4, and one node", minutes, c.nodesUsed)
	}
}

func TestNodeHours(t *testing.T) {
	replay := func(change func(*Options)) *Report {
		o := Options{Policy: Kerf, Mode: Churn, Load: 0.4, Seeds: 1, MovesPerHour: 10, Timing: timing(time.Minute, 5*time.Minute, 10*time.Minute)}
		change(&o)
		return replayRows(t, h100Rows(12, 2), "small,1,1,1,,,2g.20gb,1\nlarge,1,1,1,,,3g.40gb,1\n", o)
	}
	packed := replay(func(*Options) {})
	spread := replay(func(o *Options) { o.Policy = Spread })
	moved := replay(func(o *Options) { o.Consolidate = true })
	held := replay(func(o *Options) { o.Consolidate, o.Unmovable = true, 1 })
	instant := replay(func(o *Options) { o.Timing = timing(0, 0, 0) })
	if *moved.NodeHours >= *packed.NodeHours || *packed.NodeHours >= *spread.NodeHours || *moved.WaitSeconds <= *packed.WaitSeconds {
		t.Errorf("node-hours are %v spread, %v packed and %v moved, and the last two wait %v and %v s",
			*spread.NodeHours, *packed.NodeHours, *moved.NodeHours, *packed.WaitSeconds, *moved.WaitSeconds)
	}
	if *held.Evictions != 0 || math.Abs(*held.NodeHours-*packed.NodeHours) > 1e-6 {
		t.Errorf("unmovable pods had %v evictions and %v node-hours, want none and %v", *held.Evictions, *held.NodeHours, *packed.NodeHours)
	}
	if used := instant.NodesUsed * MeasuredHours; math.Abs(*instant.NodeHours-used) > 1e-6 || *instant.WaitSeconds != 0 {
		t.Errorf("with no delays: %v node-hours and a wait of %v s, want %v and none", *instant.NodeHours, *instant.WaitSeconds, used)
	}
	for _, r := range []*Report{spread, moved, held, instant} {
		if r.RequestedPods != packed.RequestedPods {
			t.Errorf("%+v had %v arrivals, want %v", r.Options, r.RequestedPods, packed.RequestedPods)
		}
	}
}
