package usage

import (
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

func TestWhichSharesAreIdle(t *testing.T) {
	zero, half := gpu.Load{Utilization: gpu.Measured(0)}, gpu.Load{Utilization: gpu.Measured(0.5)}
	share := func(name string, pods ...record.Pod) record.Claim {
		return record.Claim{UID: name, Name: name, Pods: pods, Holds: []record.Hold{{GPU: "a", Form: string(gpu.Shared)}}}
	}
	pod := record.Pod{Name: "pod", UID: "pod"}
	claims := []record.Claim{share("neighbour", record.Pod{Name: "other", UID: "other"}), share("first", pod), share("second", pod), share("group")}
	// A quiet second follows the first sample, and then the case's.
	for name, tc := range map[string]struct {
		marked                []string
		device, idle, process gpu.Load
		want                  values
	}{
		"one share":          {[]string{"second"}, half, zero, half, values{"first": 2, "second": 0, "group": 2}},
		"two shares":         {[]string{"first", "second"}, half, zero, half, values{"first": 0, "second": 0, "neighbour": 2}},
		"two shares at rest": {[]string{"first", "second"}, zero, zero, zero, values{"first": 2, "second": 2}},
		"and a PodGroup's":   {[]string{"first", "group"}, half, zero, half, values{"first": 0, "group": 0}},
		"a forged marker":    {[]string{"neighbour", "first"}, half, zero, half, values{"first": 0, "neighbour": 2}},
		"a spoilt figure":    {[]string{"first"}, zero, zero, gpu.Load{}, values{"first": 0, "neighbour": 2}},
		"unexplained work":   {[]string{"first"}, half, gpu.Load{}, gpu.Load{}, values{"first": 0, "neighbour": 2}},
	} {
		clock := clocktesting.NewFakePassiveClock(time.Unix(1, 0))
		tracker := NewTracker(Config{Interval: time.Second, Clock: clock}, claims)
		c := tracker.attach(&gpu.GPU{UUID: "a"})
		quiet := gpu.Sample{Load: zero, Idle: zero, Processes: []gpu.Process{{Load: zero}}}
		for _, sample := range []gpu.Sample{quiet, quiet, {Load: tc.device, Idle: tc.idle, Processes: []gpu.Process{{Load: tc.process}}}} {
			clock.SetTime(clock.Now().Add(time.Second))
			sample.Start, sample.End = clock.Now(), clock.Now()
			c.record(sample, gpu.Layout{}, []owner{{found: true, pods: []string{"pod"}, claims: tc.marked}})
		}
		sum := gather(t, Collector{Tracker: tracker, Conditions: func() map[string]Condition { return map[string]Condition{"a": {}} }})
		for claim, want := range tc.want {
			if got := sum("kerf_claim_idle_seconds claim=" + claim); got != want {
				t.Errorf("%s: %s is idle for %v s, want %v", name, claim, got, want)
			}
		}
	}
}

func TestAPartitionsPodsWithoutAProcess(t *testing.T) {
	layout := gpu.Layout{Instances: []gpu.Instance{{Computes: []gpu.ComputeInstance{{}}}}}
	holdings := []holding{{account: account{hold: record.Hold{Form: string(gpu.MIG)}}, pods: make([]podUse, 2)}}
	for busy, want := range map[float64]gpu.Figure{0: gpu.Measured(0), 0.6: {}} {
		sample := gpu.Sample{MIG: true, Idle: gpu.Load{MemoryBytes: gpu.Measured(0)}, Instances: map[int]gpu.Activity{0: {Graphics: gpu.Measured(busy)}}}
		claim, pods := attribute(sample, layout, nil, holdings).loads(0)
		if claim.Utilization != gpu.Measured(busy) || pods[0].Utilization != want || pods[1].Utilization != want {
			t.Errorf("at %v: the claim has %+v, and its pods %+v", busy, claim, pods)
		}
	}
}
