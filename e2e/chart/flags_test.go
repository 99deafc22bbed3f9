package chart

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/sim/boards"
	"github.com/kerf-gpu/kerf/internal/sim/release"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// A program that accepts its flags goes on to the API server, and fails there.
func TestTheSchemaRefusesWhatAProgramWould(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	testcheck.Must(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `{kind: Config, apiVersion: v1, current-context: none,
  contexts: [{name: none, context: {cluster: none}}], clusters: [{name: none, cluster: {server: %q}}]}`, server.URL), 0o600))
	programs := map[string]struct{ kubeconfig, end string }{
		"kerf-controller": {kubeconfig, "the API server must be reachable"},
		"kerf-plugin":     {kubeconfig + "-absent", "find the API server"},
	}
	paths := []string{
		"health.quiet", "health.xids", "metrics.sampleInterval", "sizes.replacedSchedulers", "logLevel", "consolidation.interval", "consolidation.cooldown",
		"consolidation.fenceTimeout", "consolidation.idleAfter", "consolidation.movesPerHour", "consolidation.movesPerStep",
	}
	// With each, the number of values that should take it.
	for _, tc := range []struct {
		value  any
		takers int
	}{
		{"0s", 4}, {"199ms", 3}, {"999ms", 4}, {"1s", 5}, {"2s", 5}, {"0.01m", 3}, {"3s", 6}, {"1h30m", 5}, {"24h", 5}, {"24h1s", 4}, {"1441m", 4}, {"86401s", 4},
		{"9999999h", 0}, {"1d", 0}, {0, 1}, {101, 1}, {1001, 0}, {[]string{`a"b`}, 0}, {map[string]string{"109": "reset"}, 1},
	} {
		t.Run(fmt.Sprint(tc.value), func(t *testing.T) {
			t.Parallel()
			admitted, objects := admit(t, values{"fullnameOverride": "kerf", "scaler.enabled": true}, everywhere(paths, tc.value))
			if len(admitted) != tc.takers {
				t.Errorf("admitted %v, want %d values", admitted, tc.takers)
			}
			for name, program := range programs {
				args := append([]string{"--kubeconfig=" + program.kubeconfig}, podsOf(t, objects)[name].Spec.Containers[0].Args...)
				if output, _ := exec.CommandContext(t.Context(), "../../bin/"+name, args...).CombinedOutput(); !strings.Contains(string(output), program.end) {
					t.Errorf("%s %v: %s", name, args, output)
				}
			}
		})
	}
}

func TestTheSchemaKnowsTheSimulatorsBoardsAndDrivers(t *testing.T) {
	t.Parallel()
	for _, gpus := range []string{strings.Join(boards.Models(), ","), "a30:2+mig+pairs, V100+pairs+vgpu", "H100", "L4:33", "L4:20,T4:13", "A30,L4:2+mig", "T4+pairs", "A30+vgpu+passthrough"} {
		_, want := boards.Parse(gpus)
		if _, got := template(t, chartDir, values{"simulator.gpus": gpus}.file(t)); (got == nil) != (want == nil) {
			t.Errorf("%s: the chart says %v, and the simulator %v", gpus, got, want)
		}
	}
	drivers := []any{560, "580.95", "58.1"}
	for _, generation := range release.Generations {
		drivers = append(drivers, generation.Branch)
	}
	for _, driver := range drivers {
		_, want := release.Parse(fmt.Sprint(driver))
		if _, got := template(t, chartDir, values{"simulator.driver": driver}.file(t)); (got == nil) != (want == nil) {
			t.Errorf("%v: the chart says %v, and the simulator %v", driver, got, want)
		}
	}
}
