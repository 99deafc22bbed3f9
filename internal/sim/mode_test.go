package sim_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

func TestEnablingMIG(t *testing.T) {
	off, pending, on := [2]int{0, 0}, [2]int{0, 1}, [2]int{1, 1}
	tests := map[string]struct {
		boards        string
		busy          bool
		activation    nvml.Return
		now, rebooted [2]int
	}{
		"Hopper":             {"H100-80GB", false, nvml.SUCCESS, on, off},
		"busy Hopper":        {"H100-80GB", true, nvml.ERROR_IN_USE, pending, off},
		"Ampere":             {"A100-40GB:2", false, nvml.SUCCESS, on, on},
		"busy Ampere":        {"A100-40GB:2", true, nvml.ERROR_IN_USE, pending, on},
		"single Ampere":      {"A100-40GB", false, nvml.ERROR_IN_USE, pending, on},
		"passthrough Ampere": {"A100-40GB:2+passthrough", false, nvml.ERROR_RESET_REQUIRED, pending, on},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, tc.boards)
			gpu := r.device(0)
			if tc.busy {
				r.Must(r.Hold(0, sim.WholeGPU, sim.Process{PID: 1}))
			}
			is(t, get(gpu.SetMigMode(1)), tc.activation)
			is(t, mode(gpu), tc.now)
			r.Must(r.Reboot())
			is(t, mode(gpu), tc.rebooted)
		})
	}
}

func TestInstancesBlockDisablingAndDieAtReset(t *testing.T) {
	r := newRig(t, "A30:2+mig")
	gpu := r.device(0)
	must(r.CreateBareInstance(0, "1g.6gb", sim.Anywhere))
	is(t, code(gpu.SetMigMode(0)), nvml.ERROR_IN_USE)
	is(t, mode(gpu), [2]int{1, 1})
	r.Must(r.ResetGPU(0))
	is(t, get(gpu.SetMigMode(0)), nvml.SUCCESS)
}

func TestAVGPUGuestIsFixed(t *testing.T) {
	r := newRig(t, "H100-80GB+vgpu+mig")
	gpu := r.device(0)
	r.Must(r.Reboot())
	is(t, get(gpu.GetVirtualizationMode()), nvml.GPU_VIRTUALIZATION_MODE_VGPU)
	is(t, code(gpu.SetMigMode(0)), nvml.ERROR_NOT_SUPPORTED)
	is(t, get(get(gpu.GetMigDeviceHandleByIndex(0)).GetName()), "NVIDIA H100 80GB HBM3 MIG 7g.80gb")
}

func TestTheMinorMayFollowTheMode(t *testing.T) {
	r := newRig(t, "H100-80GB")
	r.Must(r.SetQuirks(0, hardware.Quirks{MinorFollowsMode: true}))
	is(t, get(r.device(0).SetMigMode(1)), nvml.SUCCESS)
	is(t, get(r.device(0).GetMinorNumber()), 32)
	is(t, r.exists("dev/nvidia0"), false)
	is(t, r.exists("dev/nvidia32"), true)
}

func (r rig) exists(path string) bool {
	r.t.Helper()
	_, err := os.Stat(filepath.Join(r.Root, path))
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	r.Must(err)
	return true
}

func TestComputeMode(t *testing.T) {
	r := newRig(t, "L4,H100-80GB+mig")
	plain, parent := r.device(0), r.device(1)
	is(t, plain.SetComputeMode(nvml.COMPUTEMODE_EXCLUSIVE_PROCESS), nvml.SUCCESS)
	r.Must(r.Hold(0, sim.WholeGPU, sim.Process{PID: 1}))
	is(t, hardware.Code(r.Hold(0, sim.WholeGPU, sim.Process{PID: 2})), hardware.ErrInUse)

	is(t, hardware.Code(r.Hold(1, sim.WholeGPU, sim.Process{PID: 3})), hardware.ErrNotSupported)
	mig := get(r.DeviceGetHandleByUUID(must(r.CreateInstance(1, "1g.10gb", 0)).Compute[0].UUID))
	is(t, parent.SetComputeMode(nvml.COMPUTEMODE_PROHIBITED), nvml.ERROR_NOT_SUPPORTED)
	is(t, mig.SetComputeMode(nvml.COMPUTEMODE_PROHIBITED), nvml.SUCCESS)
	is(t, get(mig.GetComputeMode()), nvml.COMPUTEMODE_PROHIBITED)

	r.Must(r.Reboot())
	is(t, get(plain.GetComputeMode()), nvml.COMPUTEMODE_DEFAULT)
}
