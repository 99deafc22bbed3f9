package nvidia

import (
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func sampler(t *testing.T, machine *simtest.Machine, missing ...string) func() gpu.Sample {
	t.Helper()
	driver := open(t, machine)
	// The simulator cannot hide one version of a call.
	for _, symbol := range missing {
		driver.symbols.Store(symbol, false)
	}
	handle, err := driver.Describe(0)
	must(t, err)
	meter := handle.Meter()
	t.Cleanup(meter.Close)
	return func() gpu.Sample {
		sample, err := meter.Read(gpu.Layout{}, false)
		must(t, err)
		return sample
	}
}

func TestTheDriversReserveIsNotUse(t *testing.T) {
	if got := sampler(t, simtest.New(t, "L4:1"))(); got.MemoryBytes != gpu.Measured(0) || got.ReservedBytes != hardware.ReservedMiB*gpu.MiB {
		t.Errorf("an empty GPU uses %v, with %d reserved", got.MemoryBytes, got.ReservedBytes)
	}
}

func TestAnOlderLibraryStillGivesMemory(t *testing.T) {
	machine := simtest.New(t, "L4:1")
	if got := sampler(t, machine, "nvmlDeviceGetMemoryInfo_v2")(); got.MemoryBytes != gpu.Measured(hardware.ReservedMiB*gpu.MiB) || got.ReservedBytes != 0 {
		t.Errorf("an empty GPU uses %v, with %d reserved", got.MemoryBytes, got.ReservedBytes)
	}
}

func TestNoProcessSampleMeansIdleOnlyOnAQuietGPU(t *testing.T) {
	machine := simtest.New(t, "L4:1")
	read := sampler(t, machine)
	machine.Must(machine.Inject(sim.Fault{Call: "nvmlDeviceGetProcessUtilization", Return: hardware.ErrNotFound}))
	machine.Must(machine.Hold(0, sim.WholeGPU, sim.Process{PID: 1}))
	machine.Must(machine.Hold(0, sim.WholeGPU, sim.Process{PID: 2, Utilization: 40}))
	if got := read(); got.Idle.Utilization.Known || got.Processes[1].Utilization.Known {
		t.Errorf("on a busy GPU: %+v", got)
	}
	machine.Must(machine.Release(0, 2))
	if got := read(); got.Processes[0].Utilization != gpu.Measured(0) {
		t.Errorf("on a quiet GPU: %+v", got)
	}
}

func TestAnImpossibleSampleIsNotZero(t *testing.T) {
	s := gpu.Sample{Idle: gpu.Load{Utilization: gpu.Measured(0), MemoryUtilization: gpu.Measured(0)}}
	addSamples(&s, []nvml.ProcessUtilizationSample{{Pid: 1, SmUtil: 101, MemUtil: 50}, {Pid: 2, SmUtil: 100, MemUtil: 101}, {Pid: 2}})
	if diff := cmp.Diff([]gpu.Process{
		{PID: 1, Load: gpu.Load{MemoryUtilization: gpu.Measured(0.5)}},
		{PID: 2, Load: gpu.Load{Utilization: gpu.Measured(0.5)}},
	}, s.Processes); diff != "" {
		t.Error(diff)
	}
}
