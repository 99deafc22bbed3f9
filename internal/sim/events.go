package sim

import (
	"fmt"

	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/release"
)

// set applies a change that no rule can refuse.
func (m *Machine) set(gpu int, apply func(*GPU)) error {
	return m.driver.Update(gpu, func(g *GPU) error {
		apply(g)
		return nil
	})
}

func (m *Machine) setAll(apply func(*GPU)) error {
	gpus, err := m.driver.GPUs()
	for i := 0; err == nil && i < len(gpus); i++ {
		err = m.set(i, apply)
	}
	return err
}

// Reboot drops all instances, processes and settings, and brings lost GPUs
// back. MIG mode survives on Ampere only. The boot id in the root's proc
// changes, and faults stay armed.
func (m *Machine) Reboot() error {
	return m.reloadDriver(func(machine *hardware.Machine) { machine.Reboots++ })
}

// ResetGPU resets one GPU, whatever runs on it.
func (m *Machine) ResetGPU(gpu int) error { return m.set(gpu, (*GPU).Reset) }

// SwapDriver loads another driver version, which affects the GPUs as a reboot
// does. Open NVML sessions fail with LIB_RM_VERSION_MISMATCH from then on.
func (m *Machine) SwapDriver(version string) error {
	version, err := release.Parse(version)
	if err != nil {
		return err
	}
	return m.reloadDriver(func(machine *hardware.Machine) { machine.DriverVersion = version })
}

func (m *Machine) reloadDriver(apply func(*hardware.Machine)) error {
	return m.exclusively(func() error {
		if err := m.setAll((*GPU).Reboot); err != nil {
			return err
		}
		if err := m.driver.Machine.Update(func(machine *hardware.Machine) error {
			apply(machine)
			return nil
		}); err != nil {
			return err
		}
		return m.writeFiles()
	})
}

// RenumberMinors gives each GPU the minor number of the next, and a single GPU
// a new one. Nothing else changes: call Reboot too, for what real machines do.
func (m *Machine) RenumberMinors() error {
	return m.exclusively(func() error {
		gpus, err := m.driver.GPUs()
		if err != nil {
			return err
		}
		if err := m.setAll(func(g *GPU) {
			if len(gpus) == 1 {
				g.Minor ^= 1
			} else {
				g.Minor = gpus[(g.Index+1)%len(gpus)].Minor
			}
		}); err != nil {
			return err
		}
		return m.driver.SyncFiles()
	})
}

// LoseGPU makes a GPU fall off the bus: NVML still counts it, and every call on
// it fails with GPU_IS_LOST. It raises no XID of its own.
func (m *Machine) LoseGPU(gpu int) error { return m.setPresence(gpu, hardware.Lost) }

// HideGPU makes a GPU one that the driver has not found yet: it is on the PCI
// bus but has no device node, and the NVML indexes after it move down.
func (m *Machine) HideGPU(gpu int) error { return m.setPresence(gpu, hardware.Absent) }

// RestoreGPU brings back a lost or hidden GPU as it was.
func (m *Machine) RestoreGPU(gpu int) error { return m.setPresence(gpu, hardware.Present) }

func (m *Machine) setPresence(gpu int, presence hardware.Presence) error {
	return m.set(gpu, func(g *GPU) { g.Presence = presence })
}

// RaiseXID reports an XID on an instance or on WholeGPU to registered listeners.
func (m *Machine) RaiseXID(gpu, instance, xid int) error {
	return m.driver.Update(gpu, func(g *GPU) error { return g.RaiseXID(xid, instance) })
}

// SetRecovery sets the action that NVML recommends, if the driver has it. One
// that is node-wide also comes to the GPUs that have none, and leaves them all
// at once. A reset clears all but those and the reboots.
func (m *Machine) SetRecovery(gpu int, action hardware.RecoveryAction) error {
	machine, err := m.driver.Machine.Load()
	if err != nil {
		return err
	}
	if !machine.HasRecovery(action) {
		return fmt.Errorf("%w: driver %s lacks that recovery action; swap in a newer one", hardware.ErrNotSupported, machine.DriverVersion)
	}
	var old hardware.RecoveryAction
	if err := m.set(gpu, func(g *GPU) {
		old = g.Recovery
		g.SetRecovery(action)
	}); err != nil {
		return err
	}
	ends := machine.IsNodeWide(old) && action == hardware.RecoveryNone
	if !ends && !machine.IsNodeWide(action) {
		return nil
	}
	return m.setAll(func(g *GPU) {
		if g.Recovery == hardware.RecoveryNone || ends && g.Recovery == old {
			g.SetRecovery(action)
		}
	})
}

// SetFabricManager starts, stops or breaks the service with which GPUs behind an
// NVSwitch register. A GPU that has had its answer keeps it until a reset.
func (m *Machine) SetFabricManager(manager hardware.FabricManager) error {
	return m.setAll(func(g *GPU) { g.SetFabricManager(manager) })
}

// SetClique sets the clique that GPUs get when they next register, as after a
// reset. With the zero value, the fabric ends at the node.
func (m *Machine) SetClique(clique hardware.Clique) error {
	gpus, err := m.driver.GPUs()
	if err != nil {
		return err
	}
	for i := range gpus {
		if gpus[i].ReportsFabric() {
			return m.setAll(func(g *GPU) { g.NextClique = clique })
		}
	}
	return fmt.Errorf("%w: no GPU reports a fabric; simulate more than four H100, H200 or B200", hardware.ErrNotSupported)
}

// SetQuirks replaces a GPU's quirks.
func (m *Machine) SetQuirks(gpu int, quirks hardware.Quirks) error {
	return m.set(gpu, func(g *GPU) { g.Quirks = quirks })
}
