package assess

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// measured is a cluster of whole GPUs with its history.
type measured struct {
	world
	Options
	board history.Board
}

func newMeasured(nodes int, product string, mebibytes int64) *measured {
	end := time.Date(2026, 3, 9, 0, 0, 0, 0, time.UTC)
	return &measured{
		world:   world{nodes: testNodes(nodes, productLabel+"="+strings.ReplaceAll(product, " ", "-"), "nvidia.com/gpu=2")},
		Options: Options{History: &history.History{Start: end.AddDate(0, 0, -7), End: end}, Live: &history.Live{}, Rules: recommend.DefaultOptions()},
		board:   history.NewBoard(product, mebibytes*gpu.MiB),
	}
}

// run gives a workload a pod on each of some nodes.
func (m *measured) run(name string, gibibytes int64, busy float64, hours time.Duration, nodes ...int) {
	w := history.Workload{Object: history.Object{Namespace: "ml", Kind: "Deployment", Name: name}}
	figures := history.Figures{
		Covered: hours * time.Hour, Last: m.History.End, PeakMemoryBytes: gibibytes << 30, LowMemoryBytes: gibibytes << 30,
		UsualCompute: busy, MeanCompute: busy, HasCompute: true,
	}
	for i, n := range nodes {
		pod, node := fmt.Sprint(name, "-", i), m.nodes[n].Name
		m.pods = append(m.pods, testPod(pod, node, oneGPU))
		w.Uses = append(w.Uses, history.Use{Pod: pod, Node: node, UUID: pod, Board: m.board, Form: gpu.Whole, Grant: m.board.Whole(), Figures: figures})
		m.History.GPUs = append(m.History.GPUs, history.GPU{UUID: pod, Node: node, Board: m.board, Figures: figures})
	}
	m.History.Workloads = append(m.History.Workloads, w)
}

func (m *measured) price(t testing.TB, list string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "prices.csv")
	testcheck.Must(t, os.WriteFile(path, []byte(list), 0o600))
	prices, err := cost.ReadPrices(path)
	testcheck.Must(t, err)
	m.Prices, m.Currency = prices, prices.Currency()
}

func TestRightSizingAndMoney(t *testing.T) {
	m := newMeasured(7, "NVIDIA A100-SXM4-80GB", 81920)
	m.run("embed", 6, 0.1, 168, 0, 1, 2, 3, 4, 5, 6)
	m.run("filler", 74, 0.2, 168, 0)
	m.run("young", 1, 0, 2, 1)
	m.pods = append(m.pods, testPod("unmeasured", "n2", oneGPU), testPod("waiting", "", "nvidia.com/gpu=2"))
	m.price(t, "model,price\nA100 80GB,€2\n")
	r := assessed(t, m.nodes, m.pods, m.Options)

	var got []string
	for _, s := range r.Steps() {
		got = append(got, fmt.Sprint(s.Nodes, s.GPUs, s.AllocatedGPUs, " ", s.CostPerMonth))
	}
	for _, w := range r.Waste {
		got = append(got, fmt.Sprint(w.Name, " ", w.WastedGPUs, " ", w.WastedPerMonth, " ", w.RightSizedGPUs))
	}
	got = append(got, r.Headline(), r.Summary(), fmt.Sprint(r.Use.IdleGPUs, r.Use.ResizedPods, r.Use.KeptPods, r.Waiting))
	want := []string{
		"7 14 10 20440.00", "5 10 10 14600.00", "2 4 3.9375 5840.00",
		"embed 6.3 9198.00 0.9375", "young 1 1460.00 1", "filler 0.8 1168.00 1",
		"Packed and right-sized, the same pods would fit on 2 of today's 7 GPU nodes, which would save €14,600 a month.",
		"Pods hold 10 of the 14 GPUs. The 9 GPUs with metrics did the work of 0.9 on average. The work of the other 5 is unknown.",
		"1 7 3 {1 2}",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestABoardWithoutPartitionsIsSharedOnlyIfAllowed(t *testing.T) {
	for allowed, want := range map[bool]int{false: 2, true: 1} {
		m := newMeasured(2, "NVIDIA A10G", 22700)
		m.run("embed", 8, 0.1, 168, 0, 0, 1, 1)
		m.Rules.AllowSharing = allowed
		if got := assessed(t, m.nodes, m.pods, m.Options).RightSized.Nodes; got != want {
			t.Errorf("with sharing %v: got %d nodes, want %d", allowed, got, want)
		}
	}
}

func TestTheGPUsOfAGoneNodeAreNotCounted(t *testing.T) {
	m := newMeasured(1, "NVIDIA L4", 23034)
	m.run("embed", 8, 0.5, 168, 0, 0)
	m.History.GPUs = append(m.History.GPUs, history.GPU{Node: "gone", Figures: m.History.GPUs[0].Figures})
	if use := assessed(t, m.nodes, m.pods, m.Options).Use; use.MeasuredGPUs != 2 || use.WorkingGPUs != 1 {
		t.Errorf("got %+v, want two GPUs that do the work of one", use)
	}
}

func TestOnlyTheTenWorstAreListed(t *testing.T) {
	m := newMeasured(12, "NVIDIA L4", 23034)
	for i := range 12 {
		m.run(fmt.Sprint("w", i), 8, float64(12-i)/20, 168, i)
	}
	if waste := assessed(t, m.nodes, m.pods, m.Options).Waste; len(waste) != 10 || waste[0].Name != "w11" || waste[9].Name != "w2" {
		t.Errorf("got %+v", waste)
	}
}

func TestWhatIsNotKnownIsSaid(t *testing.T) {
	m := newMeasured(0, "", 0)
	m.price(t, "model,price\nA100,2\n")
	nodes := []*corev1.Node{testNode("priced", a100, oneGPU), testNode("bare", "", oneGPU), testNode("dra", a100, "")}
	pods := []*corev1.Pod{with(t, testPod("p", "dra", ""), "spec: {resourceClaims: [{name: gpu}]}")}
	r := assessed(t, nodes, pods, Options{Prices: m.Prices})
	said := r.Summary() + strings.Join(r.Warnings, "\n")
	for _, want := range []string{"packing alone", "kerf recommend", "none of the GPUs of 1 node (dra)", "the board of 1 node (bare)", "1 node (bare) without a price"} {
		if !strings.Contains(said, want) {
			t.Errorf("no %q in:\n%s", want, said)
		}
	}
	if r.Today.GPUs != 2 || r.Packed.SavedPerMonth.String() != "1460.00" || r.RightSized != nil || r.Use != nil {
		t.Errorf("got %+v", r)
	}
	if r = assessed(t, nodes, pods, Options{}); r.Today.CostPerMonth != nil || r.Packed.SavedPerMonth != nil {
		t.Errorf("got money without prices: %+v", r)
	}
}

func TestThePageKeepsTextAsText(t *testing.T) {
	const markup = `<script>"&`
	m := newMeasured(2, "NVIDIA L4", 23034)
	m.run(markup, 8, 0.1, 168, 0, 1)
	m.price(t, "model,price\nL4,1\n")
	m.Currency, m.History.Warnings = markup, []string{markup}
	for _, options := range []Options{m.Options, {}} {
		r := assessed(t, m.nodes, m.pods, options)
		r.Cluster = markup
		var page strings.Builder
		testcheck.Must(t, r.WritePage(&page))
		for _, unwanted := range []string{"<script", "ZgotmplZ", "NaN", "src=", "href=", "url("} {
			if strings.Contains(page.String(), unwanted) {
				t.Errorf("the page has %q", unwanted)
			}
		}
		if !strings.Contains(page.String(), "would fit on 1 of today") || strings.Contains(page.String(), "packing alone") != (options.History == nil) {
			t.Errorf("got:\n%s", page.String())
		}
	}
}
