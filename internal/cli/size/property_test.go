package size_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/size"
	"github.com/kerf-gpu/kerf/internal/cli/size/sizetest"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

func TestSmallPlansMatchExhaustiveSearch(t *testing.T) {
	for _, model := range gpu.Models() {
		t.Run(model.Name, func(t *testing.T) {
			search, random := newExhaustive(model), rand.New(rand.NewPCG(1, 2))
			for seed := range uint64(30) {
				scenario := sizetest.Scenario{Model: model, Curve: sizetest.Curves[seed%3], Services: 1 + random.IntN(4), GPUs: 0.5 + 1.5*random.Float64(), Seed: seed}
				all, needs := scenario.Generate()
				// With four sizes each, the plans are few enough to try.
				random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
				kept := map[string]int{}
				rows := slices.DeleteFunc(all, func(row measurements.Row) bool {
					kept[row.Service]++
					return kept[row.Service] > 4
				})
				for _, routing := range []size.Routing{size.Weighted, size.Even} {
					plan, fewest := checkedPlan(t, model, rows, needs, 0, routing), search.fewest(rows, needs, routing)
					if plan.GPUs != fewest || plan.LowerBound != fewest {
						t.Errorf("%v, %s: %d GPUs over a bound of %d, and the fewest are %d", scenario, routing, plan.GPUs, plan.LowerBound, fewest)
					}
				}
			}
		})
	}
}

// The solver counts GPUs by linear limits. A board on which replicas within them do not fit would get plans above the bound.
func TestReplicasWithinTheLimitsFit(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, model := range gpu.Models() {
		for range 5 * len(model.GPU().Profiles) {
			rows := []measurements.Row{{Service: "whole", Size: measurements.Whole, Rate: 1}}
			needs := []size.Need{{Name: "whole", Rate: float64(random.IntN(2))}}
			for _, p := range model.GPU().Profiles {
				rows = append(rows, measurements.Row{Service: p.Name, Size: measurements.Size(p.Name), Rate: 1})
				needs = append(needs, size.Need{Name: p.Name, Rate: float64(random.IntN(2) * random.IntN(2+20/p.Size))})
			}
			if plan := checkedPlan(t, model, rows, needs, 0, size.Weighted); plan.GPUs != plan.LowerBound {
				t.Errorf("%s: %v take %d GPUs, and %d by the limits", model.Name, needs, plan.GPUs, plan.LowerBound)
			}
		}
	}
}

func TestLargePlansAreValidNearTheBoundAndRepeatable(t *testing.T) {
	for i, model := range gpu.Models() {
		for j, services := range []int{2, 20, 200} {
			scenario := sizetest.Scenario{Model: model, Curve: sizetest.Curves[(i+j)%3], Services: services, GPUs: float64(30 + 20*i), Seed: uint64(i)}
			t.Run(fmt.Sprint(scenario), func(t *testing.T) {
				rows, needs := scenario.Generate()
				plan := checkedPlan(t, model, rows, needs, 10, size.Weighted)
				if 100*plan.GPUs > 102*plan.LowerBound {
					t.Errorf("%d GPUs over a bound of %d", plan.GPUs, plan.LowerBound)
				}
				slices.Reverse(rows)
				if diff := cmp.Diff(plan, checkedPlan(t, model, rows, needs, 10, size.Weighted)); diff != "" {
					t.Errorf("the order of the rows matters: %s", diff)
				}
			})
		}
	}
}
