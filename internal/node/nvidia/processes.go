package nvidia

import (
	"runtime"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// readProcesses lists each process once, though NVML may have it in several lists.
func (m *Meter) readProcesses(s *gpu.Sample) {
	running, _, listed := m.running()
	if listed {
		s.Idle.MemoryBytes = gpu.Measured(0)
	}
	var busy []nvml.ProcessUtilizationSample
	if !s.MIG && m.driver.has("nvmlDeviceGetProcessUtilization") {
		since := m.last
		if since.IsZero() {
			since = s.Start.Add(-time.Second)
		}
		var ret nvml.Return
		busy, ret = m.busySince(since)
		busy = slices.DeleteFunc(busy, func(s nvml.ProcessUtilizationSample) bool { return s.Pid == 0 })
		// No sample says that no process has worked since then, unless the GPU reads busy.
		// That figure covers only a moment, so it casts doubt on this reading and no later one.
		unexplained := len(busy) == 0 && s.Utilization.Value > 0
		forgotten := s.Start.Sub(since) > gpu.SampleHistory
		if (ret == nvml.SUCCESS || ret == nvml.ERROR_NOT_FOUND) && !unexplained && !forgotten {
			s.Idle.Utilization, s.Idle.MemoryUtilization = gpu.Measured(0), gpu.Measured(0)
		} else {
			busy = nil
		}
	}
	m.last = s.Start

	s.Processes = make([]gpu.Process, 0, len(running))
	for _, info := range running {
		process := gpu.Process{PID: int(info.Pid), InstanceID: int(info.GpuInstanceId), ComputeID: int(info.ComputeInstanceId), Load: s.Idle}
		process.MemoryBytes = figure(info.UsedGpuMemory, nvml.SUCCESS)
		if !slices.ContainsFunc(s.Processes, func(p gpu.Process) bool { return p.PID == process.PID && p.InstanceID == process.InstanceID }) {
			s.Processes = append(s.Processes, process)
		}
	}
	addSamples(s, busy)
}

// addSamples gives each process the mean of its samples. It may have ended since.
func addSamples(s *gpu.Sample, busy []nvml.ProcessUtilizationSample) {
	counts := make(map[uint32]float64, len(busy))
	for _, sample := range busy {
		counts[sample.Pid]++
	}
	for _, sample := range busy {
		i := slices.IndexFunc(s.Processes, func(p gpu.Process) bool { return p.PID == int(sample.Pid) })
		if i < 0 {
			i, s.Processes = len(s.Processes), append(s.Processes, gpu.Process{PID: int(sample.Pid), Load: s.Idle})
		}
		// A value above 100% says nothing of how much the process did.
		part := func(value uint32) gpu.Figure {
			return gpu.Figure{Value: percent * float64(value) / counts[sample.Pid], Known: value <= 100}
		}
		p := &s.Processes[i]
		p.Utilization, p.MemoryUtilization = p.Utilization.Plus(part(sample.SmUtil)), p.MemoryUtilization.Plus(part(sample.MemUtil))
	}
}

// running says too how many at the front compute, and whether the lists are complete.
func (m *Meter) running() (all []nvml.ProcessInfo, computing int, listed bool) {
	for i, list := range []struct {
		symbol string
		read   func() ([]nvml.ProcessInfo, nvml.Return)
	}{
		{"nvmlDeviceGetComputeRunningProcesses", m.handle.GetComputeRunningProcesses},
		{"nvmlDeviceGetMPSComputeRunningProcesses", m.handle.GetMPSComputeRunningProcesses},
		{"nvmlDeviceGetGraphicsRunningProcesses", m.handle.GetGraphicsRunningProcesses},
	} {
		processes, ret := []nvml.ProcessInfo(nil), nvml.ERROR_FUNCTION_NOT_FOUND
		if m.driver.has(list.symbol) {
			processes, ret = list.read()
		}
		// A GPU may lack MPS or graphics, and then has no such process.
		if ret != nvml.SUCCESS && (i == 0 || !absent(ret)) {
			return nil, 0, false
		}
		// The last list is that of graphics.
		computing, all = len(all), append(all, processes...)
	}
	return all, computing, true
}

// busySince survives go-nvml, which counts the samples first, and slices out of
// range if there are more by the time that it fetches them.
func (m *Meter) busySince(since time.Time) (samples []nvml.ProcessUtilizationSample, ret nvml.Return) {
	defer func() {
		if cause := recover(); cause != nil {
			if _, ok := cause.(runtime.Error); !ok {
				panic(cause)
			}
			samples, ret = nil, nvml.ERROR_INSUFFICIENT_SIZE
		}
	}()
	samples, ret = m.handle.GetProcessUtilization(uint64(since.UnixMicro()))
	if ret == nvml.ERROR_INSUFFICIENT_SIZE && len(samples) == 0 {
		return nil, nvml.ERROR_NOT_FOUND
	}
	return samples, ret
}
