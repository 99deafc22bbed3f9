package cost

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func TestCentsAddUp(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 1))
		// Thirds, halves and zeros make ties, and sums that are a hair off.
		amount := func() float64 {
			return []float64{0, 0.01 / 3, 0.005, 0.07, random.Float64(), random.Float64() * 1e7}[random.IntN(6)]
		}
		rest, uses := remainder{amount(), amount(), amount()}, make([][]use, random.IntN(6))
		exact := rest.unattributed + rest.unallocated + rest.unrecorded
		for n := range uses {
			for range 1 + random.IntN(8) {
				uses[n] = append(uses[n], use{amount(), amount(), amount()})
				exact += uses[n][len(uses[n])-1].total()
			}
		}
		whole, held := divide[Money](uses, rest, centsPerUnit)
		var all Held[Money]
		for n := range held {
			for w, h := range held[n] {
				all = all.plus(h)
				u := uses[n][w]
				off := max(math.Abs(h.Busy.Float()-u.busy), math.Abs(h.Idle.Float()-u.idle), math.Abs(h.Unmeasured.Float()-u.unmeasured))
				if off > 0.010001 || h.Busy+h.Idle+h.Unmeasured != h.Total || u.idle == 0 && h.Idle != 0 {
					t.Fatalf("seed %d: %+v became %+v", seed, u, h)
				}
			}
		}
		if all.Busy != whole.Busy || all.Idle != whole.Idle || all.Unmeasured != whole.Unmeasured ||
			all.Total+whole.Unattributed+whole.Unallocated+whole.Unrecorded != whole.Total || math.Abs(whole.Total.Float()-exact) > 0.005001 {
			t.Fatalf("seed %d: workloads have %+v, the fleet %+v, and the cards cost %f", seed, all, whole, exact)
		}
	}
}

// recorded answers from scrapes in memory, as Prometheus would. It ignores matchers.
type recorded map[gpuKey][]*reading

func (all recorded) scrapes(_ context.Context, s span, _ string) (map[gpuKey][]*reading, error) {
	found := map[gpuKey][]*reading{}
	for gpu, readings := range all {
		for _, r := range readings {
			if r.time.After(s.from) && !r.time.After(s.to) {
				found[gpu] = append(found[gpu], r)
			}
		}
	}
	return found, nil
}

func (all recorded) lastValues(ctx context.Context, steps run, _ ...string) ([]map[gpuKey]*reading, error) {
	values := perStep[gpuKey, *reading](steps)
	for i, step := range steps {
		found, _ := all.scrapes(ctx, step, "")
		for gpu, readings := range found {
			last := &reading{claims: map[claimKey]counters{}}
			for _, r := range readings {
				last.allocated, last.unallocated = r.allocated, r.unallocated
				for key, c := range r.claims {
					last.claims[key] = c
				}
				if step.to.Sub(r.time) < lookback {
					last.time = r.time
				}
			}
			values[i][gpu] = last
		}
	}
	return values, nil
}

// Leaping, with finer steps where the fleet restarts at once, must lose nothing that was scraped.
func TestTheWalkCountsWhatWasHeld(t *testing.T) {
	const minutes = 12 * 60
	start := time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC)
	window := span{start, start.Add(minutes * time.Minute)}
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 2))
		fleet, held, want := recorded{}, map[string]float64{}, 0.0
		for n := range 40 {
			gpu, now, name := gpuKey{"node", fmt.Sprint(n)}, reading{unallocated: 1e5}, ""
			var c counters
			for minute := -3; minute <= minutes; minute++ {
				seconds := 60.0
				if minute == 300 || random.IntN(500) == 0 {
					seconds, now, c = 1+50*random.Float64(), reading{}, counters{}
				}
				if random.IntN(60) == 0 {
					// A few names recur, as a claim does that is prepared again later.
					if c = (counters{}); name == "" {
						name = fmt.Sprint(n, "-", random.IntN(3))
					} else {
						name = ""
					}
				}
				now.time, now.claims = start.Add(time.Duration(minute)*time.Minute), nil
				allocated := 0.0
				if name != "" {
					allocated = seconds / 2
					c.allocated += allocated
					now.claims = map[claimKey]counters{{name: name, uid: name}: c}
				}
				now.allocated, now.unallocated = now.allocated+allocated, now.unallocated+seconds-allocated
				if minute > 0 {
					held[name] += allocated / secondsPerHour
					want += seconds / secondsPerHour
				}
				fleet[gpu] = append(fleet[gpu], new(now))
			}
		}
		w, sums := &walker{source: fleet, window: window, meters: map[gpuKey]*meter{}}, newAccumulator(nil)
		check(t, w.readStart(t.Context()))
		for _, step := range window.split(3) {
			readings, _ := fleet.lastValues(t.Context(), run{step})
			check(t, w.advance(t.Context(), step, readings[0]))
			check(t, sums.addStep(step, facts{}, w.meters))
		}
		for name, hours := range held {
			if got := sums.accountOf(holder{claim: name}).hours.total(); math.Abs(got-hours) > 1e-6 {
				t.Errorf("seed %d: claim %q has %f hours, want %f", seed, name, got, hours)
			}
		}
		var r Report
		r.addBills(sums, owners{}, nil)
		lost := 0.0
		for _, g := range mergeGaps(w.meters) {
			lost += g.GPUHours.Float()
		}
		if got := r.Fleet.GPUHours; math.Abs(got.Total.Float()-want) > 1e-4 || got.Unattributed != 0 || math.Abs(want+lost-40*12) > 0.01 {
			t.Errorf("seed %d: the fleet has %+v and gaps of %f hours, want %f of 480", seed, got, lost, want)
		}
		check(t, sums.addUnrecorded(newInventory(window, nil), w.meters))
		if got := sums.restHours.unrecorded; math.Abs(want+got-40*12) > 0.01 {
			t.Errorf("seed %d: %f hours are unrecorded, want %f", seed, got, 40*12-want)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
