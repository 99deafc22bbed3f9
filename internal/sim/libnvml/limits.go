package libnvml

// #include "abi.h"
import "C"

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/sim/driver"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

//export nvmlDeviceSetMemoryLimits_v1
func nvmlDeviceSetMemoryLimits_v1(h handle, in *C.set_memory_limits) status {
	return change("DeviceSetMemoryLimits", h, aGPU, func(t target) (err error) {
		if in == nil || in.cgroup == nil {
			return hardware.ErrInvalidArgument
		}
		limit := hardware.MemoryLimit{Path: C.GoString(in.cgroup), Soft: uint64(in.soft), Hard: uint64(in.hard)}
		if limit.Inode, err = driver.Cgroup(limit.Path); err != nil {
			return err
		}
		driver.DropRemovedCgroups(t.gpu)
		return t.gpu.SetMemoryLimit(limit)
	})
}

//export nvmlDeviceGetMemoryLimits_v1
func nvmlDeviceGetMemoryLimits_v1(h handle, out *C.get_memory_limits) status {
	return measure("DeviceGetMemoryLimits", h, aGPU, func(t target) error {
		if out == nil || out.cgroup == nil {
			return hardware.ErrInvalidArgument
		}
		inode, err := driver.Cgroup(C.GoString(out.cgroup))
		if err != nil {
			return err
		}
		i := slices.IndexFunc(t.gpu.MemoryLimits, func(limit hardware.MemoryLimit) bool { return limit.Inode == inode })
		if i < 0 {
			return hardware.ErrNotFound
		}
		limit := t.gpu.MemoryLimits[i]
		out.soft, out.hard, out.used = C.uint64_t(limit.Soft), C.uint64_t(limit.Hard), C.uint64_t(t.UsedUnder(t.gpu, limit))
		return nil
	})
}
