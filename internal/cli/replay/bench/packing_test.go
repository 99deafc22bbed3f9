//go:build linux

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kerf-gpu/kerf/internal/cli/replay"
)

const (
	root    = "../../../../"
	samples = root + "deployments/traces/"
)

func BenchmarkPacking(b *testing.B) {
	b.Run("churn", table(churn))
	b.Run("consolidation", table(consolidation))
	b.Run("node-hours", table(nodeHours))
	b.Run("openb", table(publicTrace))
}

func table(figures func(*testing.B)) func(*testing.B) {
	return func(b *testing.B) {
		fmt.Printf("\n%-66s %8s  %s\n", "Figure", "Measured", "Wanted")
		figures(b)
	}
}

func publicTrace(b *testing.B) {
	dir := os.Getenv("OPENB")
	nodes := filepath.Join(dir, "openb_node_list_gpu_node.csv")
	if _, err := os.Stat(nodes); err != nil {
		b.Fatalf("the other figures need Alibaba's public GPU trace, which is not in this repository (%v). "+
			"Get cluster-trace-gpu-v2023 from github.com/alibaba/clusterdata, and run: make bench-packing OPENB=FOLDER_OF_ITS_CSV_FILES", err)
	}
	podList := func(name string) string { return filepath.Join(dir, "openb_pod_list_"+name+".csv") }
	openb(b, nodes, podList)
	scale(b, nodes, podList("default"))
}

func churn(b *testing.B) {
	for _, mix := range []struct {
		name     string
		accepted float64
	}{{"uniform", 97}, {"small", 97.5}, {"extremes", 96.3}} {
		for _, policy := range []replay.Policy{replay.Kerf, replay.Spread} {
			at := func(load string) result {
				return run(b, samples+"h100-nodes.csv", samples+"mig-"+mix.name+".csv", policy, "--churn", "--seeds=100", "--load="+load)
			}
			busy, half, label := at("0.9"), at("0.5"), fmt.Sprintf("churn %s, %s: ", mix.name, policy)
			held := func(g goal) goal {
				if policy != replay.Kerf {
					return shown
				}
				return g
			}
			check(b, label+"slices accepted, %", *busy.AcceptedPercent, held(atLeast(mix.accepted)))
			for _, profile := range busy.Profiles {
				if profile.Name == "7g.80gb" {
					check(b, label+profile.Name+" accepted, %", profile.AcceptedPercent, held(atLeast(90)))
				} else if policy == replay.Kerf {
					check(b, label+profile.Name+" accepted, %", profile.AcceptedPercent, shown)
				}
			}
			check(b, label+"nodes over fewest, at half load", half.NodesUsed/half.FewestNodes, held(atMost(1.22)))
		}
	}
}

var mixes = []string{"uniform", "small", "extremes"}

// consolidation has every pod movable, and moves that take no time.
func consolidation(b *testing.B) {
	for _, limit := range []struct {
		movesPerHour string
		overFewest   float64
	}{{"10", 1.10}, {"20", 1.07}} {
		for _, mix := range mixes {
			r := run(b, samples+"h100-nodes.csv", samples+"mig-"+mix+".csv", replay.Kerf,
				"--churn", "--consolidate", "--seeds=100", "--load=0.5", "--moves-per-hour="+limit.movesPerHour)
			label := fmt.Sprintf("%s, %s moves an hour: ", mix, limit.movesPerHour)
			check(b, label+"nodes over fewest", r.NodesUsed/r.FewestNodes, atMost(limit.overFewest))
			check(b, label+"evictions per 100 arrivals", 100**r.Evictions/r.RequestedPods, atMost(10))
		}
	}
}

// nodeHours has nodes that boot and linger, and pods that take time to start. Each way must beat the one before.
func nodeHours(b *testing.B) {
	for _, mix := range mixes {
		cheaper := shown
		for _, way := range []struct {
			name   string
			policy replay.Policy
			flags  []string
		}{
			{"spreading", replay.Spread, nil},
			{"packing", replay.Kerf, nil},
			{"consolidating, a third unmovable", replay.Kerf, []string{"--consolidate", "--unmovable=0.333"}},
			{"consolidating, all movable", replay.Kerf, []string{"--consolidate"}},
		} {
			r := run(b, samples+"h100-nodes.csv", samples+"mig-"+mix+".csv", way.policy, append(way.flags, "--churn", "--autoscale", "--seeds=30", "--load=0.5")...)
			label := fmt.Sprintf("%s, %s: ", mix, way.name)
			check(b, label+"node-hours", *r.NodeHours, cheaper)
			check(b, label+"over fewest", *r.NodeHours/r.FewestNodes/replay.MeasuredHours, shown)
			check(b, label+"GPU accepted, %", *r.AcceptedPercent, atLeast(99.9))
			check(b, label+"wait, s", *r.WaitSeconds, shown)
			if r.Evictions != nil {
				check(b, label+"evictions per 100", 100**r.Evictions/r.RequestedPods, atMost(10))
			}
			cheaper = atMost(*r.NodeHours)
		}
	}
}

func openb(b *testing.B, nodes string, podList func(string) string) {
	for _, list := range []struct {
		name string
		// bestFit and fgd are the paper's.
		kerf, bestFit, fgd float64
	}{
		{"default", 95.9, 93.08, 95.39},
		{"gpushare100", 87.6, 85.01, 86.90},
		{"gpuspec33", 95.5, 93.09, 94.55},
		{"multigpu50", 97.3, 95.74, 97.18},
	} {
		pods := podList(list.name)
		kerf, fgd := run(b, nodes, pods, replay.Kerf), run(b, nodes, pods, replay.FGD)
		check(b, list.name+", kerf: allocated, %", kerf.AllocatedPercent, atLeast(list.kerf))
		check(b, list.name+", fgd: allocated, %", fgd.AllocatedPercent, near(list.fgd))
		check(b, list.name+", bestfit: allocated, %", run(b, nodes, pods, replay.BestFit).AllocatedPercent, near(list.bestFit))
		if fgd.MultiGPUPlacedPercent != nil {
			check(b, list.name+", kerf: multi-GPU demand placed, %", *kerf.MultiGPUPlacedPercent, atLeast(*fgd.MultiGPUPlacedPercent-2))
			check(b, list.name+", fgd: multi-GPU demand placed, %", *fgd.MultiGPUPlacedPercent, shown)
		}
	}
}

func scale(b *testing.B, nodes, pods string) {
	measure := func(nodes, pods string) (seconds, mib float64) {
		var times []float64
		for range 3 {
			r := run(b, nodes, pods, replay.Kerf, "--seeds=1")
			times, mib = append(times, r.cpuSeconds), max(mib, r.peakMiB)
		}
		slices.Sort(times)
		return times[1], mib
	}
	seconds, mib := measure(nodes, pods)
	tenfoldSeconds, _ := measure(tenfold(b, nodes), tenfold(b, pods))
	check(b, "default, one seed: CPU time, s", seconds, atMost(10))
	check(b, "default, one seed: peak memory, MiB", mib, atMost(500))
	check(b, "ten times the nodes and pods: times the CPU time", tenfoldSeconds/seconds, atMost(20))
}

// tenfold copies a file with each row ten times, under different names.
func tenfold(b *testing.B, path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		b.Fatal(err)
	}
	header, rows, _ := strings.Cut(strings.TrimSpace(string(content)), "\n")
	out := []byte(header + "\n")
	for row := range strings.SplitSeq(rows, "\n") {
		for i := range 10 {
			out = fmt.Appendf(out, "%d-%s\n", i, row)
		}
	}
	path = filepath.Join(b.TempDir(), "tenfold.csv")
	if err := os.WriteFile(path, out, 0o600); err != nil {
		b.Fatal(err)
	}
	return path
}

type result struct {
	replay.Report
	cpuSeconds, peakMiB float64
}

func run(b *testing.B, nodes, pods string, policy replay.Policy, flags ...string) result {
	args := append([]string{"replay", "--nodes", nodes, "--pods", pods, "--policy", string(policy), "-o", "json"}, flags...)
	var stderr strings.Builder
	command := exec.CommandContext(b.Context(), root+"bin/kerf", args...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		b.Fatalf("%s: %v: %s", command, err, &stderr)
	}
	state := command.ProcessState
	r := result{
		cpuSeconds: (state.UserTime() + state.SystemTime()).Seconds(),
		peakMiB:    float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024,
	}
	if err := json.Unmarshal(out, &r.Report); err != nil {
		b.Fatal(err)
	}
	return r
}

type goal struct {
	text string
	met  func(float64) bool
}

// shown is for a figure that is only there to compare with.
var shown = goal{met: func(float64) bool { return true }}

func atLeast(least float64) goal {
	return goal{fmt.Sprintf("at least %.4g", least), func(v float64) bool { return v >= least }}
}

func atMost(most float64) goal {
	return goal{fmt.Sprintf("at most %.4g", most), func(v float64) bool { return v <= most }}
}

func near(published float64) goal {
	return goal{fmt.Sprintf("within 0.3 of %.2f", published), func(v float64) bool { return v >= published-0.3 && v <= published+0.3 }}
}

func check(b *testing.B, figure string, measured float64, g goal) {
	if !g.met(measured) {
		g.text += "  MISSED"
		b.Errorf("%s is %.3f: %s", figure, measured, g.text)
	}
	fmt.Printf("%-66s %8.3f  %s\n", figure, measured, g.text)
}
