//go:build linux

package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/size"
	"github.com/kerf-gpu/kerf/internal/cli/size/sizetest"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	mostGapPercent = 2
	mostSeconds    = 10
)

func BenchmarkSize(b *testing.B) {
	b.Run("generated", generated)
	b.Run("parvagpu", published)
	b.Run("drawn-from-parvagpu", drawn)
}

func generated(b *testing.B) {
	printHeader()
	for _, model := range gpu.Models() {
		var t tally
		for _, curve := range sizetest.Curves {
			for _, gpus := range []float64{4, 12, 25, 45, 90, 180} {
				for _, services := range []int{1, 3, 10, 30, 100, 300, 800} {
					if float64(services) <= 5*gpus {
						scenario := sizetest.Scenario{Model: model, Curve: curve, Services: services, GPUs: gpus, Seed: uint64(t.scenarios)}
						rows, needs := scenario.Generate()
						t.run(b, scenario.String(), model, rows, needs)
					}
				}
			}
		}
		t.print(model.Name)
	}
}

func published(b *testing.B) {
	fmt.Printf("\n%-10s %6s %6s %6s %8s\n", "Scenario", "GPUs", "Wanted", "Bound", "CPU, s")
	for i, fewest := range []int{2, 3, 5, 7, 12, 15} {
		start := cpuSeconds(b)
		model, rows := parvaGPU(b)
		measured, err := size.NewMeasured(model, rows)
		if err != nil {
			b.Fatal(err)
		}
		needs, err := measured.ReadNeeds(filepath.Join(os.Getenv("PARVAGPU"), fmt.Sprintf("services-%d.csv", i+1)))
		if err != nil {
			b.Fatal(err)
		}
		plan := solve(b, model, rows, needs)
		seconds := cpuSeconds(b) - start
		fmt.Printf("%-10d %6d %6d %6d %8.3f\n", i+1, plan.GPUs, fewest, plan.LowerBound, seconds)
		if plan.GPUs != fewest || seconds > 1 {
			b.Errorf("scenario %d takes %d GPUs and %.2f s, want %d within a second", i+1, plan.GPUs, seconds, fewest)
		}
	}
}

// drawn gives copies of the measured models rates and latencies of their own.
func drawn(b *testing.B) {
	model, measured := parvaGPU(b)
	printHeader()
	for _, services := range []int{2, 11, 40, 150, 600} {
		var t tally
		for seed := range uint64(40) {
			random := rand.New(rand.NewPCG(seed, uint64(services)))
			gpus := 5 * math.Pow(30, random.Float64())
			var rows []measurements.Row
			var needs []size.Need
			for i := range services {
				like, name := measured[random.IntN(len(measured))], fmt.Sprint("service-", i)
				for _, row := range measured {
					if row.Service == like.Service && row.LatencyMS <= like.LatencyMS {
						row.Service = name
						rows = append(rows, row)
					}
				}
				perGPU := like.Rate * gpu.MostComputeSlices / float64(like.Size[0]-'0')
				needs = append(needs, size.Need{Name: name, Rate: perGPU * gpus / float64(services) * random.ExpFloat64(), LatencyMS: like.LatencyMS})
			}
			t.run(b, fmt.Sprintf("%d services, seed %d", services, seed), model, rows, needs)
		}
		t.print(fmt.Sprintf("%d services", services))
	}
}

func parvaGPU(b *testing.B) (gpu.Model, []measurements.Row) {
	rows, err := measurements.Read(filepath.Join(os.Getenv("PARVAGPU"), "measurements.csv"))
	if err != nil {
		b.Fatalf("these figures need ParvaGPU's measurements, which are not in this repository (%v). "+
			"Rearrange those of github.com/MunQ-Lee/ParvaGPU_SC24 as measurements.csv and services-1.csv to services-6.csv, and set PARVAGPU to their folder", err)
	}
	model, _ := gpu.LookupModel("A100-80GB")
	return model, rows
}

func solve(b *testing.B, model gpu.Model, rows []measurements.Row, needs []size.Need) *size.Plan {
	measured, err := size.NewMeasured(model, rows)
	if err != nil {
		b.Fatal(err)
	}
	plan, err := measured.Plan(b.Context(), needs, 0, size.Weighted, func(int) {})
	if err != nil {
		b.Fatal(err)
	}
	return plan
}

// tally sums up a family of scenarios. The gap is to the lower bound, so that to the optimum is no larger.
type tally struct {
	scenarios, proven, mostGPUs    int
	worstGap, seconds, mostSeconds float64
}

func (t *tally) run(b *testing.B, name string, model gpu.Model, rows []measurements.Row, needs []size.Need) {
	start := cpuSeconds(b)
	plan := solve(b, model, rows, needs)
	seconds, gap := cpuSeconds(b)-start, 100*float64(plan.GPUs-plan.LowerBound)/float64(plan.LowerBound)
	if gap > mostGapPercent || seconds > mostSeconds {
		b.Errorf("%s: %d GPUs over a bound of %d in %.2f s, want within %d%% and %d s", name, plan.GPUs, plan.LowerBound, seconds, mostGapPercent, mostSeconds)
	}
	if t.scenarios++; gap == 0 {
		t.proven++
	}
	t.mostGPUs, t.worstGap = max(t.mostGPUs, plan.GPUs), max(t.worstGap, gap)
	t.seconds, t.mostSeconds = t.seconds+seconds, max(t.mostSeconds, seconds)
}

func printHeader() {
	fmt.Printf("\n%-24s %9s %14s %10s %13s %12s %12s\n", "", "Scenarios", "Proven fewest", "Most GPUs", "Worst gap, %", "Mean CPU, s", "Most CPU, s")
}

func (t *tally) print(name string) {
	fmt.Printf("%-24s %9d %14d %10d %13.2f %12.3f %12.3f\n", name, t.scenarios, t.proven, t.mostGPUs, t.worstGap, t.seconds/float64(t.scenarios), t.mostSeconds)
}

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
