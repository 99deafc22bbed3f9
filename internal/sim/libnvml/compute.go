package libnvml

// #include "abi.h"
import "C"

import (
	"github.com/kerf-gpu/kerf/internal/sim/catalog"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

func createCompute(t target, p catalog.ComputeProfile, start int, out *handle) error {
	ci, err := t.gpu.CreateCompute(t.gi, p, start)
	if err != nil {
		return err
	}
	return put(out, t.with(t.gi, ci).handle(aComputeInstance))
}

//export nvmlGpuInstanceCreateComputeInstance
func nvmlGpuInstanceCreateComputeInstance(h handle, profile uint32, out *handle) status {
	return change("GpuInstanceCreateComputeInstance", h, anInstance, withComputeProfile(profile, func(t target, p catalog.ComputeProfile) error {
		return createCompute(t, p, hardware.Anywhere, out)
	}))
}

//export nvmlGpuInstanceCreateComputeInstanceWithPlacement
func nvmlGpuInstanceCreateComputeInstanceWithPlacement(h handle, profile uint32, at *C.placement, out *handle) status {
	return change("GpuInstanceCreateComputeInstanceWithPlacement", h, anInstance, withComputeProfile(profile, func(t target, p catalog.ComputeProfile) error {
		if at == nil || int(at.size) != p.Slices {
			return hardware.ErrInvalidArgument
		}
		return createCompute(t, p, int(at.start), out)
	}))
}

//export nvmlComputeInstanceDestroy
func nvmlComputeInstanceDestroy(h handle) status {
	return change("ComputeInstanceDestroy", h, aComputeInstance, func(t target) error { return t.gpu.DestroyCompute(t.gi, t.ci.ID) })
}

//export nvmlGpuInstanceGetComputeInstanceRemainingCapacity
func nvmlGpuInstanceGetComputeInstanceRemainingCapacity(h handle, profile uint32, out *uint32) status {
	return query("GpuInstanceGetComputeInstanceRemainingCapacity", h, anInstance, withComputeProfile(profile, func(t target, p catalog.ComputeProfile) error {
		return putInt(out, t.gi.Room(p))
	}))
}

//export nvmlGpuInstanceGetComputeInstances
func nvmlGpuInstanceGetComputeInstances(h handle, profile uint32, out *handle, count *uint32) status {
	return query("GpuInstanceGetComputeInstances", h, anInstance, withComputeProfile(profile, func(t target, p catalog.ComputeProfile) error {
		var found []handle
		for _, ci := range t.gi.Compute {
			if ci.ProfileID == p.ID {
				found = append(found, t.with(t.gi, &ci).handle(aComputeInstance))
			}
		}
		return putList(out, count, found)
	}))
}

//export nvmlGpuInstanceGetComputeInstanceById
func nvmlGpuInstanceGetComputeInstanceById(h handle, id uint32, out *handle) status {
	return query("GpuInstanceGetComputeInstanceById", h, anInstance, func(t target) error {
		if ci := t.gi.ComputeInstance(int(id)); ci != nil {
			return put(out, t.with(t.gi, ci).handle(aComputeInstance))
		}
		return hardware.ErrNotFound
	})
}

//export nvmlComputeInstanceGetInfo_v2
func nvmlComputeInstanceGetInfo_v2(h handle, out *C.ci_info) status {
	return query("ComputeInstanceGetInfo", h, aComputeInstance, func(t target) error {
		return put(out, C.ci_info{
			// The parent GPU, and not the MIG device that callers tend to expect.
			device: C.uint64_t(t.handle(aGPU)),
			gi:     C.uint64_t(t.handle(anInstance)), id: C.uint(t.ci.ID),
			profile: C.uint(t.ci.ProfileID), placement: placement(t.ci.Start, t.ci.Size),
		})
	})
}
