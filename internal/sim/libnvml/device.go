package libnvml

// #include "abi.h"
import "C"

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/sim/catalog"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// Values of NVML's enums.
const (
	brandTesla          = 2
	brandVirtualCompute = 9
	brandNVIDIA         = 14
	addressingHMM       = 1
)

//export nvmlDeviceGetName
func nvmlDeviceGetName(h handle, out *C.char, size uint32) status {
	return query("DeviceGetName", h, anyDevice, func(t target) error {
		if t.ci != nil {
			return putString(out, size, t.gpu.Board().Product+" MIG "+t.ci.Profile)
		}
		return putString(out, size, t.gpu.Board().Product)
	})
}

//export nvmlDeviceGetUUID
func nvmlDeviceGetUUID(h handle, out *C.char, size uint32) status {
	return query("DeviceGetUUID", h, anyDevice, func(t target) error {
		if t.ci != nil {
			return putString(out, size, t.ci.UUID)
		}
		return putString(out, size, t.gpu.UUID)
	})
}

//export nvmlDeviceGetIndex
func nvmlDeviceGetIndex(h handle, out *uint32) status {
	return query("DeviceGetIndex", h, anyDevice, func(t target) error {
		if t.ci != nil {
			return putInt(out, slices.Index(t.VisibleMIGDevices(t.gpu), hardware.MIGDevice{Instance: t.gi, Compute: t.ci}))
		}
		gpus, err := t.VisibleGPUs()
		if err != nil {
			return err
		}
		return putInt(out, slices.IndexFunc(gpus, func(g *hardware.GPU) bool { return g.Index == t.gpu.Index }))
	})
}

//export nvmlDeviceGetMinorNumber
func nvmlDeviceGetMinorNumber(h handle, out *uint32) status {
	return query("DeviceGetMinorNumber", h, aGPU, func(t target) error { return putInt(out, t.gpu.Minor) })
}

//export nvmlDeviceGetBrand
func nvmlDeviceGetBrand(h handle, out *uint32) status {
	return query("DeviceGetBrand", h, aGPU, func(t target) error {
		switch {
		case t.gpu.Virtualization == hardware.VGPU:
			return put(out, brandVirtualCompute)
		case t.gpu.Board().Architecture <= catalog.Volta:
			return put(out, brandTesla)
		}
		return put(out, brandNVIDIA)
	})
}

//export nvmlDeviceGetArchitecture
func nvmlDeviceGetArchitecture(h handle, out *uint32) status {
	return query("DeviceGetArchitecture", h, aGPU, func(t target) error { return putInt(out, int(t.gpu.Board().Architecture)) })
}

//export nvmlDeviceGetCudaComputeCapability
func nvmlDeviceGetCudaComputeCapability(h handle, major, minor *uint32) status {
	return query("DeviceGetCudaComputeCapability", h, aGPU, func(t target) error {
		if err := putInt(major, t.gpu.Board().Major); err != nil {
			return err
		}
		return putInt(minor, t.gpu.Board().Minor)
	})
}

//export nvmlDeviceGetVirtualizationMode
func nvmlDeviceGetVirtualizationMode(h handle, out *uint32) status {
	return query("DeviceGetVirtualizationMode", h, aGPU, func(t target) error { return putInt(out, int(t.gpu.Virtualization)) })
}

//export nvmlDeviceGetAddressingMode
func nvmlDeviceGetAddressingMode(h handle, out *C.versioned_value) status {
	return query("DeviceGetAddressingMode", h, aGPU, func(t target) error {
		switch {
		case out == nil:
			return hardware.ErrInvalidArgument
		case out.version != structVersion[C.versioned_value](1):
			return hardware.ErrArgumentVersion
		case t.gpu.Board().Architecture < catalog.Turing:
			return hardware.ErrNotSupported
		}
		out.value = addressingHMM
		return nil
	})
}

// computeMode returns the mode that a device handle stands for.
func (t target) computeMode() hardware.ComputeMode {
	if t.ci != nil {
		return t.ci.ComputeMode
	}
	return t.gpu.ComputeMode
}

//export nvmlDeviceGetComputeMode
func nvmlDeviceGetComputeMode(h handle, out *uint32) status {
	return query("DeviceGetComputeMode", h, anyDevice, func(t target) error { return putInt(out, int(t.computeMode())) })
}

//export nvmlDeviceSetComputeMode
func nvmlDeviceSetComputeMode(h handle, mode uint32) status {
	return change("DeviceSetComputeMode", h, anyDevice, func(t target) error {
		if t.ci != nil {
			return t.ci.ComputeMode.Set(hardware.ComputeMode(mode))
		}
		return t.gpu.SetComputeMode(hardware.ComputeMode(mode))
	})
}

//export nvmlDeviceGetPersistenceMode
func nvmlDeviceGetPersistenceMode(h handle, out *uint32) status {
	return query("DeviceGetPersistenceMode", h, aGPU, func(t target) error { return putBool(out, t.gpu.Persistence) })
}

//export nvmlDeviceSetPersistenceMode
func nvmlDeviceSetPersistenceMode(h handle, mode uint32) status {
	return change("DeviceSetPersistenceMode", h, aGPU, func(t target) error {
		if mode > 1 {
			return hardware.ErrInvalidArgument
		}
		t.gpu.Persistence = mode == 1
		return nil
	})
}
