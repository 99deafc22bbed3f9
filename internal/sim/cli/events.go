package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// recoveryActions names the values of hardware.RecoveryAction.
var recoveryActions = []string{"none", "reset", "reboot", "drain-p2p", "drain-and-reset", "imex-domain", "bus-reset", "system-reboot"}

// managerCommands names the values of hardware.FabricManager.
var managerCommands = []string{"start", "stop", "fail"}

func (a *app) eventCommands() []*cobra.Command {
	onGPU := func(name, short string, run func(*sim.Machine, int) error) *cobra.Command {
		return a.gpuCommand(name+" GPU", short, func(m *sim.Machine, gpu int, _ []string) error { return run(m, gpu) })
	}
	return []*cobra.Command{
		a.command("reboot", "Reboot the GPUs", func(m *sim.Machine, _ []string) error { return m.Reboot() }),
		a.command("renumber", "Give the GPUs other minor numbers", func(m *sim.Machine, _ []string) error { return m.RenumberMinors() }),
		a.command("swap-driver VERSION", "Load another driver version", func(m *sim.Machine, args []string) error { return m.SwapDriver(args[0]) }),
		onGPU("reset", "Reset a GPU, whatever runs on it", (*sim.Machine).ResetGPU),
		onGPU("lose", "Make a GPU fall off the bus", (*sim.Machine).LoseGPU),
		onGPU("hide", "Make a GPU one that the driver has not found yet", (*sim.Machine).HideGPU),
		onGPU("restore", "Bring back a lost or hidden GPU", (*sim.Machine).RestoreGPU),
		a.xidCommand(),
		a.gpuCommand("recovery GPU "+strings.Join(recoveryActions, "|"), "Set the recovery action that NVML reports",
			func(m *sim.Machine, gpu int, args []string) error {
				action, err := parseChoice(args[0], recoveryActions...)
				if err != nil {
					return err
				}
				return m.SetRecovery(gpu, hardware.RecoveryAction(action))
			}),
		a.command("fabric "+strings.Join(managerCommands, "|"), "Set how Fabric Manager answers the GPUs that register from now on, as after a reset",
			func(m *sim.Machine, args []string) error {
				manager, err := parseChoice(args[0], managerCommands...)
				if err != nil {
					return err
				}
				return m.SetFabricManager(hardware.FabricManager(manager))
			}),
		a.command("clique UUID.ID|none", "Set the NVLink domain of the GPUs that register from now on, as after a reset",
			func(m *sim.Machine, args []string) error {
				var clique hardware.Clique
				if args[0] != "none" {
					if err := clique.UnmarshalText([]byte(args[0])); err != nil {
						return err
					}
				}
				return m.SetClique(clique)
			}),
		a.quirksCommand(),
	}
}

func (a *app) xidCommand() *cobra.Command {
	var instance int
	cmd := a.numberCommand("xid GPU XID", "Raise an XID on a GPU or an instance", "XID", func(m *sim.Machine, gpu, xid int) error {
		return m.RaiseXID(gpu, instance, xid)
	})
	instanceFlag(cmd, &instance)
	return cmd
}

func (a *app) quirksCommand() *cobra.Command {
	var quirks hardware.Quirks
	cmd := a.gpuCommand("quirks GPU", "Replace a GPU's unusual but legal behaviours", func(m *sim.Machine, gpu int, _ []string) error {
		return m.SetQuirks(gpu, quirks)
	})
	cmd.Flags().BoolVar(&quirks.MinorFollowsMode, "minor-follows-mode", false, "change the minor number with MIG mode")
	cmd.Flags().BoolVar(&quirks.FreshMIGUUIDs, "fresh-mig-uuids", false, "never repeat a MIG UUID")
	cmd.Flags().BoolVar(&quirks.ReuseInstanceIDs, "reuse-instance-ids", false, "give a GPU instance the lowest free id of its size")
	cmd.Flags().BoolVar(&quirks.ConstantMaxMIGCount, "constant-max-mig-count", false, "report a maximum of MIG devices with MIG off too")
	return cmd
}
