package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/plan"
)

// ask is a request, with what the tests know of it apart from placement.
type ask struct {
	text                 string
	count, milli, slices int
	starts               []int
}

var asks = []ask{
	{text: "1", count: 1, milli: 1000}, {text: "2 GPUs", count: 2, milli: 1000}, {text: "4", count: 4, milli: 1000},
	{text: "0.3", count: 1, milli: 300}, {text: "55%", count: 1, milli: 550},
	{text: "1g.10gb", count: 1, slices: 1, starts: []int{0, 1, 2, 3, 4, 5, 6}},
	{text: "9x1g.20gb", count: 9, slices: 2, starts: []int{0, 2, 4, 6}},
	{text: "3 x 2g.20gb", count: 3, slices: 2, starts: []int{0, 2, 4}},
	{text: "nvidia.com/mig-3g.40gb", count: 1, slices: 4, starts: []int{0, 4}},
	{text: "4G.40GB", count: 1, slices: 4, starts: []int{0}},
}

type drawn struct {
	ask
	ready, runtime, deadline, cpu int64
}

func draw(random *rand.Rand, count int, minutes int64) (map[string]drawn, string) {
	jobs, rows := map[string]drawn{}, &strings.Builder{}
	at := func(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }
	for i := range count {
		// The first job marks the plan's start.
		j := drawn{ask: asks[random.IntN(len(asks))], ready: 60 * random.Int64N(minutes) * int64(min(i, 1)), runtime: 60 + 60*random.Int64N(120), cpu: random.Int64N(8000)}
		j.deadline = j.ready + j.runtime + 60*random.Int64N(240)
		jobs[fmt.Sprint(i)] = j
		fmt.Fprintf(rows, "%d,%s,%ds,%s,%s,%d,%[6]d\n", i, at(j.ready), j.runtime, at(j.deadline), j.text, j.cpu)
	}
	return jobs, rows.String()
}

func nodesFile(t testing.TB, gpus int) *plan.Pool {
	rows := "sn,cpu_milli,memory_mib,gpu,model\ncpu-only,16000,16000,0,\n"
	for i := 0; i < gpus; i += 4 {
		rows += fmt.Sprintf("n%d,16000,16000,%d,H100\n", i/4, min(4, gpus-i))
	}
	pool, err := plan.ReadPool(write(t, rows))
	if err != nil {
		t.Fatal(err)
	}
	return pool
}

func TestNoScheduleOverbooksOrStartsEarly(t *testing.T) {
	withLate := 0
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		jobs, rows := draw(random, 1+random.IntN(20), 240)
		gpus := 4 + 4*random.IntN(3)
		schedule := planOn(t, nodesFile(t, gpus), rows)
		audit(t, schedule, jobs, gpus)
		withLate += min(1, len(schedule.Late))

		// The size that a plan names is enough, and its bound is one.
		fewest := *schedule.FewestGPUs
		again := planOn(t, nodesFile(t, fewest), rows)
		audit(t, again, jobs, fewest)
		if len(again.Late) > 0 || fewest < schedule.LowerBoundGPUs || (len(schedule.Late) == 0) != (fewest <= gpus) {
			t.Errorf("late on %d GPUs: %v; on the fewest, %d: %v; the bound is %d", gpus, schedule.Late, fewest, again.Late, schedule.LowerBoundGPUs)
		}
		if t.Failed() {
			t.Fatalf("seed %d:\n%s", seed, rows)
		}
	}
	if withLate == 0 || withLate == 30 {
		t.Errorf("%d of the plans have late jobs, so the draws cover only one case", withLate)
	}
}

func audit(t *testing.T, schedule *plan.Plan, jobs map[string]drawn, gpus int) {
	t.Helper()
	if len(schedule.Jobs) != len(jobs) {
		t.Fatalf("%d of %d jobs are in the plan", len(schedule.Jobs), len(jobs))
	}
	for _, e := range schedule.Jobs {
		j := jobs[e.Name]
		if e.Start.Seconds < j.ready || e.End.Seconds != e.Start.Seconds+j.runtime || len(e.Devices) != j.count ||
			e.LateSeconds != max(0, e.End.Seconds-j.deadline) || slices.Contains(schedule.Late, e.Name) != (e.LateSeconds > 0) {
			t.Errorf("job %s, %+v, has the run %+v", e.Name, j, e.Run)
		}
		// A node is at its fullest when some job starts.
		var cpu int64
		var milli, taken [4]int
		for _, other := range schedule.Jobs {
			if other.Node != e.Node || other.Start.Seconds > e.Start.Seconds || other.End.Seconds <= e.Start.Seconds {
				continue
			}
			o := jobs[other.Name]
			cpu += o.cpu
			for _, d := range other.Devices {
				mask := 0
				if o.slices > 0 {
					mask = (1<<o.slices - 1) << *d.PlacementStart
				}
				milli[d.GPU] += o.milli
				if cpu > 16000 || milli[d.GPU] > 1000 || taken[d.GPU]&mask != 0 || milli[d.GPU] > 0 && taken[d.GPU]|mask != 0 ||
					mask != 0 && !slices.Contains(o.starts, *d.PlacementStart) || 4*int(e.Node[1]-'0')+d.GPU >= gpus {
					t.Errorf("job %s overbooks GPU %d of %s at %s", other.Name, d.GPU, e.Node, e.Start.Text)
				}
				taken[d.GPU] |= mask
			}
		}
	}
}

// BenchmarkPlan has the most jobs, each with a request of its own, ready within an hour or a week.
func BenchmarkPlan(b *testing.B) {
	for name, minutes := range map[string]int64{"hour": 60, "week": 7 * 24 * 60} {
		b.Run(name, func(b *testing.B) {
			_, rows := draw(rand.New(rand.NewPCG(1, 0)), plan.MaxJobs, minutes)
			for b.Loop() {
				schedule := planOn(b, nodesFile(b, 64), rows)
				b.ReportMetric(float64(*schedule.FewestGPUs), "fewest")
				b.ReportMetric(float64(schedule.LowerBoundGPUs), "bound")
			}
		})
	}
}
