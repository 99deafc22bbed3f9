package nvidia

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

// A GPU is described once, so a wrong answer would last until the next restart.
func TestAFailedQueryIsNotTakenForAMissingAttribute(t *testing.T) {
	machine := simtest.New(t, "H100-80GB:1")
	driver := open(t, machine)
	for _, call := range []string{"Name", "Brand", "Architecture", "CudaComputeCapability", "AddressingMode"} {
		machine.Must(machine.Inject(sim.Fault{Call: "nvmlDeviceGet" + call, Times: 1, Return: hardware.ErrTimeout}))
		if handle, err := driver.Describe(0); err == nil {
			t.Errorf("%s failed, yet the GPU is described as %+v", call, handle.GPU)
		}
	}
}

func TestASensorThatMayNotAskAboutRecoveryStillHearsXIDs(t *testing.T) {
	machine := simtest.New(t, "L4:1")
	handle, err := open(t, machine).Describe(0)
	must(t, err)
	sensor := handle.Sensor()
	defer sensor.Close()
	_, err = sensor.Wait(0)
	must(t, err)
	for _, code := range []hardware.Return{hardware.ErrNoPermission, hardware.ErrTimeout} {
		machine.Must(machine.Inject(sim.Fault{Call: "nvmlDeviceGetFieldValues", Times: 1, Return: code}))
		machine.Must(machine.RaiseXID(0, sim.WholeGPU, 61))
		if recovery, err := sensor.Recovery(); recovery != gpu.RecoveryUnknown || (err == nil) != (code == hardware.ErrNoPermission) {
			t.Errorf("%v: got %q, %v", code, recovery, err)
		}
		if xid, err := sensor.Wait(0); err != nil || xid == nil || xid.Code != 61 {
			t.Errorf("%v: got %v, %v", code, xid, err)
		}
	}
}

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
			handle, err := driver.Describe(0)
			if err != nil {
				machine.Must(machine.ClearFaults())
				handle, err = driver.Describe(0)
			}
			must(t, err)
			if handle.GPU.MIG != tc.mig || handle.GPU.TimeSlicing != tc.timeSlicing {
				t.Errorf("got MIG %v and time slicing %t", handle.GPU.MIG, handle.GPU.TimeSlicing)
			}
		})
	}
}
