package plan_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/cli/plan"
)

const header = "name,ready,runtime,deadline,request,cpu_milli,memory_mib\n"

func write(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.csv")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func planOn(t testing.TB, pool *plan.Pool, rows string) *plan.Plan {
	t.Helper()
	jobs, err := plan.Read(write(t, header+rows), "")
	if err != nil {
		t.Fatal(err)
	}
	schedule, err := jobs.Plan(t.Context(), pool)
	if err != nil {
		t.Fatal(err)
	}
	return schedule
}

func poolOf(t testing.TB, gpus int) *plan.Pool {
	t.Helper()
	pool, err := plan.NewPool(gpus, 8)
	if err != nil {
		t.Fatal(err)
	}
	return pool
}

func like(count int, row string) (rows string) {
	for i := range count {
		rows += fmt.Sprintf("job-%d,%s\n", i, row)
	}
	return rows
}

func TestPlans(t *testing.T) {
	type outcome struct {
		Finish, Late, Obstacle string
		Fewest                 int
	}
	four := like(4, "noon,1h,5pm,2")
	for name, test := range map[string]struct {
		rows string
		gpus int
		want outcome
	}{
		"four jobs finish by two on four GPUs, and need two": {four, 4, outcome{Finish: "14:00:00", Fewest: 2}},
		"on two they take turns":                             {four, 2, outcome{Finish: "16:00:00", Fewest: 2}},
		"on one none starts":                                 {four, 1, outcome{Finish: "12:00:00", Fewest: 2, Late: "job-0 job-1 job-2 job-3"}},
		"the pool is too small":                              {like(3, "12:00,1h,13:00,8"), 16, outcome{Finish: "14:00:00", Fewest: 24, Late: "job-2"}},
		"a GPU idles for an urgent job":                      {"long,12:00,4h,20:00,1\nurgent,13:00,1h,14:00,1\n", 1, outcome{Finish: "18:00:00", Fewest: 1}},
		"small jobs do not starve a large one": {"a,12:00,1h,13:00,1\nlarge,12:00,1h,14:00,2\nb,12:00,3h,23:00,1\n", 2,
			outcome{Finish: "17:00:00", Fewest: 2}},
		"seven partitions fill a GPU":        {like(8, "12:00,1h,13:00,1g.10gb"), 1, outcome{Finish: "14:00:00", Fewest: 2, Late: "job-7"}},
		"shares add up":                      {like(4, "12:00,1h,13:00,25%"), 1, outcome{Finish: "13:00:00", Fewest: 1}},
		"a share and a partition keep apart": {"a,12:00,1h,13:00,0.1\nb,12:00,1h,13:00,1g.10gb\n", 2, outcome{Finish: "13:00:00", Fewest: 2}},
		"a plan runs past midnight": {"a,22:00,3h,23:00,1\n", 1,
			outcome{Finish: "01:00:00+1d", Late: "a", Obstacle: `"a" is late even if it starts as soon as it is ready`}},
		"no node is large enough": {"a,12:00,1h,13:00,9\n", 16,
			outcome{Finish: "12:00:00", Late: "a", Obstacle: `"a" fits no node: no node could hold more than 8, even empty`}},
		"zones differ": {"a,2026-03-16T12:00:00+01:00,1h,2026-03-16T12:00:00Z,1\n", 1, outcome{Finish: "2026-03-16T13:00:00+01:00", Fewest: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			schedule := planOn(t, poolOf(t, test.gpus), test.rows)
			got := outcome{Finish: schedule.Finish.Text, Late: strings.Join(schedule.Late, " "), Obstacle: schedule.Obstacle}
			if schedule.FewestGPUs != nil {
				got.Fewest = *schedule.FewestGPUs
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestBadJobsAreRefused(t *testing.T) {
	for rows, want := range map[string]string{
		"a,12:00,90,17:00,1":                            `line 2: runtime is "90": write a duration with its unit`,
		"a,12:00,0s,17:00,1":                            "from 1 second to 366 days",
		"a,12:00,400d,17:00,1":                          "from 1 second to 366 days",
		"a,22:00,1h,02:00,1":                            "give both a date",
		"a,2026-03-16,1h,2026-03-17,1":                  "the start or the end of that day",
		"a,3/2/2026 12:00,1h,3/2/2026 17:00,1":          "--date-order",
		"a,2026-03-16 12:00,1h,17:00,1":                 "give all a date",
		"a,2026-03-16 12:00,1h,2026-03-16T17:00:00Z,1":  "to all or to none",
		"a,2026-03-16 12:00,1h,2062-03-16 17:00,1":      "check the year",
		"a,12:00,1h,17:00,1.5":                          "part of one GPU",
		"a,12:00,1h,17:00,0":                            "more than nothing",
		"a,12:00,1h,17:00,99999999999999999999x1g.10gb": "at most 32",
		"a,12:00,1h,17:00,1g.5gb":                       "write one of 1g.10gb, ",
		"a,12:00,1h,17:00,half":                         "a share as in 0.25 or 25%,",
		",12:00,1h,17:00,1":                             "give the job a name",
		"a,12:00,1h,17:00,1\na,12:00,1h,17:00,1":        "line 2 has that name too",
		like(plan.MaxJobs+1, "12:00,1h,17:00,1"):        "which is the limit",
	} {
		if _, err := plan.Read(write(t, header+rows), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", rows, err, want)
		}
	}
}
