package libnvml

// #include "abi.h"
import "C"

import (
	"time"

	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// idlePowerPercent is the share of its limit that an idle board draws.
const idlePowerPercent = 10

func (t target) memory() C.memory_v1 {
	total, used := t.gpu.Board().MemoryMiB, t.gpu.UsedMiB(t.instanceID())
	if t.gi != nil {
		total = t.gpu.Profile(t.gi).MemoryMiB
	}
	return C.memory_v1{total: C.uint64_t(total) * mebibyte, used: C.uint64_t(used) * mebibyte, free: C.uint64_t(total-used) * mebibyte}
}

//export nvmlDeviceGetMemoryInfo
func nvmlDeviceGetMemoryInfo(h handle, out *C.memory_v1) status {
	return query("DeviceGetMemoryInfo", h, anyDevice, func(t target) error { return put(out, t.memory()) })
}

//export nvmlDeviceGetMemoryInfo_v2
func nvmlDeviceGetMemoryInfo_v2(h handle, out *C.memory_v2) status {
	return query("DeviceGetMemoryInfo", h, anyDevice, func(t target) error {
		version, m := structVersion[C.memory_v2](2), t.memory()
		if out != nil && out.version != version {
			return hardware.ErrArgumentVersion
		}
		return put(out, C.memory_v2{version: version, total: m.total, free: m.free, used: m.used})
	})
}

//export nvmlDeviceGetComputeRunningProcesses_v3
func nvmlDeviceGetComputeRunningProcesses_v3(h handle, count *uint32, out *C.process_info) status {
	return query("DeviceGetComputeRunningProcesses", h, anyDevice, func(t target) error {
		var running []C.process_info
		for _, p := range t.gpu.Running(t.instanceID()) {
			if t.ci == nil || t.ci.ID == p.Compute {
				running = append(running, C.process_info{
					pid: C.uint(p.PID), memory: C.uint64_t(p.MemoryMiB) * mebibyte, gi: C.uint(p.Instance), ci: C.uint(p.Compute),
				})
			}
		}
		return putBounded(out, count, running)
	})
}

// Every simulated process is a plain compute process, so the other lists are empty.

//export nvmlDeviceGetGraphicsRunningProcesses_v3
func nvmlDeviceGetGraphicsRunningProcesses_v3(h handle, count *uint32, _ *C.process_info) status {
	return query("DeviceGetGraphicsRunningProcesses", h, anyDevice, func(target) error { return put(count, 0) })
}

//export nvmlDeviceGetMPSComputeRunningProcesses_v3
func nvmlDeviceGetMPSComputeRunningProcesses_v3(h handle, count *uint32, _ *C.process_info) status {
	return query("DeviceGetMPSComputeRunningProcesses", h, anyDevice, func(target) error { return put(count, 0) })
}

//export nvmlDeviceGetUtilizationRates
func nvmlDeviceGetUtilizationRates(h handle, out *C.utilization) status {
	return query("DeviceGetUtilizationRates", h, aGPU, func(t target) error {
		if t.gpu.MIG {
			return hardware.ErrNotSupported
		}
		return put(out, C.utilization{gpu: C.uint(t.gpu.Utilization(hardware.NoInstance))})
	})
}

//export nvmlDeviceGetProcessUtilization
func nvmlDeviceGetProcessUtilization(h handle, out *C.process_sample, count *uint32, since uint64) status {
	return query("DeviceGetProcessUtilization", h, aGPU, func(t target) error {
		if t.gpu.MIG {
			return hardware.ErrNotSupported
		}
		now := uint64(time.Now().UnixMicro())
		var samples []C.process_sample
		for _, p := range t.gpu.Running(hardware.NoInstance) {
			if p.Utilization > 0 && now > since {
				samples = append(samples, C.process_sample{pid: C.uint(p.PID), time: C.uint64_t(now), sm: C.uint(p.Utilization)})
			}
		}
		if len(samples) == 0 {
			return hardware.ErrNotFound
		}
		return putBounded(out, count, samples)
	})
}

func queryPowerLimit(call string, h handle, milliwatts *uint32) status {
	return query(call, h, aGPU, func(t target) error { return putInt(milliwatts, 1000*t.gpu.Board().PowerWatts) })
}

//export nvmlDeviceGetPowerManagementLimit
func nvmlDeviceGetPowerManagementLimit(h handle, out *uint32) status {
	return queryPowerLimit("DeviceGetPowerManagementLimit", h, out)
}

//export nvmlDeviceGetPowerManagementDefaultLimit
func nvmlDeviceGetPowerManagementDefaultLimit(h handle, out *uint32) status {
	return queryPowerLimit("DeviceGetPowerManagementDefaultLimit", h, out)
}

//export nvmlDeviceGetEnforcedPowerLimit
func nvmlDeviceGetEnforcedPowerLimit(h handle, out *uint32) status {
	return queryPowerLimit("DeviceGetEnforcedPowerLimit", h, out)
}

//export nvmlDeviceGetPowerUsage
func nvmlDeviceGetPowerUsage(h handle, milliwatts *uint32) status {
	return query("DeviceGetPowerUsage", h, aGPU, func(t target) error {
		percent := idlePowerPercent + (100-idlePowerPercent)*t.gpu.Utilization(hardware.NoInstance)/100
		return putInt(milliwatts, 1000*t.gpu.Board().PowerWatts*percent/100)
	})
}
