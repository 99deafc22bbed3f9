package nvidia

import (
	"math"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

const percent = 0.01

// Meter samples one GPU, for one goroutine. It asks the GPU's own handle about
// everything, and takes none on an instance: such a handle can make a destroy
// fail, and finding it takes seconds under load.
type Meter struct {
	driver *Driver
	gpu    *gpu.GPU
	// handle is nil after an error, as a reset ends it.
	handle nvml.Device
	// last is when the processes' utilisation was last asked for.
	last time.Time
	// hasGPM is nil until the GPU has answered.
	hasGPM   *bool
	counters map[scope]*counters
}

// Meter returns a meter that can be used beside the Handle.
func (h *Handle) Meter() *Meter {
	return &Meter{driver: h.driver, gpu: h.GPU, handle: h.device, counters: map[scope]*counters{}}
}

// Read samples the GPU and the instances of a layout, which may be out of date.
// With details it also reads what only the DCGM names need.
func (m *Meter) Read(layout gpu.Layout, details bool) (gpu.Sample, error) {
	s := gpu.Sample{Start: time.Now()}
	var err error
	if s.MIG, err = m.migEnabled(); err != nil {
		m.Close()
		m.handle = nil
		return s, err
	}
	m.readMemory(&s)
	if m.driver.has("nvmlDeviceGetPowerUsage") {
		s.PowerWatts = figure(m.handle.GetPowerUsage()).Times(1e-3)
	}
	if m.driver.has("nvmlDeviceGetTemperature") {
		s.TemperatureCelsius = figure(m.handle.GetTemperature(nvml.TEMPERATURE_GPU))
	}
	if !s.MIG && m.driver.has("nvmlDeviceGetUtilizationRates") {
		rates, ret := m.handle.GetUtilizationRates()
		s.Utilization, s.MemoryUtilization = figure(rates.Gpu, ret).Times(percent), figure(rates.Memory, ret).Times(percent)
	}
	m.readProcesses(&s)
	m.readActivity(&s, layout, details)
	if details {
		m.readDetails(&s)
	}
	s.End = time.Now()
	return s, nil
}

// migEnabled also finds out whether the GPU still answers.
func (m *Meter) migEnabled() (bool, error) {
	if m.handle == nil {
		handle, ret := m.driver.find(m.gpu)
		if ret != nvml.SUCCESS {
			return false, failed("find the GPU", ret)
		}
		m.handle = handle
	}
	if m.gpu.MIG == gpu.MIGNone {
		_, ret := m.handle.GetUUID()
		return false, failed("read its UUID", ret)
	}
	mode, _, ret := m.handle.GetMigMode()
	return mode == nvml.DEVICE_MIG_ENABLE, failed("read the MIG mode", ret)
}

// readMemory prefers the second version, as the first counts the driver's reserve as used.
func (m *Meter) readMemory(s *gpu.Sample) {
	if !m.driver.has("nvmlDeviceGetMemoryInfo_v2") {
		memory, ret := m.handle.GetMemoryInfo()
		s.MemoryBytes = figure(memory.Used, ret)
	} else if memory, ret := m.handle.GetMemoryInfo_v2(); ret == nvml.SUCCESS {
		s.MemoryBytes, s.ReservedBytes = figure(memory.Used, ret), int64(memory.Reserved)
	}
}

func (m *Meter) readDetails(s *gpu.Sample) {
	if m.driver.has("nvmlDeviceGetEncoderUtilization") {
		utilization, _, ret := m.handle.GetEncoderUtilization()
		s.Encoder = figure(utilization, ret).Times(percent)
	}
	if m.driver.has("nvmlDeviceGetDecoderUtilization") {
		utilization, _, ret := m.handle.GetDecoderUtilization()
		s.Decoder = figure(utilization, ret).Times(percent)
	}
	if m.driver.has("nvmlDeviceGetTotalEnergyConsumption") {
		s.EnergyJoules = figure(m.handle.GetTotalEnergyConsumption()).Times(1e-3)
	}
	if m.driver.has("nvmlDeviceGetClockInfo") {
		s.ClockMegahertz = figure(m.handle.GetClockInfo(nvml.CLOCK_SM))
	}
}

// figure also knows NVML's "not available", which is all ones.
func figure[T uint32 | uint64](value T, ret nvml.Return) gpu.Figure {
	if ret != nvml.SUCCESS || uint64(value) == math.MaxUint64 {
		return gpu.Figure{}
	}
	return gpu.Measured(float64(value))
}
