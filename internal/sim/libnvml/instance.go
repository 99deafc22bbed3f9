package libnvml

// #include "abi.h"
import "C"

import (
	"github.com/kerf-gpu/kerf/internal/sim/catalog"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// withMIG adapts a function to a call that needs MIG mode on.
func withMIG(run func(target) error) func(target) error {
	return func(t target) error {
		if err := t.gpu.RequireMIG(); err != nil {
			return err
		}
		return run(t)
	}
}

func createInstance(t target, p *catalog.Profile, start int, out *handle) error {
	gi, err := t.gpu.CreateInstance(p, start)
	if err != nil {
		return err
	}
	return put(out, t.with(gi, nil).handle(anInstance))
}

//export nvmlDeviceCreateGpuInstance
func nvmlDeviceCreateGpuInstance(h handle, profile uint32, out *handle) status {
	return change("DeviceCreateGpuInstance", h, aGPU, withProfile(profile, func(t target, p *catalog.Profile) error {
		return createInstance(t, p, hardware.Anywhere, out)
	}))
}

//export nvmlDeviceCreateGpuInstanceWithPlacement
func nvmlDeviceCreateGpuInstanceWithPlacement(h handle, profile uint32, at *C.placement, out *handle) status {
	return change("DeviceCreateGpuInstanceWithPlacement", h, aGPU, withMIG(withProfile(profile, func(t target, p *catalog.Profile) error {
		if at == nil || int(at.size) != p.Size {
			return hardware.ErrInvalidArgument
		}
		return createInstance(t, p, int(at.start), out)
	})))
}

//export nvmlGpuInstanceDestroy
func nvmlGpuInstanceDestroy(h handle) status {
	return change("GpuInstanceDestroy", h, anInstance, func(t target) error { return t.gpu.DestroyInstance(t.gi) })
}

//export nvmlDeviceGetGpuInstanceRemainingCapacity
func nvmlDeviceGetGpuInstanceRemainingCapacity(h handle, profile uint32, out *uint32) status {
	return query("DeviceGetGpuInstanceRemainingCapacity", h, aGPU, withMIG(withProfile(profile, func(t target, p *catalog.Profile) error {
		return putInt(out, t.gpu.Room(p))
	})))
}

//export nvmlDeviceGetGpuInstances
func nvmlDeviceGetGpuInstances(h handle, profile uint32, out *handle, count *uint32) status {
	return query("DeviceGetGpuInstances", h, aGPU, withMIG(withProfile(profile, func(t target, p *catalog.Profile) error {
		var found []handle
		for _, gi := range t.gpu.Instances {
			if gi.Profile == p.Name {
				found = append(found, t.with(&gi, nil).handle(anInstance))
			}
		}
		return putList(out, count, found)
	})))
}

//export nvmlDeviceGetGpuInstanceById
func nvmlDeviceGetGpuInstanceById(h handle, id uint32, out *handle) status {
	return query("DeviceGetGpuInstanceById", h, aGPU, withMIG(func(t target) error {
		if gi := t.gpu.Instance(int(id)); gi != nil {
			return put(out, t.with(gi, nil).handle(anInstance))
		}
		return hardware.ErrNotFound
	}))
}

//export nvmlGpuInstanceGetInfo
func nvmlGpuInstanceGetInfo(h handle, out *C.gi_info) status {
	return query("GpuInstanceGetInfo", h, anInstance, func(t target) error {
		return put(out, C.gi_info{
			device: C.uint64_t(t.handle(aGPU)), id: C.uint(t.gi.ID),
			profile: C.uint(t.gpu.Profile(t.gi).ID), placement: placement(t.gi.Start, t.gi.Size),
		})
	})
}
