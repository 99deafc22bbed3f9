package inventory

import (
	"context"
	"fmt"
	"path/filepath"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Card is a GPU with the worker that runs it.
type Card struct {
	*carve.Worker

	health *health.Watch
	editor *nvidia.Editor
	config *Config
	stop   context.CancelFunc
	// unusable, under the inventory's lock, is why no container could be given the GPU.
	unusable error
}

// CommonEdits returns what every container that uses the driver needs.
func (c *Card) CommonEdits(ctx context.Context) (cdispec.ContainerEdits, error) {
	return within(ctx, c.editor.Common)
}

// DeviceEdits returns what a container needs for one device in a layout.
func (c *Card) DeviceEdits(ctx context.Context, layout gpu.Layout, d gpu.Device) (cdispec.ContainerEdits, error) {
	return within(ctx, func() (cdispec.ContainerEdits, error) { return c.editor.Device(c.GPU(), layout, d) })
}

// StartHook returns the hook that lets a container start only while a hold's
// device is as in a layout of that boot.
func (c *Card) StartHook(bootID string, layout gpu.Layout, hold record.Hold) (*cdispec.Hook, error) {
	if c.config.HooksErr != nil {
		if err := c.config.HooksErr(); err != nil {
			return nil, err
		}
	}
	check := c.editor.StartCheck(c.GPU(), layout, hold.Use().Device)
	// Who only looks on takes the GPU in any mode.
	check.BootID, check.Whole = bootID, check.Whole && !hold.Admin
	return check.Hook(filepath.Dir(c.config.HookPath))
}

// within stops waiting for a call into the driver, which cannot be cancelled,
// when ctx ends.
func within[T any](ctx context.Context, call func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := call()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		var none T
		return none, fmt.Errorf("%w: %w", carve.ErrHung, context.Cause(ctx))
	}
}
