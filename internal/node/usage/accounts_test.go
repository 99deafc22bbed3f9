package usage

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

func near(a, b float64) bool { return math.Abs(a-b) < 1e-5 }

// TestAccountsAddUp compares the counters with a model, over random claims.
func TestAccountsAddUp(t *testing.T) {
	n := newNode(t, "H100-80GB:1,A30:1")
	for seed := range uint64(10) {
		g, _ := n.device(fmt.Sprint(seed%2, "/gpu"))
		random, clock := rand.New(rand.NewPCG(seed, 0)), clocktesting.NewFakePassiveClock(time.Unix(0, 0))
		tracker := NewTracker(Config{Clock: clock}, nil)
		tracker.attach(g)
		offered := (&supply.Offering{GPU: g}).Available()
		collector := Collector{Tracker: tracker, Conditions: func() map[string]Condition { return map[string]Condition{g.UUID: {Offered: offered}} }}
		held, owed := map[string]record.Hold{}, map[string]float64{}

		for range 100 {
			name, d := fmt.Sprint("claim-", random.IntN(5)), offered[random.IntN(len(offered))]
			grant := g.Grant(d, gpu.Layout{})
			if seed%3 == 0 || d.Form.Shareable() {
				// Some of these overbook the GPU.
				d, grant = gpu.Device{Form: gpu.Shared}, g.Share(1+random.Int64N(600), 1+random.Int64N(g.MemoryBytes/2))
			}
			claim := record.Claim{UID: name, Name: name, Pods: make([]record.Pod, random.IntN(4))}
			for i := range claim.Pods {
				claim.Pods[i].UID = fmt.Sprint(i)
			}
			hold, holds := held[name]
			free := d.Form != gpu.Monitor
			for _, other := range held {
				free = free && !d.Conflicts(other.Use().Device)
			}
			if !holds && free {
				hold = record.NewHold(g, gpu.Use{Device: d}, false)
				hold.Grant = record.Grant(grant)
			}
			if holds && random.IntN(2) == 0 {
				delete(held, name)
				tracker.Release(name)
			} else if holds || free {
				held[name], claim.Holds = hold, []record.Hold{hold, record.NewHold(g, gpu.Use{Device: gpu.Device{Form: gpu.Monitor}}, true)}
				tracker.Hold(claim)
			}

			step, granted := time.Duration(random.IntN(1000))*time.Millisecond, 0.0
			clock.SetTime(clock.Now().Add(step))
			for _, hold := range held {
				granted += gpu.Grant(hold.Grant).Fraction()
			}
			if granted > 1+1e-9 && !slices.ContainsFunc(tracker.allAccounts()[0].holdings, func(h holding) bool { return h.hold.Form == string(gpu.Shared) }) {
				t.Fatalf("seed %d: partitions add up to %v", seed, granted)
			}
			for name, hold := range held {
				owed[name] += step.Seconds() * gpu.Grant(hold.Grant).Fraction() / max(1, granted)
			}
			sum := gather(t, collector)
			allocated, elapsed := sum("kerf_gpu_allocated_seconds_total"), clock.Now().Sub(time.Unix(0, 0)).Seconds()
			if all := allocated + sum("kerf_gpu_unallocated_seconds_total"); !near(all, elapsed) {
				t.Fatalf("seed %d: the GPU has %v seconds after %v", seed, all, elapsed)
			}
			if claims := max(0, sum("kerf_claim_allocated_seconds_total")); !near(claims, allocated) {
				t.Fatalf("seed %d: the claims have %v seconds, and the GPU %v", seed, claims, allocated)
			}
			for name, want := range owed {
				if got := sum("kerf_claim_allocated_seconds_total claim=" + name); !near(got, want) {
					t.Fatalf("seed %d: %s has %v seconds, want %v", seed, name, got, want)
				}
			}
			if stranded := sum("kerf_gpu_stranded_ratio"); stranded > sum("kerf_gpu_free_ratio") || len(held) == 0 && stranded != 0 {
				t.Fatalf("seed %d: %v is stranded beside %v", seed, stranded, held)
			}
		}

		for name := range held {
			tracker.Release(name)
		}
		clock.SetTime(clock.Now().Add(linger + time.Second))
		if left := gather(t, collector)("kerf_claim_allocated_seconds_total"); left != absent {
			t.Errorf("seed %d: ended claims still have %v seconds", seed, left)
		}
	}
}

func TestSmoothingAndBusySeconds(t *testing.T) {
	g, clock := &gpu.GPU{UUID: "a"}, clocktesting.NewFakePassiveClock(time.Unix(1, 0))
	hold := record.Hold{GPU: "a", Form: "gpu", Grant: record.Grant(g.Grant(gpu.Device{Form: gpu.Whole}, gpu.Layout{}))}
	tracker := NewTracker(Config{Interval: time.Second, Clock: clock}, []record.Claim{{UID: "c", Holds: []record.Hold{hold}}})
	c := tracker.attach(g)
	collector := Collector{Tracker: tracker, Conditions: func() map[string]Condition { return map[string]Condition{"a": {}} }}
	for i, step := range []struct {
		seconds                    time.Duration
		utilization                float64
		mean, busySeconds, idleFor float64
	}{
		{1, 0.6, 0.6, 0, 0}, {1, 0.6, 0.6, 0.6, 0}, {2, 0.3, 0.5, 1.2, 0}, {1, 0, 0.375, 1.2, 1}, {1, 0, 0.3, 1.2, 2}, {1, 0, 0.25, 1.2, 3}, {1, 0, 0.15, 1.2, 4},
		// Nothing is assumed about a gap.
		{60, 1, 1, 1.2, 0},
	} {
		clock.SetTime(clock.Now().Add(step.seconds * time.Second))
		c.record(gpu.Sample{Start: clock.Now(), End: clock.Now(), Load: gpu.Load{Utilization: gpu.Measured(step.utilization)}}, gpu.Layout{}, nil)
		sum := gather(t, collector)
		for name, want := range (values{
			"kerf_claim_utilization_ratio": step.mean, "kerf_claim_idle_seconds": step.idleFor,
			"kerf_claim_busy_seconds_total": step.busySeconds, "kerf_gpu_busy_seconds_total": step.busySeconds,
		}) {
			if got := sum(name); !near(got, want) {
				t.Errorf("step %d: %s is %v, want %v", i, name, got, want)
			}
		}
	}
	for _, want := range []int{http.StatusOK, http.StatusServiceUnavailable} {
		answer := httptest.NewRecorder()
		if tracker.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, report.Path, nil)); answer.Code != want {
			t.Errorf("got %d, want %d", answer.Code, want)
		}
		clock.SetTime(clock.Now().Add(4 * time.Second))
	}
}

// The DCGM labels have no UID and no compute instance, and one duplicate would fail the whole scrape.
func TestDCGMJoinsWhatItsLabelsCannotTellApart(t *testing.T) {
	share := record.Hold{GPU: "a", Device: "shared", Form: "shared", Grant: record.Grant{MemoryBytes: 10 * gpu.MiB}}
	part := func(id int) record.Hold {
		return record.Hold{GPU: "a", Device: fmt.Sprint("part-", id), Form: "mig", Split: true, ComputeID: id}
	}
	claim := func(uid string, holds []record.Hold, pods ...string) record.Claim {
		c := record.Claim{UID: uid, Name: "claim", Holds: holds}
		for _, pod := range pods {
			c.Pods = append(c.Pods, record.Pod{Name: "server-0", UID: pod})
		}
		return c
	}
	layout := gpu.Layout{Instances: []gpu.Instance{{Computes: []gpu.ComputeInstance{{ID: 0}, {ID: 1}}}}}
	for name, claims := range map[string][]record.Claim{
		"a pod made again":         {claim("c", []record.Hold{share}, "old", "new")},
		"a claim made again":       {claim("c", []record.Hold{share}, "old"), claim("d", []record.Hold{share}, "new")},
		"two parts of a partition": {claim("c", []record.Hold{part(0), part(1)}, "old")},
	} {
		t.Run(name, func(t *testing.T) {
			clock := clocktesting.NewFakePassiveClock(time.Unix(1, 0))
			tracker := NewTracker(Config{DCGM: true, Clock: clock}, claims)
			c := tracker.attach(&gpu.GPU{UUID: "a"})
			memory := func(mebibytes float64) gpu.Load { return gpu.Load{MemoryBytes: gpu.Measured(mebibytes * gpu.MiB)} }
			for range 2 {
				c.record(gpu.Sample{
					Start: clock.Now(), End: clock.Now(), MIG: claims[0].Holds[0].Split, Idle: memory(0),
					Processes: []gpu.Process{{Load: memory(1)}, {ComputeID: 1, Load: memory(2)}},
				}, layout, []owner{{found: true, pods: []string{"old"}}, {found: true, pods: []string{"new"}}})
			}
			sum := gather(t, Collector{Tracker: tracker, Conditions: func() map[string]Condition { return map[string]Condition{"a": {}} }})
			if got := sum("DCGM_FI_DEV_FB_USED pod=server-0"); got != 3 {
				t.Errorf("the pod uses %v MiB, want 3", got)
			}
		})
	}
}

// The GPU's own figure covers only the last moment, and a process's all the time since the sample before.
func TestWorkBetweenSamplesIsNotIdleness(t *testing.T) {
	clock := clocktesting.NewFakePassiveClock(time.Unix(1, 0))
	tracker := NewTracker(Config{Interval: time.Second, Clock: clock}, []record.Claim{{UID: "c", Holds: []record.Hold{{GPU: "a", Form: "gpu"}}}})
	c := tracker.attach(&gpu.GPU{UUID: "a"})
	collector := Collector{Tracker: tracker, Conditions: func() map[string]Condition { return map[string]Condition{"a": {}} }}
	for i, step := range []struct{ process, idleFor float64 }{{0, 0}, {0, 1}, {0.1, 0}, {0, 1}} {
		clock.SetTime(clock.Now().Add(time.Second))
		c.record(gpu.Sample{
			Start: clock.Now(), End: clock.Now(), Load: gpu.Load{Utilization: gpu.Measured(0)},
			Processes: []gpu.Process{{Load: gpu.Load{Utilization: gpu.Measured(step.process)}}},
		}, gpu.Layout{}, []owner{{found: true}})
		if got := gather(t, collector)("kerf_claim_idle_seconds"); got != step.idleFor {
			t.Errorf("step %d: idle for %v s, want %v", i, got, step.idleFor)
		}
	}
}
