package replay

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var must = testcheck.Must

const (
	samples    = "../../../deployments/traces/"
	nodeHeader = "sn,cpu_milli,memory_mib,gpu,model\n"
	podHeader  = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,profile,count\n"
)

func readRows(t *testing.T, nodes, pods string) (*Trace, error) {
	t.Helper()
	nodesPath, podsPath := filepath.Join(t.TempDir(), "nodes.csv"), filepath.Join(t.TempDir(), "pods.csv")
	must(t, os.WriteFile(nodesPath, []byte(nodeHeader+nodes), 0o600))
	must(t, os.WriteFile(podsPath, []byte(podHeader+pods), 0o600))
	return Read(nodesPath, podsPath)
}

func replayRows(t *testing.T, nodes, pods string, o Options) *Report {
	t.Helper()
	trace, err := readRows(t, nodes, pods)
	must(t, err)
	report, err := Run(t.Context(), trace, o, func() {})
	must(t, err)
	return report
}

func replaySample(t *testing.T, nodes, pods string, o Options) *Report {
	t.Helper()
	trace, err := Read(samples+nodes, samples+pods)
	must(t, err)
	var steps atomic.Int64
	report, err := Run(t.Context(), trace, o, func() { steps.Add(1) })
	must(t, err)
	if want := int64(o.Seeds * Steps); steps.Load() != want {
		t.Errorf("progress took %d steps, want %d", steps.Load(), want)
	}
	return report
}

func TestAsIsKeepsFileOrder(t *testing.T) {
	got := replayRows(t, "z,8000,1024,2,T4\na,8000,1024,2,h100\n", `half,1000,1,1,500
pair,1000,1,2,1000,t4
slice,1000,1,1,,,3G.40GB,2
big,7500,1,1,1000
`, Options{Policy: FirstFit, Mode: AsIs, Load: 1, Seeds: 1})
	want := Seed{
		Seed: 1,
		Figures: Figures{
			AllocatedPercent: 37.5, AcceptedPercent: new(100 * 1.5 / 4.5), MultiGPUPlacedPercent: new(0.0),
			RequestedPods: 5, PlacedPods: 3, NodesUsed: 2, GPUsUsed: 2, FewestNodes: 1,
			Profiles: []Profile{{"3g.40gb", 100}},
		},
		Assignments: []Assignment{
			{"half", "z", []Device{{0, nil}}},
			{"slice", "a", []Device{{0, new(0)}}},
			{"slice", "a", []Device{{0, new(4)}}},
		},
	}
	if diff := cmp.Diff([]Seed{want}, got.PerSeed); diff != "" {
		t.Error(diff)
	}
}

func TestFillResamplesToTheLoad(t *testing.T) {
	for load, want := range map[float64]float64{0.25: 2, 1.3: 10} {
		got := replayRows(t, "a,1,1,8,T4\n", "p,0,0,1,1000,,,4\n", Options{Policy: Kerf, Mode: Fill, Load: load, Seeds: 2})
		if got.RequestedPods != want || got.PlacedPods != min(want, 8) {
			t.Errorf("load %v: placed %v of %v pods, want %v of %v", load, got.PlacedPods, got.RequestedPods, min(want, 8), want)
		}
	}
}

// Whole GPUs under churn are Erlang's loss system, whose answer is known.
func TestChurnAgreesWithErlang(t *testing.T) {
	const gpus, load = 8, 0.9
	lost := 1.0
	for n := 1; n <= gpus; n++ {
		lost = load * gpus * lost / (float64(n) + load*gpus*lost)
	}
	got := replayRows(t, "a,1,1,8,T4\n", "p,0,0,1,1000\n", Options{Policy: FirstFit, Mode: Churn, Load: load, Seeds: 300})
	for name, figure := range map[string][2]float64{
		"accepted":  {*got.AcceptedPercent, 100 * (1 - lost)},
		"allocated": {got.AllocatedPercent, 100 * load * (1 - lost)},
		"requested": {got.RequestedPods, load * gpus * (lifetimes - warmUp)},
	} {
		if math.Abs(figure[0]-figure[1]) > 1.5 {
			t.Errorf("%s is %.2f, want about %.2f", name, figure[0], figure[1])
		}
	}
}

func TestKerfLeadsOnTheSamples(t *testing.T) {
	for _, c := range []struct {
		nodes, pods string
		options     Options
	}{
		{"nodes.csv", "pods.csv", Options{Policy: Kerf, Mode: Fill, Load: 1.3, Seeds: 4}},
		{"h100-nodes.csv", "mig-small.csv", Options{Policy: Kerf, Mode: Churn, Load: 0.9, Seeds: 1}},
	} {
		kerf := replaySample(t, c.nodes, c.pods, c.options)
		if diff := cmp.Diff(kerf, replaySample(t, c.nodes, c.pods, c.options)); diff != "" {
			t.Errorf("%s: two runs differ: %s", c.pods, diff)
		}
		for _, c.options.Policy = range []Policy{BestFit, FirstFit, Spread} {
			other := replaySample(t, c.nodes, c.pods, c.options)
			if other.RequestedPods != kerf.RequestedPods || other.AllocatedPercent >= kerf.AllocatedPercent {
				t.Errorf("%s: %s allocates %.2f%% from %v pods, and kerf %.2f%% from %v",
					c.pods, other.Policy, other.AllocatedPercent, other.RequestedPods, kerf.AllocatedPercent, kerf.RequestedPods)
			}
		}
	}
}

func TestBadTraces(t *testing.T) {
	const node, pod = "a,1,1,1,H100\n", "p,1,1,1,1000\n"
	for name, c := range map[string]struct{ nodes, pods, want string }{
		"node twice":      {node + node, pod, `nodes.csv, line 3: sn is "a": line 2 has that name too`},
		"no GPUs":         {"a,1,1,0,\n", pod, "no node has a GPU"},
		"huge node":       {"a,1,1,33,T4\n", pod, "write a number from 0 to 32"},
		"no GPU pods":     {node, "p,1,1,0,0\n", "no pod asks for a GPU"},
		"no size":         {node, "p,1,1,1\n", `pods.csv, line 2: gpu_milli is "": write 1000 for whole GPUs`},
		"share of no GPU": {node, "p,1,1,0,500\n", `num_gpu is "0": the pod has a profile or gpu_milli`},
		"share too large": {node, "p,1,1,1,1001\n", "write a number from 1 to 1000"},
		"unknown profile": {node, "p,1,1,1,,,1g.5gb\n", `profile is "1g.5gb": write one of 1g.10gb,`},
		"no H100":         {"a,1,1,1,T4\n", "p,1,1,1,,,1g.10gb\n", "only nodes of the model H100"},
		"too many pods":   {node, pod + "p,1,1,1,1000,,,1000000\n", "line 3: the counts add up to more than 1000000"},
	} {
		if _, err := readRows(t, c.nodes, c.pods); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want an error with %q", name, err, c.want)
		}
	}
}

func TestRunStopsEarly(t *testing.T) {
	trace, err := readRows(t, "a,1,1,32,T4\n", "tiny,0,0,1,1\n")
	must(t, err)
	_, err = Run(t.Context(), trace, Options{Policy: Kerf, Mode: Churn, Load: 2, Seeds: 1}, func() {})
	if err == nil || !strings.Contains(err.Error(), "about 1280000 pods a seed") {
		t.Errorf("got %v, want too many pods", err)
	}
	for _, mode := range []Mode{Fill, Churn} {
		ctx, cancel := context.WithCancel(t.Context())
		if _, err := Run(ctx, trace, Options{Policy: Kerf, Mode: mode, Load: 0.1, Seeds: 1}, cancel); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v, want it canceled", mode, err)
		}
	}
}
