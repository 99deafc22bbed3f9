package bench

import (
	"math"
	"slices"
	"testing"
	"time"
)

func TestBestFitFollowsKueuesExample(t *testing.T) {
	if got := bestFit([]int{1, 3, 2, 3}, func(room int) int { return room }, 7); !slices.Equal(got, []int{3, 3, 1}) {
		t.Errorf("7 pods got the nodes with room for %v", got)
	}
}

func TestTheOfferedLoad(t *testing.T) {
	var gpuHours float64
	for _, j := range workload(1) {
		if j.arrival >= warmUp {
			gpuHours += float64(j.pods*j.gpus) * j.lifetime.Hours()
		}
	}
	if got := gpuHours / (cluster * nodeGPUs * measured.Hours()); math.Abs(got-load) > 0.01 {
		t.Errorf("the load is %v", got)
	}
}

// A gang of a whole block waits, while lone pods that overlap keep coming for the first two days.
func TestOnlyKerfKeepsSeats(t *testing.T) {
	waitUnder := func(newPolicy func(*simulation) policy) time.Duration {
		whole := shape{block, nodeGPUs, true}
		jobs := slices.Repeat([]job{{shape: whole, lifetime: longest}}, cluster/block-1)
		jobs = append(jobs, job{shape: shape{pods: 1, gpus: 1}, lifetime: 20 * time.Minute}, job{shape: whole, arrival: 1, lifetime: time.Hour})
		for at := 10 * time.Minute; at < longest; at += 10 * time.Minute {
			jobs = append(jobs, job{shape: shape{pods: 1, gpus: 1}, arrival: at, lifetime: 20 * time.Minute})
		}
		s := newSimulation()
		s.run(jobs, newPolicy(s))
		return jobs[cluster/block].start
	}
	if kerf, kueue, firstFit := waitUnder(newKerf), waitUnder(newKueue), waitUnder(newFirstFit); kerf > time.Hour || kueue != longest || firstFit != longest {
		t.Errorf("the gang waited %v under Kerf, %v under Kueue and %v under first fit", kerf, kueue, firstFit)
	}
}

func TestAGangThatNeverStartsWaitsToTheEnd(t *testing.T) {
	large := shape{pods: rack, gpus: nodeGPUs}
	got := outcomeOf([]job{{shape: large, arrival: warmUp}, {shape: large, arrival: warmUp, start: warmUp, nodes: []int{0, rack - 1}}})
	if want := (outcome{narrowest: 50, largeNarrowest: 50, largeWait: measured / 2, worstWait: measured}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
