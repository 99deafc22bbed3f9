package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/boards"
)

func TestDiscoverPrintsSlicesThatTheServerAccepts(t *testing.T) {
	e := use(t)
	for _, gpus := range []string{"RTX-PRO-6000-Blackwell:16", strings.Join(boards.Models(), ":1,") + ":1,A30:1+mig,A100-80GB:1+mig,H200:1+mig+vgpu"} {
		root := filepath.Join(t.TempDir(), "driver")
		harness.Run(t, "bin/kerf-sim", "init", "--root", root, "--gpus", gpus)
		slices := harness.Run(t, "bin/kerf-plugin", "discover", "--driver-root", root, "--node-name", "imagined")

		accepted, err := e.Feed(t.Context(), slices, "create", "--dry-run=server", "--output=yaml")
		e.must(err)
		machine, err := sim.Open(root)
		e.must(err)
		state, err := machine.Snapshot()
		e.must(err)
		e.must(machine.Close())
		for _, g := range state.GPUs {
			if !strings.Contains(accepted, g.UUID) {
				t.Errorf("%s: GPU %d is missing", gpus, g.Index)
			}
		}
		if state.Changes() != 0 {
			t.Errorf("%s: discover changed the hardware", gpus)
		}
	}
}
