package libnvml

// #include "abi.h"
import "C"

import "github.com/kerf-gpu/kerf/internal/sim/hardware"

//export nvmlDeviceGetMigMode
func nvmlDeviceGetMigMode(h handle, now, pending *uint32) status {
	return query("DeviceGetMigMode", h, aGPU, func(t target) error {
		if !t.gpu.Board().HasMIG() {
			return hardware.ErrNotSupported
		}
		if err := putBool(now, t.gpu.MIG); err != nil {
			return err
		}
		return putBool(pending, t.gpu.PendingMIG)
	})
}

//export nvmlDeviceSetMigMode
func nvmlDeviceSetMigMode(h handle, mode uint32, activation *status) status {
	const call = "DeviceSetMigMode"
	return change(call, h, aGPU, func(t target) error {
		if mode > 1 {
			return hardware.ErrInvalidArgument
		}
		if err := t.gpu.RequestMIG(mode == 1); err != nil {
			return err
		}
		if err := t.InterceptActivation(call, t.gpu.Index); err != nil {
			return put(activation, report(err))
		}
		others, err := t.OthersJoined()
		if err != nil {
			return err
		}
		// On a machine with one GPU, the caller's own session is in the way too.
		return put(activation, report(t.gpu.ActivateMIG(others || t.machine.GPUCount == 1)))
	})
}

//export nvmlDeviceGetMaxMigDeviceCount
func nvmlDeviceGetMaxMigDeviceCount(h handle, out *uint32) status {
	return query("DeviceGetMaxMigDeviceCount", h, aGPU, func(t target) error {
		if t.gpu.MIG || t.gpu.Quirks.ConstantMaxMIGCount && t.gpu.Board().HasMIG() {
			return putInt(out, t.gpu.Board().Whole().Slices())
		}
		return put(out, 0)
	})
}

//export nvmlDeviceGetMigDeviceHandleByIndex
func nvmlDeviceGetMigDeviceHandleByIndex(h handle, index uint32, out *handle) status {
	return query("DeviceGetMigDeviceHandleByIndex", h, aGPU, func(t target) error {
		devices := t.VisibleMIGDevices(t.gpu)
		switch {
		case !t.gpu.Board().HasMIG():
			return hardware.ErrNotSupported
		case int(index) >= t.gpu.Board().Whole().Slices():
			return hardware.ErrInvalidArgument
		case int(index) >= len(devices):
			return hardware.ErrNotFound
		}
		return put(out, t.with(devices[index].Instance, devices[index].Compute).handle(aMIGDevice))
	})
}

//export nvmlDeviceIsMigDeviceHandle
func nvmlDeviceIsMigDeviceHandle(h handle, out *uint32) status {
	return query("DeviceIsMigDeviceHandle", h, anyDevice, func(t target) error { return putBool(out, t.ci != nil) })
}

//export nvmlDeviceGetDeviceHandleFromMigDeviceHandle
func nvmlDeviceGetDeviceHandleFromMigDeviceHandle(h handle, out *handle) status {
	return query("DeviceGetDeviceHandleFromMigDeviceHandle", h, aMIGDevice, func(t target) error { return put(out, t.handle(aGPU)) })
}

// queryMIG runs a call that takes any device but that only MIG devices support.
func queryMIG(call string, h handle, read func(target) error) status {
	return query(call, h, anyDevice, func(t target) error {
		if t.ci == nil {
			return hardware.ErrNotSupported
		}
		return read(t)
	})
}

//export nvmlDeviceGetGpuInstanceId
func nvmlDeviceGetGpuInstanceId(h handle, out *uint32) status {
	return queryMIG("DeviceGetGpuInstanceId", h, func(t target) error { return putInt(out, t.gi.ID) })
}

//export nvmlDeviceGetComputeInstanceId
func nvmlDeviceGetComputeInstanceId(h handle, out *uint32) status {
	return queryMIG("DeviceGetComputeInstanceId", h, func(t target) error { return putInt(out, t.ci.ID) })
}

//export nvmlDeviceGetAttributes_v2
func nvmlDeviceGetAttributes_v2(h handle, out *C.mig_attributes) status {
	return queryMIG("DeviceGetAttributes", h, func(t target) error {
		p := t.gpu.Profile(t.gi)
		return put(out, C.mig_attributes{
			units: units(t.ci.SMs, p.Engines), memory_mib: C.uint64_t(p.MemoryMiB),
			gi_slices: C.uint(p.Slices()), ci_slices: C.uint(t.ci.Size),
		})
	})
}
