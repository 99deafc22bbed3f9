package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/internal/cli/measure"
)

// measureArgs load a model that needs 12 GiB, and serves 20 requests a second on an H100's 2g.20gb.
func measureArgs(t *testing.T, more ...string) []string {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"prompt.json": `{"messages": [{"role": "user", "content": "hello"}]}`,
		"model.yaml": fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: model, namespace: serving}, spec: {
			selector: {matchLabels: {app: model}}, template: {metadata: {labels: {app: model}}, spec: {containers: [{
			name: main, image: %q, command: [kerf-sim, serve, --rate=82.5, --memory=12288, --tokens=2], ports: [{containerPort: 8000}],
			resources: {limits: {nvidia.com/gpu: 1}}}]}}}}`, image.KerfName),
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(text, "\t", " ")), 0o600))
	}
	return append([]string{
		"measure", "-f", filepath.Join(dir, "model.yaml"), "--board=H100", "--stream", "--body", filepath.Join(dir, "prompt.json"),
		"--latency=5s", "--measurements", filepath.Join(dir, "rows.csv"),
	}, more...)
}

func expectNothingMeasuring(t *testing.T) {
	t.Helper()
	if left := kubectl(t, "get", "namespaces,pods,secrets,resourceclaimtemplates", "-A", "-l", "kerf.dev/measurement", "-o", "name"); strings.Contains(left, "/") {
		t.Errorf("left behind:\n%s", left)
	}
}

func TestMeasureStreamsAndGoesOnAfterACrash(t *testing.T) {
	report := decode[measure.Report](t, kerf(t, measureArgs(t, "--sizes=1g.10gb,2g.20gb", "--step=500ms", "-o=json")...).expect(t, 0))
	small, fits := report.Results[0], report.Results[1]
	if !strings.Contains(small.Problem, "12288 MiB") || small.Measured {
		t.Errorf("the size that is too small: %+v", small)
	}
	// A busy machine lowers the rate, and hides a little of a queue's growth.
	if fits.RatePerSecond < 1 || fits.RatePerSecond > 25 || fits.LatencyMS < 50 || fits.GPUFraction != (2.0/7+2.0/8)/2 || !report.Simulated {
		t.Errorf("the size that serves 20 a second: %+v", fits)
	}
	expectNothingMeasuring(t)
}

func TestMeasureCleansUpAfterAnInterrupt(t *testing.T) {
	repo, err := cluster.RepoRoot()
	must(t, err)
	var output strings.Builder
	command := exec.CommandContext(t.Context(), filepath.Join(repo, "bin", "kerf"), measureArgs(t, "--sizes=2g.20gb", "--step=10m", "--same-namespace")...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), "KUBECONFIG="+use(t).Kubeconfig()), &output, &output
	must(t, command.Start())
	eventually(t, func() error {
		if pods := kubectl(t, "get", "pods", "-n", "serving", "-l", "kerf.dev/measurement"); strings.Count(pods, "Running") != 2 {
			return fmt.Errorf("the replica and the generator are not both running:\n%s", pods)
		}
		return nil
	})
	must(t, command.Process.Signal(syscall.SIGTERM))
	_ = command.Wait() // The exit code is checked.
	result{stdout: output.String(), code: command.ProcessState.ExitCode()}.expect(t, 1, "interrupted")
	expectNothingMeasuring(t)
}
