package inventory

import (
	"context"
	"path/filepath"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/node/startcheck"
)

// ManagedGPU is a GPU with the worker that runs it.
type ManagedGPU struct {
	*carve.Worker

	health *health.Watch
	editor *nvidia.Editor
	config *Config
	stop   context.CancelFunc
	// unusable, under the inventory's lock, is why no container could be given the GPU.
	unusable error
}

// CommonEdits returns what every container that uses the driver needs.
func (m *ManagedGPU) CommonEdits(ctx context.Context) (cdispec.ContainerEdits, error) {
	return nvidia.Await(ctx, carve.ErrHung, m.editor.Common)
}

// DeviceEdits returns what a container needs for one device in a layout.
func (m *ManagedGPU) DeviceEdits(ctx context.Context, layout gpu.Layout, d gpu.Device) (cdispec.ContainerEdits, error) {
	return nvidia.Await(ctx, carve.ErrHung, func() (cdispec.ContainerEdits, error) { return m.editor.Device(m.GPU(), layout, d) })
}

// StartHook returns the hook that lets a container start only while a hold's
// device is as in a layout of that boot.
func (m *ManagedGPU) StartHook(bootID string, layout gpu.Layout, hold record.Hold) (*cdispec.Hook, error) {
	if m.config.HooksErr != nil {
		if err := m.config.HooksErr(); err != nil {
			return nil, err
		}
	}
	check := m.editor.StartCheck(m.GPU(), layout, hold.Use().Device)
	// Admin access takes the GPU in any mode.
	check.BootID, check.Whole = bootID, check.Whole && !hold.Admin
	dir := filepath.Dir(m.config.HookPath)
	if hold.Memory == record.MemoryStated && m.editor.LimitsCgroups() {
		check.Socket = filepath.Join(dir, startcheck.SocketName)
	}
	return check.Hook(dir)
}
