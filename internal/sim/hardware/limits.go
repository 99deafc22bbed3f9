package hardware

import (
	"fmt"
	"math"
	"slices"
)

// NoLimit is NVML_DEVICE_MEMORY_LIMIT_MAX.
const NoLimit = math.MaxUint64

// MemoryLimit is what the processes of one cgroup may allocate on a GPU, in bytes.
type MemoryLimit struct {
	// Path is the cgroup's directory as the caller named it. Inode is the same for any name.
	Path  string `json:"path"`
	Inode uint64 `json:"inode"`
	Soft  uint64 `json:"soft"`
	Hard  uint64 `json:"hard"`
}

// SetMemoryLimit sets or clears a cgroup's limit. Source: nvml.h, nvmlDeviceSetMemoryLimits_v1.
func (g *GPU) SetMemoryLimit(limit MemoryLimit) error {
	total := uint64(g.Board().MemoryMiB) << 20
	if limit.Soft > limit.Hard || limit.Soft > total || limit.Hard > total && limit.Hard != NoLimit {
		return fmt.Errorf("%w: the soft limit may not exceed the hard one, nor either the GPU's memory", ErrInvalidArgument)
	}
	g.MemoryLimits = slices.DeleteFunc(g.MemoryLimits, func(old MemoryLimit) bool { return old.Inode == limit.Inode })
	if limit.Soft != 0 || limit.Hard != NoLimit {
		g.MemoryLimits = append(g.MemoryLimits, limit)
	}
	return nil
}
