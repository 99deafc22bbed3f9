package nvidia

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

// A GPU is described once, so a wrong answer would last until the next restart.
func TestAPassingErrorIsNotTakenForAnAnswer(t *testing.T) {
	for _, tc := range []struct {
		board, call string
		mig         gpu.MIGSupport
		timeSlicing bool
	}{
		{"H100-80GB:1", "nvmlDeviceGetArchitecture", gpu.MIGSwitchable, true},
		{"H100-80GB:1+vgpu", "nvmlDeviceGetVirtualizationMode", gpu.MIGReadOnly, false},
		{"L4:1", sim.SMICall, gpu.MIGNone, true},
	} {
		t.Run(tc.call, func(t *testing.T) {
			machine := simtest.New(t, tc.board)
			driver := open(t, machine)
			machine.Must(machine.Inject(sim.Fault{Call: tc.call, Return: hardware.ErrUnknown}))
			card, err := driver.Describe(0)
			if err != nil {
				machine.Must(machine.ClearFaults())
				card, err = driver.Describe(0)
			}
			must(t, err)
			if card.GPU.MIG != tc.mig || card.GPU.TimeSlicing != tc.timeSlicing {
				t.Errorf("got MIG %v and time slicing %t", card.GPU.MIG, card.GPU.TimeSlicing)
			}
		})
	}
}
