package scaler

import (
	"math"
	"slices"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

type metricType string

const (
	gpuUtilization    metricType = "gpu_utilization"
	gpuActive         metricType = "gpu_active"
	memoryUtilization metricType = "memory_utilization"
	memoryUsedPercent metricType = "memory_used_percent"
	memoryUsedMiB     metricType = "memory_used_mib"
	temperature       metricType = "temperature"
	powerDraw         metricType = "power_draw"
	vllmQueueDepth    metricType = "vllm_queue_depth"
	vllmKVCacheUsage  metricType = "vllm_kv_cache_usage"
)

// metric says where a figure comes from: the plugin's report, or a series of vLLM.
type metric struct {
	ofDevice func(report.Device) *float64
	// staysUpIdle is set if the figure stays up while the pod does no work, as its memory does.
	// Such a figure does not fall when other replicas take over some of the work either.
	staysUpIdle bool
	// ofGPU is set if all devices of one GPU have the same figure.
	ofGPU bool

	series string
	factor float64
}

var metrics = map[metricType]metric{
	gpuUtilization:    {ofDevice: func(d report.Device) *float64 { return d.UtilizationPercent }},
	gpuActive:         {ofDevice: fullIfMeasured, staysUpIdle: true},
	memoryUtilization: {ofDevice: func(d report.Device) *float64 { return d.MemoryUtilizationPercent }},
	memoryUsedPercent: {ofDevice: func(d report.Device) *float64 { return memoryIn(d, float64(d.MemoryAllocatedBytes)/100) }, staysUpIdle: true},
	memoryUsedMiB:     {ofDevice: func(d report.Device) *float64 { return memoryIn(d, 1<<20) }, staysUpIdle: true},
	temperature:       {ofDevice: func(d report.Device) *float64 { return d.TemperatureCelsius }, staysUpIdle: true, ofGPU: true},
	powerDraw:         {ofDevice: func(d report.Device) *float64 { return d.PowerWatts }, staysUpIdle: true, ofGPU: true},
	vllmQueueDepth:    {series: waitingSeries, factor: 1},
	// Despite its name, the series goes from 0 to 1.
	vllmKVCacheUsage: {series: cacheSeries, factor: 100},
}

// fullIfMeasured is 100 for a device that reports its utilization. Any other would never be seen to fall idle.
func fullIfMeasured(d report.Device) *float64 {
	if d.UtilizationPercent == nil {
		return nil
	}
	return new(100.0)
}

func memoryIn(d report.Device, unit float64) *float64 {
	if d.MemoryUsedBytes == nil || unit <= 0 {
		return nil
	}
	return new(float64(*d.MemoryUsedBytes) / unit)
}

type aggregation string

// aggregations each take at least one value.
var aggregations = map[aggregation]func([]float64) float64{
	"max": slices.Max[[]float64],
	"min": slices.Min[[]float64],
	"sum": sum,
	"avg": func(values []float64) float64 { return sum(values) / float64(len(values)) },
	"p95": percentile(95),
	"p99": percentile(99),
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// percentile goes by the nearest rank.
func percentile(p int) func([]float64) float64 {
	return func(values []float64) float64 {
		rank := int(math.Ceil(float64(p*len(values)) / 100))
		return slices.Sorted(slices.Values(values))[rank-1]
	}
}
