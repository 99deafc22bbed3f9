package measurements_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

func read(t *testing.T, content string) ([]measurements.Row, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "measurements.csv")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return measurements.Read(path)
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	want := []measurements.Row{
		{Service: `chat, "large"`, Size: "1g.10gb+me", Batch: 8, Processes: 2, Rate: 1.234, LatencyMS: 12.5, Line: 2},
		{Service: "embed", Size: measurements.Whole, Line: 3},
	}
	var file strings.Builder
	if err := measurements.Write(&file, want); err != nil {
		t.Fatal(err)
	}
	got, err := read(t, file.String())
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff, err)
	}
}

func TestBadRows(t *testing.T) {
	for row, want := range map[string]string{
		",gpu,1,1,1":       "name the service",
		"a,0.5,1,1,1":      "write a MIG profile",
		"a,gpu,0,1,1":      "batch is",
		"a,gpu,1,-1,1":     "rate is",
		"a,gpu,1,1e-300,1": "at least 0.000001",
		"a,gpu,1,1,":       "latency_ms is",
	} {
		if _, err := read(t, "service,profile,batch,rate,latency_ms\n"+row); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", row, err, want)
		}
	}
}

func TestEveryProfileIsASize(t *testing.T) {
	for _, model := range gpu.Models() {
		for _, p := range model.GPU().Profiles {
			for _, text := range []string{p.Name, "MIG " + strings.ToUpper(p.Name), "nvidia.com/mig-" + strings.Replace(p.Name, "+", ".", 1)} {
				if size, err := measurements.ParseSize(text); string(size) != p.Name {
					t.Errorf("%s gives %q and %v", text, size, err)
				}
			}
		}
	}
}
