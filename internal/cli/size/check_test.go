package size_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/size"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// rounding is the part of a rate that a sum of floats may lose.
const rounding = 1e-11

// checkedPlan fails the test unless the plan meets every need with measured rows, on GPUs that the simulator can cut so.
func checkedPlan(t *testing.T, model gpu.Model, rows []measurements.Row, needs []size.Need, headroom size.Headroom, routing size.Routing) *size.Plan {
	t.Helper()
	measured, err := size.NewMeasured(model, rows)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := measured.Plan(t.Context(), needs, headroom, routing, func(int) {})
	if err != nil {
		t.Fatal(err)
	}
	if routing == size.Even && len(plan.Mixed()) > 0 {
		t.Errorf("%v mix sizes", plan.Mixed())
	}
	isMeasured, wanted := map[measurements.Row]bool{}, map[size.Partition]int{}
	for _, row := range rows {
		isMeasured[row] = true
	}
	for i, need := range needs {
		rate, slowest := 0.0, measurements.MaxRate
		for _, r := range plan.Services[i].Replicas {
			row := measurements.Row{Service: need.Name, Size: r.Size, Batch: r.Batch, Processes: r.Processes, Rate: r.Rate, LatencyMS: r.LatencyMS}
			if !isMeasured[row] || r.LatencyMS > need.LatencyMS || r.Count < 1 {
				t.Errorf("%+v has %+v, which it may not use", need, r)
			}
			rate, slowest = rate+float64(r.Count)*r.Rate, min(slowest, r.Rate)
			wanted[size.Partition{Profile: string(r.Size), Service: need.Name}] += r.Count
		}
		if least := need.Rate * (1 + float64(headroom)/100); rate < least*(1-rounding) || rate-slowest >= least {
			t.Errorf("%+v gets %v from %+v, which is too little or a replica too much", need, rate, plan.Services[i].Replicas)
		}
		if provided := plan.Services[i].ProvidedRate; provided < rate*(1-rounding) || provided > rate*(1+rounding) {
			t.Errorf("%s is said to get %v, and gets %v", need.Name, provided, rate)
		}
	}
	placed, gpus := map[size.Partition]int{}, 0
	for _, layout := range plan.Layouts {
		gpus += layout.Count
		if (layout.Whole == "") == (len(layout.Partitions) == 0) {
			t.Errorf("%+v is empty, or both whole and cut", layout)
		}
		if layout.Whole != "" {
			placed[size.Partition{Profile: string(measurements.Whole), Service: layout.Whole}] += layout.Count
		}
		simulated := hardware.GPU{Model: model.Name, MIG: true}
		for _, p := range layout.Partitions {
			if _, err := simulated.CreateInstance(simulated.Board().ProfileNamed(p.Profile), p.Start); err != nil {
				t.Errorf("%+v: %v", layout, err)
			}
			placed[size.Partition{Profile: p.Profile, Service: p.Service}] += layout.Count
		}
	}
	if !maps.Equal(placed, wanted) || gpus != plan.GPUs || plan.LowerBound > gpus {
		t.Errorf("%d GPUs over a bound of %d should hold %v, and %d hold %v", plan.GPUs, plan.LowerBound, wanted, gpus, placed)
	}
	return plan
}

// tally counts replicas by the simulator's order of profiles. Its last place is for whole GPUs.
type tally [12]int8

// exhaustive tries every plan, and knows a board only through the simulator.
type exhaustive struct {
	places   map[measurements.Size]int
	patterns []tally
	known    map[tally]int
}

func newExhaustive(model gpu.Model) *exhaustive {
	const whole = len(tally{}) - 1
	e := &exhaustive{places: map[measurements.Size]int{measurements.Whole: whole}, known: map[tally]int{{}: 0}}
	patterns := map[tally]bool{{whole: 1}: true}
	var grow func(g hardware.GPU, from int, counts tally)
	grow = func(g hardware.GPU, from int, counts tally) {
		for i, profile := range g.Board().Profiles {
			e.places[measurements.Size(profile.Name)] = i
			for _, start := range profile.Starts {
				if start < from {
					continue
				}
				next, counts := g, counts
				next.Instances = slices.Clone(g.Instances)
				if _, err := next.CreateInstance(&profile, start); err == nil {
					counts[i]++
					patterns[counts] = true
					grow(next, start+profile.Size, counts)
				}
			}
		}
	}
	grow(hardware.GPU{Model: model.Name, MIG: true}, 0, tally{})
	e.patterns = slices.Collect(maps.Keys(patterns))
	return e
}

func (e *exhaustive) fewest(rows []measurements.Row, needs []size.Need, routing size.Routing) int {
	totals := map[tally]bool{{}: true}
	for _, need := range needs {
		own := slices.DeleteFunc(slices.Clone(rows), func(r measurements.Row) bool { return r.Service != need.Name || r.LatencyMS > need.LatencyMS })
		next := map[tally]bool{}
		var cover func(rows []measurements.Row, rate float64, total tally)
		cover = func(rows []measurements.Row, rate float64, total tally) {
			if rate >= need.Rate*(1-rounding) {
				next[total] = true
				return
			}
			for i, row := range rows {
				more := total
				more[e.places[row.Size]]++
				further := rows[i:]
				if routing == size.Even {
					further = further[:1]
				}
				cover(further, rate+row.Rate, more)
			}
		}
		for total := range totals {
			cover(own, 0, total)
		}
		totals = next
	}
	var gpus []int
	for total := range totals {
		gpus = append(gpus, e.gpus(total))
	}
	return slices.Min(gpus)
}

// gpus tries each GPU that could hold the first of the replicas.
func (e *exhaustive) gpus(total tally) int {
	if gpus, known := e.known[total]; known {
		return gpus
	}
	first, fewest := slices.IndexFunc(total[:], func(n int8) bool { return n > 0 }), size.MaxGPUs
patterns:
	for _, pattern := range e.patterns {
		if pattern[first] == 0 {
			continue
		}
		rest := total
		for i := range rest {
			if rest[i] -= pattern[i]; rest[i] < 0 {
				continue patterns
			}
		}
		fewest = min(fewest, 1+e.gpus(rest))
	}
	e.known[total] = fewest
	return fewest
}
