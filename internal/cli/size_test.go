package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const sizeMeasurements = `chat,3g.40gb,8,1,30,90
chat,3g.40gb,16,1,45,180
chat,gpu,8,1,50,60
Text Embed,1g.10gb,4,2,100,20
draw,gpu,1,1,2,900
broken,1g.10gb,1,1,0,0
`

// runSize takes the rows of the services, and those of further files of measurements.
func runSize(t *testing.T, args, services string, more ...string) (stdout, stderr string, code int) {
	t.Helper()
	line, dir := []string{"kerf", "size", "--board", "A100-80GB"}, t.TempDir()
	add := func(flag, content string) {
		path := filepath.Join(dir, fmt.Sprint(len(line), ".csv"))
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		line = append(line, flag, path)
	}
	add("--services", "service,rate,latency_ms\n"+services)
	for _, rows := range append(more, sizeMeasurements) {
		add("--measurements", "service,profile,batch,processes,rate,latency_ms\n"+rows)
	}
	return run(t, append(line, strings.Fields(args)...)...)
}

// Scripts depend on these names.
func TestSizeJSON(t *testing.T) {
	const want = `{"board":"A100-80GB","product":"A100-80GB","headroomPercent":0,"routing":"weighted","gpus":2,"lowerBound":2,"services":[` +
		`{"name":"chat","rate":30,"latencyMs":90,"providedRate":30,"replicas":[{"profile":"3g.40gb","batch":8,"processes":1,"count":1,"rate":30,"latencyMs":90}]},` +
		`{"name":"draw","rate":1,"latencyMs":900,"providedRate":2,"replicas":[{"profile":"gpu","batch":1,"processes":1,"count":1,"rate":2,"latencyMs":900}]}],` +
		`"layouts":[{"count":1,"whole":"draw"},{"count":1,"partitions":[{"profile":"3g.40gb","start":4,"service":"chat"}]}]}`
	stdout, stderr, code := runSize(t, "--headroom 0 -o json", "chat,30,90\ndraw,1,900")
	if diff := cmp.Diff(want, strings.Join(strings.Fields(stdout), "")); diff != "" || code != 0 || stderr != "" {
		t.Error(diff, code, stderr)
	}
}

func TestAMeasuredServiceIsNoRowOfTotals(t *testing.T) {
	const services = "chat,20,100\nText Embed,30,100\nsum,50,100"
	for measured, want := range map[string]bool{"sum,3g.40gb,8,1,30,90": true, "other,3g.40gb,8,1,30,90": false} {
		stdout, stderr, code := runSize(t, "", services, "a,3g.40gb,8,1,30,90\n"+measured)
		if planned := strings.Contains(stdout, "\nsum "); planned != want || code != 0 {
			t.Errorf("with the row %s, the exit code is %d, after:\n%s%s", measured, code, stdout, stderr)
		}
	}
}

func TestSizeText(t *testing.T) {
	const want = `SERVICE    NEEDS/S  GETS/S  REPLICAS     BATCH  PROCESSES  EACH/S  LATENCY(ms)
CHAT       50       60      2 x 3g.40gb  8      1          30      90 of 100
textembed  600      800     8 x 1g.10gb  4      2          100     20 of 25
retired    0        0       none

GPUS  EACH HOLDS
2     textembed (4 x 1g.10gb), CHAT (3g.40gb)

2 A100-80GB GPUs, with 20% headroom above each rate. No plan has fewer: the lower bound is 2.
`
	stdout, stderr, code := runSize(t, "", "CHAT,50,100\ntextembed,600,25\nretired,0,1")
	if diff := cmp.Diff(want, stdout); diff != "" || code != 0 {
		t.Error(diff, code, stderr)
	}
}

func TestSizeSaysWhatIsWrong(t *testing.T) {
	for name, c := range map[string]struct {
		args, services string
		more           []string
		code           int
		want           []string
	}{
		"too slow":        {"", "draw,1,900\nchat,1,50", nil, 3, []string{"can serve 1 service", "chat: it may take 50 ms, and the nearest row takes 60 ms: gpu with batch 8"}},
		"too slow, JSON":  {"-o json", "chat,1,50", nil, 3, []string{`"unserved"`, `"nearest"`, `"latencyMs": 60`}},
		"misspelt":        {"", "text embd,1,50", nil, 3, []string{"did you mean Text Embed?"}},
		"serves nothing":  {"", "broken,1,50", nil, 3, []string{"its rate is 0 in every row"}},
		"escape in name":  {"", "a\x1b[2J,1,50", nil, 3, []string{`"a\x1b[2J": it has no measurement`}},
		"some other size": {"--board L4", "chat,1,100\ntextembed,1,50", nil, 3, []string{"Warning: 4 measurements are left out, as the L4 has no 1g.10gb, 3g.40gb", "textembed: it was measured only on sizes"}},
		"repeated row":    {"--headroom 0", "draw,2,950", []string{"DRAW,gpu,1,1,1,800\ndraw,gpu,1,1,3,950"}, 0, []string{"Warning: 2 measurements are repeated", "2 x gpu", "950 of 950"}},
		"repeated name":   {"", "chat,1,100\nChat,2,100", nil, 1, []string{`line 3: service is "Chat": line 2 has it too`}},
		"which A100":      {"--board A100", "chat,1,100", nil, 2, []string{"choose from A100-40GB, A100-80GB"}},
		"factor":          {"--headroom 0.2", "chat,1,100", nil, 2, []string{"write 20% or 0.2%"}},
	} {
		t.Run(name, func(t *testing.T) {
			stdout, stderr, code := runSize(t, c.args, c.services, c.more...)
			for _, want := range c.want {
				if code != c.code || !strings.Contains(stdout+stderr, want) {
					t.Errorf("exit code %d and %s%s, want %d and %s", code, stdout, stderr, c.code, want)
				}
			}
		})
	}
}
