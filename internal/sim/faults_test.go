package sim_test

import (
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

func TestAFaultStrikesTheChosenCalls(t *testing.T) {
	r := newRig(t, "H100-80GB:2")
	r.Must(r.Inject(sim.Fault{Call: "nvmlDeviceGetPciInfo_v3", GPUs: []int{1}, Skip: 1, Times: 2, Return: hardware.ErrUnknown}))
	for _, want := range []nvml.Return{nvml.SUCCESS, nvml.ERROR_UNKNOWN, nvml.ERROR_UNKNOWN, nvml.SUCCESS} {
		is(t, code(r.device(0).GetPciInfo()), nvml.SUCCESS)
		is(t, code(r.device(1).GetPciInfo()), want)
	}

	r.Must(r.Inject(sim.Fault{Call: "devicesetmigmode", Times: 1, Return: hardware.ErrNoPermission}))
	is(t, code(r.device(0).SetMigMode(1)), nvml.ERROR_NO_PERMISSION)
	is(t, r.Changes(), 0)

	r.Must(r.Inject(sim.Fault{Call: "DeviceSetMigMode", Activation: true, Return: hardware.ErrNotSupported}))
	is(t, get(r.device(0).SetMigMode(1)), nvml.ERROR_NOT_SUPPORTED)
	is(t, mode(r.device(0)), [2]int{0, 1})
}

func TestFaultsThatCouldNeverStrikeAreRefused(t *testing.T) {
	r := newRig(t, "L4")
	for want, fault := range map[string]sim.Fault{
		"similar are DeviceSetMigMode": {Call: "SetMigMode", Hang: true},
		"no GPU 1":                     {Call: sim.AnyCall, Hang: true, GPUs: []int{1}},
		"needs a return code":          {Call: "Init"},
	} {
		if err := r.Inject(fault); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Inject(%+v) = %v, want an error containing %q", fault, err, want)
		}
	}
}

func TestAHungGPUDelaysNoOther(t *testing.T) {
	r := newRig(t, "H100-80GB:2+mig")
	hung, healthy := r.device(0), r.device(1)
	r.Must(r.Inject(sim.Fault{Call: sim.AnyCall, GPUs: []int{0}, Hang: true}))
	done := make(chan error, 1)
	go func() { done <- cycle(hung, 0) }()
	for r.State().Faults.Armed[0].Matched == 0 {
		runtime.Gosched()
	}
	r.Must(cycle(healthy, 0))
	is(t, [2]int{len(done), r.GPU(0).Changes}, [2]int{})

	r.Must(r.ClearFaults())
	r.Must(<-done)
}

func TestRealisticTimingSlowsChanges(t *testing.T) {
	r := newRig(t, "H100-80GB+mig")
	r.Must(r.SetRealisticTiming(true))
	start := time.Now()
	r.Must(cycle(r.device(0), 0))
	// A lower bound holds however slow the machine is.
	is(t, time.Since(start) >= 245*time.Millisecond, true)
}

func TestAHiddenSymbolCannotBeLookedUp(t *testing.T) {
	const symbol = "nvmlDeviceGetAddressingMode"
	r := newRig(t, "L4")
	get(r.device(0).GetAddressingMode())
	r.Must(r.HideSymbol(symbol))
	is(t, r.Extensions().LookupSymbol(symbol) != nil, true)
	is(t, r.Extensions().LookupSymbol("nvmlDeviceGetName"), nil)
	is(t, code(r.device(0).GetAddressingMode()), nvml.ERROR_FUNCTION_NOT_FOUND)
	r.Must(r.ClearFaults())
	is(t, r.Extensions().LookupSymbol(symbol), nil)
}

func TestLostAndLateGPUs(t *testing.T) {
	r := newRig(t, "L4:2")
	first, second := r.device(0), r.device(1)
	r.Must(r.LoseGPU(0))
	is(t, get(r.DeviceGetCount()), 2)
	is(t, code(r.DeviceGetHandleByIndex(0)), nvml.ERROR_GPU_IS_LOST)
	is(t, code(first.GetName()), nvml.ERROR_GPU_IS_LOST)

	r.Must(r.HideGPU(0))
	is(t, [2]int{get(r.DeviceGetCount()), get(second.GetIndex())}, [2]int{1, 0})
	is(t, [2]bool{r.exists("dev/nvidia1"), r.exists("sys/bus/pci/devices/0000:1a:00.0")}, [2]bool{false, true})

	r.Must(r.RestoreGPU(0))
	is(t, get(first.GetIndex()), 0)
	is(t, r.exists("dev/nvidia1"), true)
}

func TestRenumberingMovesTheFiles(t *testing.T) {
	r := newRig(t, "A30:3+mig")
	must(r.CreateInstance(0, "1g.6gb", 0))
	r.Must(r.RenumberMinors())
	for i, want := range []int{0, 2, 1} {
		is(t, get(r.device(i).GetMinorNumber()), want)
	}
	is(t, [3]bool{r.exists("dev/nvidia0"), r.exists("dev/nvidia1"), r.exists("dev/nvidia2")}, [3]bool{true, true, true})
	is(t, r.exists("proc/driver/nvidia/capabilities/gpu0/mig/gi3/ci0/access"), true)
	is(t, r.exists("proc/driver/nvidia/capabilities/gpu1/mig/gi3"), false)
}

func recovery(device nvml.Device) nvml.FieldValue {
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	return get(fields, device.GetFieldValues(fields))[0]
}

func TestADriverSwapNeedsANewSession(t *testing.T) {
	r := newRig(t, "L4")
	r.Must(r.SwapDriver("550.54.15"))
	is(t, code(r.DeviceGetCount()), nvml.ERROR_LIB_RM_VERSION_MISMATCH)
	is(t, [2]bool{r.exists("usr/lib64/libcuda.so.550.54.15"), r.exists("usr/lib64/libcuda.so." + sim.DriverVersion)}, [2]bool{true, false})

	is(t, r.Shutdown(), nvml.SUCCESS)
	is(t, r.Init(), nvml.SUCCESS)
	is(t, get(r.SystemGetDriverVersion()), "550.54.15")
	is(t, nvml.Return(recovery(r.device(0)).NvmlReturn), nvml.ERROR_NOT_SUPPORTED)
}

func TestRecoveryActions(t *testing.T) {
	r := newRig(t, "L4:2")
	actions := func() [2]byte { return [2]byte{recovery(r.device(0)).Value[0], recovery(r.device(1)).Value[0]} }
	r.Must(r.SetRecovery(0, hardware.RecoveryReset))
	r.Must(r.SetRecovery(1, hardware.RecoveryReboot))
	is(t, actions(), [2]byte{1, 2})
	r.Must(r.ResetGPU(0))
	r.Must(r.ResetGPU(1))
	is(t, actions(), [2]byte{0, 2})
	r.Must(r.Reboot())
	is(t, actions(), [2]byte{0, 0})
}

func TestEvents(t *testing.T) {
	r := newRig(t, "H100-80GB+mig")
	gpu, set := r.device(0), get(r.EventSetCreate())
	gi := must(r.CreateInstance(0, "7g.80gb", 0))
	next := func() [3]uint64 {
		e := get(set.Wait(math.MaxUint32))
		return [3]uint64{e.EventData, uint64(e.GpuInstanceId), uint64(e.ComputeInstanceId)}
	}

	r.Must(r.RaiseXID(0, sim.WholeGPU, 13))
	is(t, gpu.RegisterEvents(nvml.EventTypeAll, set), nvml.ERROR_NOT_SUPPORTED)
	is(t, get(gpu.GetMigDeviceHandleByIndex(0)).RegisterEvents(nvml.EventTypeXidCriticalError, set), nvml.ERROR_NOT_SUPPORTED)
	is(t, gpu.RegisterEvents(get(gpu.GetSupportedEventTypes()), set), nvml.SUCCESS)
	is(t, code(set.Wait(1)), nvml.ERROR_TIMEOUT)

	received := make(chan [3]uint64)
	go func() { received <- next() }()
	r.Must(r.RaiseXID(0, gi.ID, 94))
	is(t, <-received, [3]uint64{94, 0, 0})

	r.Must(r.RaiseXID(0, sim.WholeGPU, 79))
	r.Must(r.LoseGPU(0))
	is(t, next(), [3]uint64{79, math.MaxUint32, math.MaxUint32})
	is(t, code(set.Wait(0)), nvml.ERROR_GPU_IS_LOST)
	is(t, set.Free(), nvml.SUCCESS)
}
