package report_test

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/cli/nodeusage"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
	"github.com/kerf-gpu/kerf/internal/cli/report"
	"github.com/kerf-gpu/kerf/internal/cli/status"
	usage "github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// full has every part of the page, with name wherever a user's text may stand.
func full(name string, gpus int) *report.Page {
	start := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	g := status.GPUSummary{
		Product: name, MemorySlices: 8, Form: gpu.MIG, Health: status.Faulty, Taints: []string{name}, Problems: []string{name}, Utilization: new(0.25),
		Holders: []status.Holder{{Namespace: name, Claim: name, Partition: &status.Partition{Profile: name, Size: 4}}},
	}
	bill := cost.Bill{GPUCost: &cost.Held[cost.Money]{Busy: 100, Total: 123456}, CPUCost: new(cost.Money(5)), TotalCost: new(cost.Money(123461))}
	step := v1alpha1.ConsolidationStep{Node: name, Moves: []v1alpha1.PlannedMove{{Pod: name, To: name}}, GainGPUHours: resource.MustParse("2760m")}
	return &report.Page{
		Cluster: name, Warnings: []string{name},
		Fleet: &status.Overview{Totals: status.Totals{GPUs: gpus, Busy: new(0.0)}, Nodes: []status.Node{{Name: name, GPUs: []status.GPUSummary{g}}}},
		Usage: nodeusage.Usage{Nodes: map[string]usage.Node{name: {Claims: []usage.Claim{
			{Namespace: "a", Name: "unmeasured", AllocatedRatio: 1},
			{Namespace: "b", Name: "busy", AllocatedRatio: 1, BusyRatio: new(0.9)},
			{Namespace: "c", Name: name, Type: name, AllocatedRatio: 0.5, BusyRatio: new(0.0), MemoryUsedBytes: new(int64(1 << 29))},
		}}}},
		Cost: &cost.Report{
			Start: start, End: start.Add(4 * time.Hour), Currency: "$", Namespace: name,
			Outcomes: &cost.Leftovers{Rows: 5, Unmatched: []cost.Unmatched{{Workload: name, Rows: 2}}},
			Fleet:    cost.Fleet{GPUCost: &cost.Whole[cost.Money]{Busy: 100, Unattributed: 7, Total: 200000}},
			Namespaces: []cost.Namespace{{Name: name, Bill: bill, Workloads: []cost.Workload{
				{Kind: name, Name: name, Bill: bill, Outcomes: &cost.Results{Verified: 3, CostPerVerified: new(0.125)}}, {Name: "unpriced"},
			}}},
			Timeline: []cost.Point{
				{Time: start.Add(time.Hour), TotalGPUs: new(8.0), AllocatedGPUs: new(4.0), BusyGPUs: new(2.0)},
				{Time: start.Add(3 * time.Hour)},
				{Time: start.Add(4 * time.Hour), TotalGPUs: new(8.0), AllocatedGPUs: new(8.0)},
			},
			Gaps: []cost.Gap{{Kind: cost.Restart, Nodes: []string{name}}}, Unpriced: []cost.Unpriced{{Model: name}},
		},
		Sizes: &recommend.Report{HeldGPUHours: 2000, WasteGPUHours: 1500, Warnings: []string{name}, Workloads: []recommend.Workload{
			{Object: history.Object{Namespace: name, Kind: name, Name: name}, PeakMemoryMiB: 2560, UsualCompute: new(0.1), Verdict: recommend.Verdict{
				Outcome: recommend.Smaller, Board: name, Present: recommend.Size{Form: gpu.Whole}, Size: &recommend.Size{Form: gpu.MIG, Profile: name}, WasteGPUHours: 1500,
			}},
			{Verdict: recommend.Verdict{Outcome: recommend.FillsMemory, Reason: name}},
		}},
		Plan: &v1alpha1.GPUConsolidationStatus{
			Mode: v1alpha1.ConsolidationReport, Error: name, Steps: []v1alpha1.ConsolidationStep{step}, InProgress: &v1alpha1.StepInProgress{ConsolidationStep: step},
			PassedOver: []v1alpha1.PassedOverStep{{ConsolidationStep: step, Reason: "DisruptionBudget", Budget: name}},
			Unmovable:  []v1alpha1.UnmovablePods{{Examples: []string{name}}}, IdleClaims: []v1alpha1.IdleClaim{{}},
		},
	}
}

// render returns the page's words, and its elements with their attributes' names.
func render(t *testing.T, p *report.Page) (words, structure string) {
	t.Helper()
	var out strings.Builder
	if err := p.Write(&out); err != nil {
		t.Fatal(err)
	}
	root, err := html.Parse(strings.NewReader(out.String()))
	if err != nil || strings.Contains(out.String(), "ZgotmplZ") {
		t.Fatalf("%v:\n%s", err, &out)
	}
	for node := range root.Descendants() {
		switch node.Type {
		case html.TextNode:
			words += " " + node.Data
		case html.ElementNode:
			structure += " <" + node.Data
			for _, attribute := range node.Attr {
				structure += " " + attribute.Key + "="
			}
		}
	}
	return strings.Join(strings.Fields(words), " "), structure
}

func TestFigures(t *testing.T) {
	p := full("x", 1)
	words, _ := render(t, p)
	for _, want := range []string{
		"Busy 0% 0.00 GPUs", "25% busy", "c/x x 0.50 0.00 0.5 of 0.0 b/busy 1.00 0.90 – of 0.0 a/unmeasured 1.00 –",
		"$2,000.00", "unknown claims $0.07", "$1,234.61 0.00 $1.00 $0.00 $0.00 $0.05 –", "x/x x $0.1250 3 0 0 0", "unpriced – 0.00 – – – – –", "Empty x x → x 2.76 0.00 planned",
		"1,500.00 GPU-hours of the 2,000.00", "1 too large 1 for kerf measure", "x/x x 2.5 GiB 10% whole GPU x x 1,500.00",
	} {
		if !strings.Contains(words, want) {
			t.Errorf("no %q in %s", want, words[strings.LastIndex(words, "}"):])
		}
	}
	if c := p.Chart(); c.Allocated != "M0.00 100V50.00H25.00V100ZM75.00 100V0.00H100.00V100Z" || c.Busy != "M0.00 100V75.00H25.00V100Z" {
		t.Errorf("the gap is not left empty: %+v", c)
	}
	p.Cost.Start = p.Cost.Start.Add(-4 * time.Hour)
	if c := p.Chart(); !strings.HasPrefix(c.Busy, "M37.50 ") {
		t.Errorf("the first column is wider than a step: %+v", c)
	}
}

func TestAClaimIsListedOnce(t *testing.T) {
	p := full("x", 1)
	device := usage.Claim{Namespace: "ml", Name: "train", Type: "gpu", AllocatedRatio: 1, BusyRatio: new(0.25), MemoryUsedBytes: new(int64(1 << 30)), MemoryAllocatedBytes: 2 << 30}
	blind := usage.Claim{Namespace: "ml", Name: "mixed", Type: "mig", AllocatedRatio: 0.5}
	seen := device
	seen.Name = "mixed"
	p.Usage.Nodes = map[string]usage.Node{"a": {Claims: []usage.Claim{device, blind, device, seen, device}}}
	if words, _ := render(t, p); !strings.Contains(words, "GiB ml/train 3 × whole 3.00 0.75 3.0 of 6.0 ml/mixed 2 × mig, whole 1.50 – – of 2.0 Cost") {
		t.Error(words[strings.LastIndex(words, "}"):])
	}
}

func TestANarrowLabelBeginsWithThePodsName(t *testing.T) {
	p := full("x", 1)
	p.Fleet.Nodes[0].GPUs[0].Holders[0] = status.Holder{Namespace: "long-namespace", Pods: []string{"chat"}, Partition: &status.Partition{Profile: "1g.10gb", Size: 1}}
	if words, _ := render(t, p); !strings.Contains(words, "1g chat 25% busy long-namespace/chat") {
		t.Error(words[strings.LastIndex(words, "}"):])
	}
}

func TestAStalePlanIsNotShownAsCurrent(t *testing.T) {
	for want, change := range map[string]func(*report.Page){
		"Planned 90s before this page, at 2026-03-01 00:00 UTC. Nodes in use: 1.":                                            func(*report.Page) {},
		"it counts 0 nodes in use, and this page 1. A running controller plans every 60s. The outdated plan Nodes in use: 0": func(p *report.Page) { p.Plan.Summary.NodesInUse = 0 },
		"Planned 5h1m before this page, at 2026-03-01 00:00 UTC. The plan is out of date: kerf-controller should":            func(p *report.Page) { p.Time = p.Time.Add(5 * time.Hour) },
		"Consolidation The plan is out of date: it has no date":                                                              func(p *report.Page) { p.Plan.PlannedAt = metav1.Time{} },
		"out of date: the last round failed: forbidden":                                                                      func(p *report.Page) { p.Plan.Error = "forbidden" },
	} {
		p := full("x", 1)
		planned := p.Cost.Start
		p.Time, p.Plan = planned.Add(90*time.Second), &v1alpha1.GPUConsolidationStatus{
			Mode: v1alpha1.ConsolidationReport, Summary: v1alpha1.ConsolidationSummary{NodesInUse: 1},
			PlannedAt: metav1.NewTime(planned), StaleAt: metav1.NewTime(planned.Add(13 * time.Minute)), Interval: metav1.Duration{Duration: time.Minute},
		}
		change(p)
		if words, _ := render(t, p); !strings.Contains(words, want) {
			t.Errorf("no %q in %s", want, words[strings.LastIndex(words, "Consolidation"):])
		}
	}
}

func TestNoCostIsHidden(t *testing.T) {
	p := full("x", 1)
	n := &p.Cost.Namespaces[0]
	n.Workloads[0].Outcomes.CostPerVerified, n.Workloads[0].UnpricedGPUHours = new(0.0000123), 25000
	n.Workloads[0].HeldInGap = true
	n.Workloads = append(n.Workloads, make([]cost.Workload, 20)...)
	p.Cost.Namespaces = append(p.Cost.Namespaces, cost.Namespace{Name: "second"})
	p.Cost.Gaps = append(make([]cost.Gap, 20), cost.Gap{Kind: cost.Restart, GPUHours: 990000, Nodes: []string{"node-z"}})
	words, _ := render(t, p)
	for _, want := range []string{"at least $0.00001230", "2.50 unpriced", "second – 0.00 – – – – – By workload", "99.00 node-z", `left out, of 5: 2 of "x"`, "Only the namespace x"} {
		if !strings.Contains(words, want) {
			t.Errorf("no %q in %s", want, words[strings.LastIndex(words, "}"):])
		}
	}
}

func TestTheDenseMapTellsNodesApart(t *testing.T) {
	for name, want := range map[string]string{"ip-10-0-3-17.eu-west-1.compute.internal": "ip-10-0-3-17", "10.0.3.17": "10.0.3.17"} {
		if words, _ := render(t, full(name, 8000)); !strings.HasSuffix(words, " "+want) {
			t.Errorf("the map does not call %s %s", name, want)
		}
	}
}

func TestNamesStayTextAndNothingIsLoaded(t *testing.T) {
	const markup = `"><img src=x onerror='alert(1)'></style><script>`
	for _, gpus := range []int{1, 8000} {
		_, want := render(t, full("plain", gpus))
		words, got := render(t, full(markup, gpus))
		if got != want || !strings.Contains(words, markup) {
			t.Errorf("a name changed the page:\n%s\n%s", got, want)
		}
		for _, outside := range []string{"<script", "<link", "src=", "href=", "url(", "@import"} {
			if strings.Contains(want, outside) || strings.Contains(strings.ReplaceAll(words, markup, ""), outside) {
				t.Errorf("the page has %s", outside)
			}
		}
	}
}

func TestWhatIsMissingSaysHowToGetIt(t *testing.T) {
	words, _ := render(t, &report.Page{Fleet: &status.Overview{}})
	for _, want := range []string{"kerf doctor", "not measured", "--prometheus", "no plan"} {
		if !strings.Contains(words, want) {
			t.Errorf("no %q", want)
		}
	}
}

func TestAnUnusablePartitionIsNamed(t *testing.T) {
	p := full("x", 1)
	p.Fleet.Nodes[0].GPUs[0].Unusable = []status.Partition{{Profile: "7g.80gb", Size: 8}}
	if words, _ := render(t, p); !strings.Contains(words, "7g.80gb at slice 0 has no compute instance") {
		t.Error(words[strings.LastIndex(words, "}"):])
	}
}
