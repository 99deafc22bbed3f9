package sim_test

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func TestDeviceQueries(t *testing.T) {
	r := newRig(t, "H100-80GB:2,P100")
	gpu := r.device(0)
	is(t, get(r.SystemGetDriverVersion()), sim.DriverVersion)
	is(t, get(r.DeviceGetCount()), 3)
	is(t, code(r.DeviceGetHandleByIndex(3)), nvml.ERROR_INVALID_ARGUMENT)
	is(t, code(r.DeviceGetHandleByUUID("GPU-none")), nvml.ERROR_NOT_FOUND)
	is(t, [2]int{get(gpu.GetIndex()), get(gpu.GetMinorNumber())}, [2]int{0, 1})
	is(t, get(gpu.GetArchitecture()), nvml.DEVICE_ARCH_HOPPER)
	is(t, get(gpu.GetMemoryInfo_v2()).Total, 81559<<20)
	is(t, get(gpu.GetAddressingMode()).Value, uint32(nvml.DEVICE_ADDRESSING_MODE_HMM))
	is(t, code(r.device(2).GetAddressingMode()), nvml.ERROR_NOT_SUPPORTED)
	is(t, code(gpu.GetFanSpeed()), nvml.ERROR_NOT_SUPPORTED)

	pci := get(gpu.GetPciInfo())
	is(t, fmt.Sprintf("%s %x %x", text(pci.BusId[:]), pci.Bus, pci.PciDeviceId), "00000000:1A:00.0 1a 233010de")
	is(t, get(get(r.DeviceGetHandleByPciBusId("00000000:1B:00.0")).GetIndex()), 1)
}

func TestSessionsAreCountedAndHandlesDieWithTheHardware(t *testing.T) {
	var old nvml.Device
	t.Run("first machine", func(t *testing.T) {
		r := newRig(t, "L4")
		is(t, r.Init(), nvml.SUCCESS)
		is(t, r.Shutdown(), nvml.SUCCESS)
		old = r.device(0)
	})
	is(t, code(old.GetName()), nvml.ERROR_UNINITIALIZED)
	t.Run("second machine", func(t *testing.T) {
		is(t, get(newRig(t, "T4").device(0).GetName()), "Tesla T4")
		is(t, code(old.GetName()), nvml.ERROR_INVALID_ARGUMENT)
	})
}

func TestEveryFunctionOfGoNVMLIsExported(t *testing.T) {
	library := must(elf.Open(simtest.New(t, "L4").Library()))
	exported, err := library.DynamicSymbols()
	is(t, errors.Join(err, library.Close()), nil)

	dir := must(exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/NVIDIA/go-nvml/pkg/nvml").Output())
	bindings := must(os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "nvml.go")))
	calls := regexp.MustCompile(`:= C\.(nvml\w+)\(`).FindAllStringSubmatch(string(bindings), -1)
	if len(calls) < 300 {
		t.Fatalf("found only %d calls in go-nvml's bindings", len(calls))
	}
	for _, call := range calls {
		if !slices.ContainsFunc(exported, func(s elf.Symbol) bool { return s.Name == call[1] }) {
			t.Errorf("%s is missing; add it to libnvml/unmodelled.c", call[1])
		}
	}
}

func TestNVLink(t *testing.T) {
	tests := map[string]struct {
		peers  []int
		remote string
	}{
		"H100-80GB:8":                {[]int{1, 2, 3, 4, 5, 6, 7}, "00000000:C4:00.0"},
		"V100:2,H200:1,V100:1":       {[]int{1, 3}, "00000000:1B:00.0"},
		"A100-80GB:4+pairs":          {[]int{1}, "00000000:1B:00.0"},
		"L40S:2":                     {},
		"H100-80GB:1,A100-40GB:1":    {},
		"H100-80GB:2+vgpu,B200:2":    {},
		"A30:1+pairs,A30:2+pairs,T4": {},
	}
	for boards, tc := range tests {
		t.Run(boards, func(t *testing.T) {
			r := newRig(t, boards)
			gpu := r.device(0)
			var peers []int
			for i := range get(r.DeviceGetCount()) {
				if get(gpu.GetP2PStatus(r.device(i), nvml.P2P_CAPS_INDEX_NVLINK)) == nvml.P2P_STATUS_OK {
					peers = append(peers, i)
				}
			}
			is(t, peers, tc.peers)
			state, ret := gpu.GetNvLinkState(0)
			is(t, ret == nvml.SUCCESS && state == nvml.FEATURE_ENABLED, len(peers) > 0)
			remote, _ := gpu.GetNvLinkRemotePciInfo(0)
			is(t, text(remote.BusId[:]), tc.remote)
		})
	}
}

func TestUtilization(t *testing.T) {
	r := newRig(t, "L4,A30+mig,H100-80GB+mig")
	plain := r.device(0)
	is(t, code(plain.GetProcessUtilization(0)), nvml.ERROR_NOT_FOUND)
	r.Must(r.Hold(0, sim.WholeGPU, sim.Process{PID: 1, Utilization: 30, MemoryMiB: 100}))
	r.Must(r.Hold(0, sim.WholeGPU, sim.Process{PID: 2}))
	is(t, get(plain.GetUtilizationRates()).Gpu, 30)
	is(t, get(plain.GetMemoryInfo()), nvml.Memory{Total: 23034 << 20, Used: 356 << 20, Free: 22678 << 20})
	memory := get(plain.GetMemoryInfo_v2())
	is(t, memory, nvml.Memory_v2{Version: memory.Version, Total: 23034 << 20, Reserved: 256 << 20, Used: 100 << 20, Free: 22678 << 20})
	is(t, len(get(plain.GetComputeRunningProcesses())), 2)
	is(t, len(get(plain.GetProcessUtilization(0))), 1)

	is(t, code(r.device(1).GetUtilizationRates()), nvml.ERROR_NOT_SUPPORTED)
	is(t, get(r.device(1).GpmQueryDeviceSupport()).IsSupportedDevice, 0)

	gi := must(r.CreateInstance(2, "2g.20gb", 0))
	r.Must(r.Hold(2, gi.ID, sim.Process{PID: 3, Utilization: 60}))
	request := &nvml.GpmMetricsGetType{NumMetrics: 2, Sample1: get(r.GpmSampleAlloc()), Sample2: get(r.GpmSampleAlloc())}
	request.Metrics[0].MetricId, request.Metrics[1].MetricId = uint32(nvml.GPM_METRIC_FP64_UTIL), uint32(nvml.GPM_METRIC_SM_UTIL)
	is(t, r.device(2).GpmMigSampleGet(gi.ID, request.Sample1), nvml.SUCCESS)
	is(t, r.GpmMetricsGet(request), nvml.ERROR_INVALID_ARGUMENT)
	r.Must(r.Inject(sim.Fault{Call: "GpmMigSampleGet", Delay: 101 * time.Millisecond}))
	is(t, r.device(2).GpmMigSampleGet(gi.ID, request.Sample2), nvml.SUCCESS)
	is(t, r.GpmMetricsGet(request), nvml.SUCCESS)
	is(t, nvml.Return(request.Metrics[0].NvmlReturn), nvml.ERROR_NOT_SUPPORTED)
	is(t, request.Metrics[1].Value, 60)
	is(t, [2]nvml.Return{request.Sample1.Free(), request.Sample2.Free()}, [2]nvml.Return{})
}
