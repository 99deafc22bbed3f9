package cost

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
)

func hour(n float64) time.Time {
	return time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC).Add(time.Duration(n * float64(time.Hour)))
}

func TestTimeIsUnrecordedWhileAGPUExistedUncounted(t *testing.T) {
	lists := func(at float64, node string, gpus float64) listing { return listing{hour(at), node, "L4", gpus} }
	in := func(kind GapKind, from, to float64) []gap { return []gap{{kind, span{hour(from), hour(to)}}} }
	for name, c := range map[string]struct {
		listings []listing
		// gaps are those of a GPU on node a, which gave no sample if they are nil.
		gaps []gap
		want float64
	}{
		"a restart, without the controller":    {nil, in(Restart, 2, 5), 3},
		"a restart, with it":                   {[]listing{lists(0, "a", 1)}, in(Restart, 2, 5), 3},
		"a node that was away":                 {[]listing{lists(0, "a", 1), lists(0, "b", 1), lists(3, "a", 0), lists(5, "a", 1)}, in(Restart, 2, 5), 1},
		"a last sample, and no controller":     {nil, in(AfterLastSample, 6, 10), 0},
		"a plugin that stayed down":            {[]listing{lists(0, "a", 1)}, in(AfterLastSample, 6, 10), 4},
		"a plugin that came late":              {[]listing{lists(0, "b", 1), lists(1, "a", 1)}, in(BeforeFirstSample, 0, 3), 2},
		"counters that ran on":                 {[]listing{lists(0, "a", 1)}, in(Bridged, 2, 5), 0},
		"one silent GPU of two":                {[]listing{lists(0, "a", 2)}, []gap{}, 10},
		"a model under another name":           {[]listing{{hour(0), "a", "NVIDIA L4", 1}}, []gap{}, 0},
		"a silent node":                        {[]listing{lists(0, "a", 4)}, nil, 40},
		"a silent node, and a controller down": {[]listing{lists(0, "a", 4), lists(2, "a", 0), lists(7, "a", 4)}, nil, 40},
		"the last node left":                   {[]listing{lists(0, "a", 4), lists(2, "a", 0), lists(7, "b", 4)}, nil, 8},
	} {
		sums, meters, gpu := newAccumulator(nil), map[gpuKey]*meter{}, gpuKey{"a", "GPU-0"}
		if c.gaps != nil {
			meters[gpu], sums.models[gpu] = &meter{last: &reading{}, gaps: c.gaps}, "L4"
		}
		check(t, sums.addUnrecorded(newInventory(span{hour(0), hour(10)}, c.listings), meters))
		if got := sums.unrecorded["a"]; math.Abs(got-c.want) > 1e-9 || sums.unpriced[nodeModel{"a", "L4"}] != got {
			t.Errorf("%s: %v hours are unrecorded and %v unpriced, want %v", name, got, sums.unpriced, c.want)
		}
	}
}

func TestUnrecordedTimeHasThePriceOfItsHour(t *testing.T) {
	sums := newAccumulator(nil)
	sums.nodePrices["a"] = []change[*float64]{{hour(0), new(1.0)}, {hour(4), new(3.0)}}
	check(t, sums.addUnrecorded(newInventory(span{hour(0), hour(10)}, []listing{{hour(0), "a", "L4", 2}}), nil))
	if got := sums.restCost.unrecorded; got != 2*(4*1+6*3) || sums.silent["a"] != 2 {
		t.Errorf("%d silent GPUs cost %v", sums.silent["a"], got)
	}
}

// Google's collector drops a counter's first sample and subtracts it from the rest, also
// after its own restart (the troubleshooting page of Managed Service for Prometheus).
func TestCountersThatBeginAtTheirFirstScrapeStillSumToTheBill(t *testing.T) {
	window, gpu, claim := span{hour(0), hour(10)}, gpuKey{"a", "GPU-0"}, claimKey{name: "c"}
	fleet := recorded{}
	for _, collector := range [][2]int{{-30, 200}, {210, 600}} {
		for minute := collector[0] + 1; minute <= collector[1]; minute++ {
			r := &reading{time: hour(0).Add(time.Duration(minute) * time.Minute), unallocated: float64(minute-collector[0]) * 60}
			// A claim is prepared half a minute before the scrape of minute 300.
			if minute >= 300 {
				r.allocated = float64(minute-300)*60 + 30
				r.unallocated -= r.allocated
			}
			if minute > 300 {
				r.claims = map[claimKey]counters{claim: {allocated: r.allocated - 30}}
			}
			fleet[gpu] = append(fleet[gpu], r)
		}
	}
	w, sums := &walker{source: fleet, window: window, meters: map[gpuKey]*meter{}}, newAccumulator(nil)
	check(t, w.readStart(t.Context()))
	for _, step := range window.split(10) {
		readings, _ := fleet.lastValues(t.Context(), run{step})
		check(t, w.advance(t.Context(), step, readings[0]))
		check(t, sums.addStep(step, facts{}, w.meters))
	}
	check(t, sums.addUnrecorded(newInventory(window, nil), w.meters))
	var r Report
	r.addBills(sums, owners{}, nil)
	if got := r.Fleet.GPUHours; got.Total != hoursOf(10) || got.Unmeasured != hoursOf(5) || math.Abs(got.Unattributed.Float()*secondsPerHour-30) > 1 {
		t.Errorf("got %+v", got)
	}
}

func TestOpenCostsCountIsComparedWithKerfs(t *testing.T) {
	for name, c := range map[string]struct {
		counts map[string]gpuCount
		want   string
	}{
		"the same":         {map[string]gpuCount{"a": {2, 2}}, "<nil> []"},
		"labelled at once": {map[string]gpuCount{"a": {1.9, 2}}, "<nil> []"},
		"labelled late":    {map[string]gpuCount{"a": {1, 2}}, "nvidia.com/gpu.replicas=1"},
		"none":             {map[string]gpuCount{"a": {0, 0}}, "fewer GPUs than Kerf on a"},
		"too few":          {map[string]gpuCount{"a": {1, 1}}, "fewer GPUs than Kerf on a"},
		"too many":         {map[string]gpuCount{"a": {8, 8}}, "<nil> [OpenCost counts more"},
		"not scraped":      {nil, "<nil> [Prometheus has no node_gpu_count"},
	} {
		until := func(at float64) *meter {
			return &meter{last: &reading{time: hour(at)}, risen: reading{unallocated: at * secondsPerHour}}
		}
		counted, r := newCensus(), Report{Start: hour(0), End: hour(1)}
		counted.addStep(c.counts, map[gpuKey]*meter{{"a", "0"}: until(1), {"a", "1"}: until(1), {"a", "replaced"}: until(0.1)})
		err := r.checkOpenCost(counted, true)
		if got := fmt.Sprint(err, " ", r.Warnings); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestANamespaceThatMovedIsDividedWithoutLosingACent(t *testing.T) {
	bill := Bill{GPUHours: Held[Hours]{Busy: 100, Total: 100}, GPUCost: &Held[Money]{Busy: 100, Total: 100}}
	bill.TotalCost = new(bill.GPUCost.Total)
	bill.addHost(hostCost{0.1, 0.01})
	third := account{hours: use{busy: 1}, cost: use{busy: 1}, priced: true}
	r := Report{Namespaces: []Namespace{{Name: "n", Bill: bill}}}
	r.addQuotas(map[string]map[string]account{"n": {"a": third, "a+b": third, NoQuota: third}})
	var all Bill
	for _, q := range r.Quotas {
		if all.add(q.Bill); q.GPUCost.Total < 33 || q.GPUCost.Total > 34 {
			t.Errorf("%s has %v of the GPUs' cost", q.Name, q.GPUCost.Total)
		}
	}
	if all.GPUHours != bill.GPUHours || *all.GPUCost != *bill.GPUCost || *all.TotalCost != 111 {
		t.Errorf("the quotas have %+v, %+v and %v", all.GPUHours, all.GPUCost, all.TotalCost)
	}
}
