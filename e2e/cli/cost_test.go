package cli

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kerf-gpu/kerf/e2e/prometheus"
	"github.com/kerf-gpu/kerf/internal/cli/cost"
)

// figures are busy, idle, unmeasured and total.
type figures [4]float64

func priced(price, busy, idle, unmeasured float64) figures {
	return figures{price * busy, price * idle, price * unmeasured, price * (busy + idle + unmeasured)}
}

func workloadsOf(r cost.Report) map[string]cost.Workload {
	all := map[string]cost.Workload{}
	for _, n := range r.Namespaces {
		for _, w := range n.Workloads {
			all[n.Name+"/"+w.Kind+"/"+w.Name] = w
		}
	}
	return all
}

func expectCost[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-6)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// The expected figures follow from the hours in costhistory_test.go, and not from its counters.
func TestCostOfAWorkedExample(t *testing.T) {
	server, err := prometheus.Backfill(t.Context(), history(), t.TempDir())
	must(t, err)
	defer server.Close()
	hosted := hostedPrometheus(t, server.URL)
	run := func(t *testing.T, args ...string) result {
		return kerfOn(t, os.DevNull, slices.Concat([]string{"cost", "--prometheus", hosted, "--prometheus-tenant=ml", "--window=3d", "--end=2026-03-05"}, args)...)
	}
	report := func(t *testing.T, args ...string) cost.Report {
		return decode[cost.Report](t, run(t, append(args, "-o=json")...).expect(t, 0))
	}
	at := func(hours float64) time.Time { return exampleStart.Add(time.Duration(hours * float64(time.Hour))) }
	const prices, h100, a100 = "--prices=deployments/cost/prices.csv", 3.00, 1.50
	whole := report(t, prices, "--outcomes=deployments/cost/outcomes.csv")

	// node-a's plugin was down for an hour, and node-b's for half of one.
	want := map[string]figures{
		"research/CronJob/nightly":  priced(h100, 29*0.75, 29*0.25, 0),
		"research/Job/eval":         priced(h100, 0.01, 0, 0),
		"research/Pod/tune":         priced(h100, 2, 2, 0),
		"research/Pod/notebook":     priced(h100, 12*0.25, 0, 0),
		"serving/Deployment/chat":   priced(h100, 48*0.125/2, 48*0.375/2, 0),
		"serving/StatefulSet/chat":  priced(h100, 48*0.125/2, 48*0.375/2, 0),
		"serving/Deployment/legacy": priced(a100, 0, 0, 71.5*0.5),
	}

	t.Run("figures", func(t *testing.T) {
		got := map[string]figures{}
		for name, w := range workloadsOf(whole) {
			if c := w.GPUCost; c != nil {
				got[name] = figures{c.Busy.Float(), c.Idle.Float(), c.Unmeasured.Float(), c.Total.Float()}
			}
		}
		// The A100's two halves each cost 53.625, so one is rounded up and the other down.
		if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 0.0051)); diff != "" {
			t.Error(diff)
		}
		var held figures
		for _, f := range want {
			for i := range held {
				held[i] += f[i]
			}
		}
		// The bill is for three H100s and an A100 throughout, whatever their plugins did.
		c, cards, unseen, unrecorded := whole.Fleet.GPUCost, 72*(3*h100+a100), 2*h100, (2+72)*h100+0.5*a100
		expectCost(t, "the fleet", []float64{held[0], held[1], unseen, cards - held[0] - held[1] - unseen - unrecorded, unrecorded, cards},
			[]float64{c.Busy.Float(), c.Idle.Float(), c.Unattributed.Float(), (c.Unmeasured + c.Unallocated).Float(), c.Unrecorded.Float(), c.Total.Float()})
		rows := c.Unattributed + c.Unallocated + c.Unrecorded
		for _, n := range whole.Namespaces {
			rows += n.GPUCost.Total
		}
		expectCost(t, "the sum of the rows", cards, rows.Float())
		expectCost(t, "GPUs and their hours", []float64{5, 4*72 + 24}, []float64{float64(whole.Fleet.GPUs), whole.Fleet.GPUHours.Total.Float()})
		expectCost(t, "unrecorded", []cost.Unrecorded{{Node: "node-d", GPUHours: 72_0000}, {Node: "node-a", GPUHours: 2_0000}, {Node: "node-b", GPUHours: 5000}}, whole.Unrecorded)
		expectCost(t, "unpriced", []cost.Unpriced{{Model: "NVIDIA L4", GPUHours: 24_0000, Nodes: []string{"node-c"}}}, whole.Unpriced)
		expectCost(t, "embed", cost.Bill{GPUHours: cost.Held[cost.Hours]{Busy: 11_0000, Idle: 11_0000, Total: 22_0000}, UnpricedGPUHours: 22_0000},
			workloadsOf(whole)["serving/StatefulSet/embed"].Bill)
	})

	t.Run("gaps", func(t *testing.T) {
		expectCost(t, "gaps", []cost.Gap{
			{Kind: cost.BeforeFirstSample, Start: at(0), End: at(48), GPUs: 1, GPUHours: 48_0000, Nodes: []string{"node-c"}},
			{Kind: cost.Restart, Start: at(20), End: at(21), GPUs: 2, GPUHours: 2_0000, Nodes: []string{"node-a"}},
			{Kind: cost.Restart, Start: at(30), End: at(30.5), GPUs: 1, GPUHours: 5000, Nodes: []string{"node-b"}},
			{Kind: cost.Bridged, Start: at(40), End: at(44), GPUs: 3, GPUHours: 12_0000, Nodes: []string{"node-a", "node-b"}},
		}, whole.Gaps)
		for name, w := range workloadsOf(whole) {
			// These held a GPU while their node's plugin was down.
			cut := []string{"research/CronJob/nightly", "serving/Deployment/chat", "serving/StatefulSet/chat", "serving/Deployment/legacy"}
			expectCost(t, name+" in a gap", slices.Contains(cut, name), w.HeldInGap)
		}
		after := func(hours float64) cost.Point {
			p := whole.Timeline[slices.IndexFunc(whole.Timeline, func(p cost.Point) bool { return p.Time.After(at(hours)) })]
			p.Time = time.Time{}
			return p
		}
		expectCost(t, "hour 15", cost.Point{TotalGPUs: new(3.0), AllocatedGPUs: new(2.0), BusyGPUs: new(0.875)}, after(15))
		expectCost(t, "hour 42", cost.Point{}, after(42))
		if n := len(whole.Timeline); n < 90 || n > 101 {
			t.Errorf("the timeline has %d points", n)
		}
	})

	t.Run("a window that begins in an outage", func(t *testing.T) {
		marked := map[string]bool{}
		for name, w := range workloadsOf(report(t, prices, "--window=210m", "--end=2026-03-03")) {
			marked[name] = w.HeldInGap
		}
		expectCost(t, "in a gap", map[string]bool{
			"research/CronJob/nightly": true, "serving/Deployment/chat": true, "serving/StatefulSet/chat": true, "serving/Deployment/legacy": false,
		}, marked)
	})

	t.Run("outcomes", func(t *testing.T) {
		got := map[string]cost.Results{}
		for name, w := range workloadsOf(whole) {
			if w.Outcomes != nil {
				got[name] = *w.Outcomes
			}
		}
		expectCost(t, "results", map[string]cost.Results{
			"research/CronJob/nightly": {Verified: 2, Failed: 1, Late: 1, Duplicates: 1, CostPerVerified: new(29 * h100 / 2)},
			"research/Job/eval":        {Failed: 1},
			"serving/Deployment/chat":  {Verified: 1, CostPerVerified: new(12 * h100)},
		}, got)
		expectCost(t, "leftovers", &cost.Leftovers{Rows: 10, OutsideWindow: 1, Unmatched: []cost.Unmatched{
			{Workload: "chat", Rows: 1, Candidates: []string{"serving/Deployment/chat", "serving/StatefulSet/chat"}},
			{Workload: "crawler", Rows: 1, Candidates: []string{}},
		}}, whole.Outcomes)
	})

	t.Run("the manual shows its output", func(t *testing.T) {
		text := run(t, prices, "--outcomes=deployments/cost/outcomes.jsonl").expect(t, 0).stdout
		manual, err := os.ReadFile("../../docs/tasks/report-cost.md")
		must(t, err)
		if !strings.Contains(string(manual), text) {
			t.Errorf("docs/tasks/report-cost.md lacks:\n%s", text)
		}
	})

	t.Run("a silent node that came and left", func(t *testing.T) {
		// It was listed for 15 minutes. A backfill has no staleness markers, so it lingers for five or six more.
		got := report(t, prices, "--window=1h", "--end=2026-03-05 01:00").Unrecorded
		if len(got) != 2 || got[1].Node != "brief" || math.Abs(got[1].GPUHours.Float()*60-20.5) > 0.51 {
			t.Errorf("got %+v", got)
		}
	})

	t.Run("by quota", func(t *testing.T) {
		got := map[string]float64{}
		for _, q := range report(t, prices, "--group-by=quota").Quotas {
			got[q.Name] = q.TotalCost.Float()
		}
		// research came under its quota at hour 46.
		expectCost(t, "quotas", map[string]float64{
			"all+online": whole.Namespaces[0].TotalCost.Float(), "lab": 4.01 * h100, cost.NoQuota: (29 + 3) * h100,
		}, got)
		if text := run(t, prices, "--group-by=quota", "--window=1h").expect(t, 0).stdout; !regexp.MustCompile(`\nall\+online .*\n  serving `).MatchString(text) {
			t.Errorf("got:\n%s", text)
		}
	})

	t.Run("one namespace", func(t *testing.T) {
		serving := report(t, prices, "-n=serving", "--outcomes=deployments/cost/outcomes.csv")
		expectCost(t, "namespaces", whole.Namespaces[:1], serving.Namespaces)
		expectCost(t, "other namespaces' outcomes", 6, serving.Outcomes.OtherNamespaces)
	})

	t.Run("windows add up", func(t *testing.T) {
		first, second := report(t, prices, "--window=90061s", "--end=2026-03-03 01:01:01"), report(t, prices, "--window=169139s")
		if sum := first.Fleet.GPUHours.Total + second.Fleet.GPUHours.Total; math.Abs(float64(sum-whole.Fleet.GPUHours.Total)) > 1 {
			t.Errorf("two windows have %v GPU-hours, and both together %v", sum, whole.Fleet.GPUHours.Total)
		}
	})

	t.Run("beyond retention", func(t *testing.T) {
		// Samples begin at hour -1. node-a's plugin began within this window, so its counters tell the time before.
		long := report(t, prices, "--window=1w")
		expectCost(t, "the cards", (2*(72+10)+73)*h100+73*a100, long.Fleet.GPUCost.Total.Float())
		expectCost(t, "the first gap", []time.Time{at(-96), at(48)}, []time.Time{long.Gaps[0].Start, long.Gaps[0].End})
		run(t, "--end=2026-02-01").expect(t, 1, "has no samples of kerf_gpu_allocated_seconds_total")
	})

	t.Run("one replica, without kube-state-metrics or the controller", func(t *testing.T) {
		alone := report(t, prices, "--prometheus-label=replica=0")
		// The restarts are still bridged, but nothing tells of node-d.
		hours := whole.Fleet.GPUHours
		hours.Unrecorded, hours.Total = hours.Unrecorded-72_0000, hours.Total-72_0000
		expectCost(t, "the fleet", hours, alone.Fleet.GPUHours)
		expectCost(t, "a warning", true, strings.Contains(fmt.Sprint(alone.Warnings), "no kerf_node_gpus"))
		for _, name := range []string{"research/Pod/nightly-29-abcde", "research/ResourceClaim/eval-x7k2p-gpu-b4c5d"} {
			if _, ok := workloadsOf(alone)[name]; !ok || !strings.Contains(fmt.Sprint(alone.Warnings), "kube-state-metrics") {
				t.Errorf("no %s, or no warning in %q", name, alone.Warnings)
			}
		}
		run(t, `--prometheus-label=replica=0"} or {a}`).expect(t, 1, "has no samples")
	})

	t.Run("OpenCost", func(t *testing.T) {
		day := regexp.MustCompile(`^2026-03-0[234]T00:00:00Z,2026-03-0[345]T00:00:00Z$`)
		openCost := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/allocation" || r.FormValue("aggregate") != "namespace,pod" || !day.MatchString(r.FormValue("window")) {
				http.Error(w, "unexpected", http.StatusBadRequest)
				return
			}
			fmt.Fprint(w, `{"code": 200, "data": [{
"research/nightly-29-abcde": {"properties": {"namespace": "research", "pod": "nightly-29-abcde"}, "cpuCost": 1.5, "ramCost": 0.25, "gpuCost": 70, "totalCost": 71.75},
"kube-system/dns": {"properties": {"namespace": "kube-system", "pod": "dns"}, "cpuCost": 9, "ramCost": 9}}]}`)
		}))
		defer openCost.Close()
		r := report(t, "--opencost", openCost.URL, "--outcomes=deployments/cost/outcomes.csv")
		all := workloadsOf(r)
		nightly := all["research/CronJob/nightly"]
		expectCost(t, "nightly", []float64{29 * 2, 3 * 1.5, 3 * 0.25, 63.25, 63.25 / 2},
			[]float64{nightly.GPUCost.Total.Float(), nightly.CPUCost.Float(), nightly.MemoryCost.Float(), nightly.TotalCost.Float(), *nightly.Outcomes.CostPerVerified})
		expectCost(t, "after the prices doubled", []float64{4 * 4, 22 * 0.5}, []float64{all["research/Pod/tune"].TotalCost.Float(), all["serving/StatefulSet/embed"].TotalCost.Float()})
		expectCost(t, "a price of 0", []cost.Unpriced{{Model: "NVIDIA A100-SXM4-40GB", GPUHours: 72_0000, Nodes: []string{"node-b"}}}, r.Unpriced)
		expectCost(t, "namespaces", 2, len(r.Namespaces))

		const blind, remedy = "--end=2026-03-05 01:00", "nvidia.com/gpu.count=NUMBER and nvidia.com/gpu.replicas=1"
		run(t, "--window=1h", blind).expect(t, 1, "fewer GPUs than Kerf on node-a, so its GPU prices", remedy)
		run(t, "--window=1h", blind, prices, "--opencost", openCost.URL).expect(t, 1, "CPU and memory", remedy)
		run(t, "--window=1h", blind, prices).expect(t, 0)
	})
}
