package libnvml

// #include "abi.h"
import "C"

import (
	"github.com/kerf-gpu/kerf/internal/sim/driver"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// The only temperature sensor, and the last clock of the SMs, as NVML numbers them.
const (
	dieSensor = 0
	smClock   = 1
)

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
	return measure("DeviceGetPowerUsage", h, aGPU, func(t target) error { return putInt(milliwatts, t.gpu.Milliwatts()) })
}

// Source: nvml.h, by which the count begins with the driver, and so is the same for every
// caller. No process of the simulator sees all of a load, so only the idle draw counts.
//
//export nvmlDeviceGetTotalEnergyConsumption
func nvmlDeviceGetTotalEnergyConsumption(h handle, millijoules *uint64) status {
	return query("DeviceGetTotalEnergyConsumption", h, aGPU, func(t target) error {
		return put(millijoules, uint64(max(0, driver.Uptime()-t.gpu.StartedAt).Seconds()*float64(t.gpu.IdleMilliwatts())))
	})
}

//export nvmlDeviceGetTemperature
func nvmlDeviceGetTemperature(h handle, sensor uint32, celsius *uint32) status {
	return measure("DeviceGetTemperature", h, aGPU, func(t target) error {
		if sensor != dieSensor {
			return hardware.ErrInvalidArgument
		}
		return putInt(celsius, t.gpu.Celsius())
	})
}

//export nvmlDeviceGetTemperatureV
func nvmlDeviceGetTemperatureV(h handle, out *C.temperature) status {
	return measure("DeviceGetTemperature", h, aGPU, func(t target) error {
		switch {
		case out == nil || out.sensor != dieSensor:
			return hardware.ErrInvalidArgument
		case out.version != structVersion[C.temperature](1):
			return hardware.ErrArgumentVersion
		}
		return put(&out.celsius, C.int32_t(t.gpu.Celsius()))
	})
}

//export nvmlDeviceGetClockInfo
func nvmlDeviceGetClockInfo(h handle, clock uint32, megahertz *uint32) status {
	return measure("DeviceGetClockInfo", h, aGPU, func(t target) error {
		if clock > smClock {
			return hardware.ErrNotSupported
		}
		return putInt(megahertz, t.gpu.Megahertz())
	})
}
