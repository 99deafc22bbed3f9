package nvidia

import (
	"errors"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Twin returns a meter of the same GPU, for another goroutine.
func (m *Meter) Twin() *Meter {
	return &Meter{driver: m.driver, gpu: m.gpu, counters: map[scope]*counters{}}
}

// Contexts lists the processes that have a context on the GPU, and reads nothing else.
func (m *Meter) Contexts() ([]gpu.Context, error) {
	mig, err := m.migEnabled()
	if err != nil {
		m.handle = nil
		return nil, err
	}
	running, computing, listed := m.running()
	if !listed {
		m.handle = nil
		return nil, errors.New("NVML does not list the GPU's processes")
	}
	var contexts []gpu.Context
	for i, info := range running {
		c := gpu.Context{PID: int(info.Pid), InstanceID: gpu.NoInstance, GraphicsOnly: i >= computing, MemoryBytes: figure(info.UsedGpuMemory, nvml.SUCCESS)}
		if mig {
			c.InstanceID = int(info.GpuInstanceId)
		}
		if !slices.ContainsFunc(contexts, func(other gpu.Context) bool { return other.PID == c.PID && other.InstanceID == c.InstanceID }) {
			contexts = append(contexts, c)
		}
	}
	return contexts, nil
}
