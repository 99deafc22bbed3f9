package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/internal/sim/boards"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func TestMain(m *testing.M) { simtest.Main(m) }

// execute returns a command's output and error, with runs of space collapsed.
func execute(root, line string) string {
	var out strings.Builder
	cmd := New()
	cmd.SetOut(&out)
	cmd.SetArgs(append(strings.Fields(line), "--root", root))
	if err := cmd.Execute(); err != nil {
		fmt.Fprint(&out, "error: ", err)
	}
	return strings.Join(strings.Fields(out.String()), " ")
}

func TestCommandsShowInTheStatus(t *testing.T) {
	m := simtest.New(t, "H100-80GB:2")
	for _, step := range []struct{ line, want string }{
		{"create 0 1g.10gb", "error: Not Supported: MIG mode is off on GPU 0"},
		{"mig " + m.GPU(0).UUID + " on", "0000:1a:00.0 present on"},
		{"create 0 1g.5gb", `error: Not Supported: H100-80GB has no profile "1g.5gb", only 1g.10gb,`},
		{"create 0 3g.40gb --start 4 --bare", "0 2 3g.40gb 4:4 none"},
		{"create 0 1g.10gb", "0 10 1g.10gb 3:1 MIG-"},
		{"hold 0 42 --instance 10 --memory 512 --busy 80", "0 10 42 512 MiB 80% false"},
		{"destroy 0 10", "error: In use by another client"},
		{"release 0 42", "MIG-"},
		{"destroy 0 10", "none"},
		{"xid 0 94 --instance 10", "error: Not Found"},
		{"xid 0 79", "present"},
		{"recovery 0 reset", "present, needs reset"},
		{"reset 0", "0000:1a:00.0 present off"},
		{"recovery 0 imex-domain", "error: Not Supported: driver 580.95.05 lacks that recovery action"},
		{"fabric stop", "0000:1a:00.0 present off"},
		{"fabric pause", `error: "pause" is not one of start, stop, fail`},
		{"clique none", "error: Not Supported: no GPU reports a fabric"},
		{"clique rack.1", `error: "rack.1" is no clique`},
		{"clique 7b968a6d-c8aa-45e1-9e07-e1e51be99c31.4294967296", `error: "7b968a6d`},
		{"lose 1", "0000:1b:00.0 lost"},
		{"hide 1", "0000:1b:00.0 absent"},
		{"restore 1", "0000:1b:00.0 present"},
		{"renumber", "0 0000:1a:00.0"},
		{"swap-driver 570.86.15", "Driver 570.86.15"},
		{"swap-driver ../x", "error: \"../x\" is not a simulated driver"},
		{"inject nvmlGpuInstanceDestroy --return in_use --gpu 1 --times 2", `GpuInstanceDestroy on GPUs [1] returns "In use by another client" 2 times`},
		{"inject Init --return BAD", "error: unknown NVML return code"},
		{"kill-after 3", "after 3 more changes"},
		{"hide-symbol DeviceGetName", `DeviceGetName returns "Function Not Found"`},
		{"clear", "Driver"},
		{"timing on", "FAULTS realistic timing"},
		{"status -o json", `"driverVersion": "570.86.15"`},
		{"lose 2", `error: no GPU is called "2"`},
		{"lose", "error: usage: kerf-sim lose GPU"},
		{"init", "error: choose the boards with --gpus"},
	} {
		got := execute(m.Root, step.line) + execute(m.Root, "status")
		if !strings.Contains(got, step.want) || strings.HasPrefix(got, "error") != strings.HasPrefix(step.want, "error") {
			t.Errorf("kerf-sim %s: got %q, want %q", step.line, got, step.want)
		}
	}
}

func TestAGPUJoinsACliqueWhenItRegisters(t *testing.T) {
	const clique = "7b968a6d-c8aa-45e1-9e07-e1e51be99c31.32766"
	m := simtest.New(t, "H100-80GB:5")
	for _, step := range []struct {
		line    string
		members int
	}{{"clique " + clique, 0}, {"reset 0", 1}, {"reboot", 5}, {"clique none", 5}, {"reset 0", 4}} {
		if got := execute(m.Root, step.line) + execute(m.Root, "status"); strings.Count(got, "in clique "+clique) != step.members {
			t.Errorf("kerf-sim %s: got %q, want %d GPUs in the clique", step.line, got, step.members)
		}
	}
}

func TestBoardsComeFromTheNodeLabel(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		body, ok := map[string]string{
			"/api/v1/nodes/labelled": `{"metadata":{"labels":{"kerf.dev/simulated-gpus":"A100-40GB.4.mig_L4.2"}}}`,
			"/api/v1/nodes/misspelt": `{"metadata":{"labels":{"kerf.dev/simulated-gpus":"A100.4"}}}`,
			"/api/v1/nodes/plain":    `{"metadata":{}}`,
		}[r.URL.Path]
		if !ok {
			w.WriteHeader(http.StatusForbidden)
			body = `{"kind":"Status","apiVersion":"v1","status":"Failure","message":"may not get nodes","code":403}`
		}
		if _, err := io.WriteString(w, body); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()

	for node, want := range map[string]string{
		"labelled": "A100-40GB:4+mig,L4:2",
		"plain":    "T4:1",
		"misspelt": "label kerf.dev/simulated-gpus of Node misspelt",
		"other":    "may not get nodes",
	} {
		var got string
		if chosen, err := readLabels(t.Context(), rest.Config{Host: server.URL}, node); err != nil {
			got = err.Error()
		} else {
			got = fmt.Sprint(labelledBoards(node, chosen[boards.NodeLabel], "T4"))
		}
		if !strings.Contains(got, want) {
			t.Errorf("Node %s: got %q, want %q", node, got, want)
		}
	}
}
