package inventory

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/state"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func TestMain(m *testing.M) { simtest.Main(m) }

func TestASurveyNamesAHiddenGPUAndGivesUpOnAHungOne(t *testing.T) {
	m := simtest.New(t, "L4:2")
	root, err := nvidia.FindRoot("/", m.Root)
	m.Must(err)
	journal, err := state.ReadJournal(t.TempDir())
	m.Must(err)

	m.Must(m.HideGPU(1))
	snapshot, err := Survey(t.Context(), root, journal)
	m.Must(err)
	if missing := errors.Join(snapshot.Unreadable...); len(snapshot.GPUs) != 1 || missing == nil || !strings.Contains(missing.Error(), m.GPU(1).PCIBusID) {
		t.Errorf("%d GPUs, and %v", len(snapshot.GPUs), missing)
	}

	m.Must(m.Inject(sim.Fault{Call: sim.AnyCall, GPUs: []int{0}, Hang: true}))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Survey(ctx, root, journal); !errors.Is(err, carve.ErrHung) {
		t.Errorf("with a hung GPU: %v", err)
	}
}
