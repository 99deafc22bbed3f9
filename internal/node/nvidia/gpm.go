package nvidia

import (
	"math"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// scope is what GPM (NVML's GPU Performance Monitoring) counts for: an instance,
// or with the zero value the whole GPU. It has the partition because instance IDs are reused.
type scope struct {
	partition gpu.Partition
	id        int
}

// counters are two buffers in the library's memory. They hold nothing on the GPU.
type counters struct {
	earlier, later nvml.GpmSample
	primed         bool
}

var gpmCalls = []string{"nvmlGpmQueryDeviceSupport", "nvmlGpmSampleAlloc", "nvmlGpmSampleFree", "nvmlGpmSampleGet", "nvmlGpmMigSampleGet", "nvmlGpmMetricsGet"}

func (m *Meter) readActivity(s *gpu.Sample, layout gpu.Layout, details bool) {
	var scopes []scope
	switch {
	case s.MIG && m.supportsGPM():
		s.Instances = make(map[int]gpu.Activity, len(layout.Instances))
		for _, instance := range layout.Instances {
			scopes = append(scopes, scope{instance.Partition, instance.ID})
			s.Instances[instance.ID] = m.activity(scope{instance.Partition, instance.ID})
		}
	case !s.MIG && details && m.supportsGPM():
		scopes = append(scopes, scope{})
		s.Activity = m.activity(scope{})
	}
	m.freeCounters(scopes)
}

func (m *Meter) supportsGPM() bool {
	if m.hasGPM != nil {
		return *m.hasGPM
	}
	if slices.ContainsFunc(gpmCalls, func(symbol string) bool { return !m.driver.has(symbol) }) {
		m.hasGPM = new(false)
	} else if support, ret := m.handle.GpmQueryDeviceSupport(); ret == nvml.SUCCESS || absent(ret) {
		m.hasGPM = new(ret == nvml.SUCCESS && support.IsSupportedDevice != 0)
	}
	return m.hasGPM != nil && *m.hasGPM
}

// activity returns what happened since the last call for the scope.
func (m *Meter) activity(of scope) gpu.Activity {
	c := m.countersOf(of)
	if c == nil {
		return gpu.Activity{}
	}
	c.earlier, c.later = c.later, c.earlier
	var ret nvml.Return
	if of == (scope{}) {
		ret = m.handle.GpmSampleGet(c.later)
	} else {
		ret = m.handle.GpmMigSampleGet(of.id, c.later)
	}
	primed := c.primed
	if c.primed = ret == nvml.SUCCESS; !primed || !c.primed {
		return gpu.Activity{}
	}
	request := nvml.GpmMetricsGetType{NumMetrics: 3, Sample1: c.earlier, Sample2: c.later}
	for i, id := range []nvml.GpmMetricId{nvml.GPM_METRIC_GRAPHICS_UTIL, nvml.GPM_METRIC_ANY_TENSOR_UTIL, nvml.GPM_METRIC_DRAM_BW_UTIL} {
		request.Metrics[i].MetricId = uint32(id)
	}
	if m.driver.nvml.GpmMetricsGet(&request) != nvml.SUCCESS {
		return gpu.Activity{}
	}
	return gpu.Activity{Graphics: ratio(request.Metrics[0]), Tensor: ratio(request.Metrics[1]), DRAM: ratio(request.Metrics[2])}
}

func ratio(metric nvml.GpmMetric) gpu.Figure {
	if nvml.Return(metric.NvmlReturn) != nvml.SUCCESS || math.IsNaN(metric.Value) || metric.Value < 0 {
		return gpu.Figure{}
	}
	return gpu.Measured(min(1, metric.Value*percent))
}

func (m *Meter) countersOf(of scope) *counters {
	if c, ok := m.counters[of]; ok {
		return c
	}
	earlier, ret := m.driver.nvml.GpmSampleAlloc()
	if ret != nvml.SUCCESS {
		return nil
	}
	later, ret := m.driver.nvml.GpmSampleAlloc()
	if ret != nvml.SUCCESS {
		_ = earlier.Free()
		return nil
	}
	m.counters[of] = &counters{earlier: earlier, later: later}
	return m.counters[of]
}

func (m *Meter) freeCounters(except []scope) {
	for of, c := range m.counters {
		if !slices.Contains(except, of) {
			_, _ = c.earlier.Free(), c.later.Free()
			delete(m.counters, of)
		}
	}
}

// Close frees the meter's buffers. The next Read starts afresh.
func (m *Meter) Close() {
	m.freeCounters(nil)
}
