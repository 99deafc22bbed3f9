package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// small is a job of whole GPUs, in whole hours.
type small struct{ ready, runtime, deadline, gpus int }

// possible tries every start of every job, on one node that has free GPUs in each hour.
func possible(jobs []small, free []int) bool {
	if len(jobs) == 0 {
		return true
	}
	j := jobs[0]
	for start := j.ready; start+j.runtime <= j.deadline; start++ {
		left := slices.Clone(free)
		for hour := range j.runtime {
			left[start+hour] -= j.gpus
		}
		if slices.Min(left) >= 0 && possible(jobs[1:], left) {
			return true
		}
	}
	return false
}

func TestTheFewestGPUsAreMostlyTheOptimum(t *testing.T) {
	const cases = 200
	random, optimal := rand.New(rand.NewPCG(1, 0)), 0
	for range cases {
		jobs, rows := make([]small, 6), ""
		for i := range jobs {
			j := small{ready: random.IntN(8), runtime: 1 + random.IntN(4), gpus: 1 + random.IntN(2)}
			j.deadline = j.ready + j.runtime + random.IntN(7)
			jobs[i], rows = j, rows+fmt.Sprintf("%d,%d:00,%dh,%d:00,%d\n", i, j.ready, j.runtime, j.deadline, j.gpus)
		}
		optimum := 1
		for !possible(jobs, slices.Repeat([]int{optimum}, 24)) {
			optimum++
		}
		plan := planOn(t, poolOf(t, 8), rows)
		if plan.LowerBoundGPUs > optimum || *plan.FewestGPUs < optimum {
			t.Fatalf("the optimum is %d, the bound %d and the fewest %d:\n%s", optimum, plan.LowerBoundGPUs, *plan.FewestGPUs, rows)
		}
		if *plan.FewestGPUs == optimum {
			optimal++
		}
	}
	if t.Logf("the optimum in %d of %d cases", optimal, cases); optimal < cases*95/100 {
		t.Error("that is under 95%")
	}
}
