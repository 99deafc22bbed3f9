package hardware

import (
	"fmt"

	"github.com/kerf-gpu/kerf/internal/sim/boards"
	"github.com/kerf-gpu/kerf/internal/sim/catalog"
)

// RequestMIG makes a mode the pending one.
func (g *GPU) RequestMIG(on bool) error {
	switch {
	case !g.Board().HasMIG():
		return fmt.Errorf("%w: %s has no MIG mode", ErrNotSupported, g.Model)
	case g.Virtualization == VGPU:
		return fmt.Errorf("%w: a vGPU guest cannot change MIG mode", ErrNotSupported)
	case !on && len(g.Instances) > 0:
		return fmt.Errorf("%w: destroy the GPU instances first", ErrInUse)
	}
	g.PendingMIG = on
	return nil
}

// ActivateMIG makes the pending mode the current one. Ampere does that with a
// GPU reset, which even idle NVML clients prevent.
func (g *GPU) ActivateMIG(idleClients bool) error {
	switch {
	case g.PendingMIG == g.MIG:
		return nil
	case g.modeNeedsReset() && g.Virtualization == Passthrough:
		return fmt.Errorf("%w: a VM cannot reset this GPU, so reboot it", ErrResetRequired)
	case len(g.Processes) > 0, g.modeNeedsReset() && idleClients:
		return fmt.Errorf("%w: the mode stays pending", ErrInUse)
	}
	g.MIG = g.PendingMIG
	if g.modeNeedsReset() {
		// Source: the Fabric Manager guide, on MIG: an A100's links are trained anew.
		g.leaveFabric()
	}
	if g.Quirks.MinorFollowsMode {
		g.Minor ^= boards.MaxGPUs
	}
	return nil
}

// CanReset returns the reason why nvidia-smi may not reset the GPU, if any.
func (g *GPU) CanReset() error {
	switch {
	case g.Virtualization == VGPU, g.Virtualization == Passthrough && g.modeNeedsReset():
		return fmt.Errorf("%w: a VM cannot reset this GPU", ErrNotSupported)
	case len(g.Processes) > 0:
		return ErrInUse
	}
	return nil
}

// Reset ends the GPU's processes and drops its instances and settings.
func (g *GPU) Reset() {
	// A reset needs every client gone, and the driver stops a GPU with its last
	// one. Source: open-gpu-kernel-modules, nv_close_device.
	g.Starts++
	g.Processes, g.MemoryLimits = nil, nil
	g.TimeSlice, g.ComputeMode = TimeSliceDefault, ComputeDefault
	if !g.Recovery.survivesReset() {
		// The driver does not announce a GPU's first action after it starts.
		g.Recovery = RecoveryNone
	}
	if g.Virtualization == VGPU {
		return
	}
	g.Instances = nil
	g.leaveFabric()
	// Only Ampere stores the mode on the board.
	g.MIG = g.PendingMIG && g.modeNeedsReset()
	g.PendingMIG = g.MIG
}

// Reboot is a reset that also cures what a reset cannot.
func (g *GPU) Reboot() {
	g.Reset()
	g.Recovery, g.Events, g.Persistence = RecoveryNone, nil, false
	if g.Presence == Lost {
		g.Presence = Present
	}
}

func (g *GPU) modeNeedsReset() bool { return g.Board().Architecture == catalog.Ampere }
