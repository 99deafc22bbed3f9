package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func runPlan(t *testing.T, jobs string, args ...string) (output string, code int) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "jobs.csv")
	if err := os.WriteFile(path, []byte(jobs), 0o600); err != nil {
		t.Fatal(err)
	}
	stdout, stderr, code := run(t, append([]string{"kerf", "plan", "--jobs", path}, args...)...)
	return stdout + stderr, code
}

const crowded = "Name;Ready;Runtime;Deadline;Request\nfirst;12:00;1h;13:00;4g.40gb\n\"se\tcond\";12:00;2 hours;14:00;0,5\nwide;12:00;1h;17:00;2\n"

func TestPlanText(t *testing.T) {
	const want = `JOB         START     END       NODE    GPUS         TIMELINE
first       12:00:00  13:00:00  node-1  0 (4g.40gb)  |##########                    |
"se\tcond"  13:00:00  15:00:00  node-1  0 (50%)      |..........##########!!!!!!!!!!|

GPUs                 1
Finished             15:00:00
Fewest GPUs on time  2
Late jobs            2 of 3
  "se\tcond"         due at 14:00:00, late by 1h0m0s
  wide               never starts: no node could hold more than 1, even empty
`
	got, code := runPlan(t, crowded, "--gpus=1")
	if diff := cmp.Diff(want, got); code != 0 || diff != "" {
		t.Errorf("exit code %d (-want +got):\n%s", code, diff)
	}
}

// Scripts depend on these names.
func TestPlanJSON(t *testing.T) {
	const noon, one = `{"time":"12:00:00","seconds":0}`, `{"time":"13:00:00","seconds":3600}`
	const want = `{"gpus":1,"start":` + noon + `,"finish":` + one + `,"fewestGPUs":1,"lowerBoundGPUs":1,"late":[],"jobs":[{"name":"a","ready":` + noon +
		`,"deadline":` + one + `,"start":` + noon + `,"end":` + one + `,"lateSeconds":0,"node":"node-1",` +
		`"devices":[{"gpu":0,"gpuMilli":500,"profile":"4g.40gb","placementStart":0}]}]}`
	got, code := runPlan(t, "name,ready,runtime,deadline,request\na,12:00,1h,13:00,4g.40gb\n", "--gpus=1", "-o", "json")
	if diff := cmp.Diff(want, strings.Join(strings.Fields(got), "")); code != 0 || diff != "" {
		t.Errorf("exit code %d (-want +got):\n%s", code, diff)
	}
}

func TestPlanSampleAndFlags(t *testing.T) {
	sample, err := os.ReadFile("../../deployments/queues/jobs.csv")
	if err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"--gpus=2": "Late jobs            0 of 6",
		"--nodes=../../deployments/traces/h100-nodes.csv": "Fewest GPUs on time  2\n",
		"":                           "[gpus nodes] is required",
		"--gpus=10001":               "give 1 to 10000",
		"--gpus=1 --gpus-per-node=0": "give 1 to 32",
		"--gpus=1 --date-order=us":   "choose dmy or mdy",
	} {
		if got, _ := runPlan(t, string(sample), strings.Fields(args)...); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", args, got, want)
		}
	}
}
