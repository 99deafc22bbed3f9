package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/driver"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

func (a *app) statusCommand() *cobra.Command {
	var (
		cmd    *cobra.Command
		format string
	)
	cmd = a.command("status", "Show the GPUs, their instances and processes, and the faults", func(m *sim.Machine, _ []string) error {
		snapshot, err := m.Snapshot()
		if err != nil {
			return err
		}
		switch format {
		case "table":
			return printTables(cmd.OutOrStdout(), snapshot)
		case "json":
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(snapshot)
		}
		return fmt.Errorf("the output format %q is neither table nor json", format)
	})
	cmd.Flags().StringVarP(&format, "output", "o", "table", "table or json")
	return cmd
}

func printTables(out io.Writer, s sim.Snapshot) error {
	var gpus, instances, processes strings.Builder
	for _, g := range s.GPUs {
		fmt.Fprintf(&gpus, "%d\t%s\t%s\t%d\t%s\t%s\t%s\t%s\t%s\t%d\n",
			g.Index, g.Model, g.UUID, g.Minor, g.PCIBusID, describeHealth(&g), describeMode(&g), g.TimeSlice, g.ComputeMode, g.Changes)
		for _, gi := range g.Instances {
			fmt.Fprintf(&instances, "%d\t%d\t%s\t%d:%d\t%s\n", g.Index, gi.ID, gi.Profile, gi.Start, gi.Size, describeDevices(gi))
		}
		for _, p := range g.Processes {
			instance := "-"
			if p.Instance != sim.WholeGPU {
				instance = fmt.Sprint(p.Instance)
			}
			fmt.Fprintf(&processes, "%d\t%s\t%d\t%d MiB\t%d%%\t%t\n", g.Index, instance, p.PID, p.MemoryMiB, p.Utilization, p.Leaked)
		}
	}
	text := fmt.Sprintf("Driver %s, boards %s\n", s.DriverVersion, s.Boards) +
		table("GPU\tMODEL\tUUID\tMINOR\tPCI\tSTATE\tMIG\tTIME SLICE\tCOMPUTE\tCHANGES", gpus.String()) +
		table("GPU\tINSTANCE\tPROFILE\tPLACEMENT\tMIG DEVICES", instances.String()) +
		table("GPU\tINSTANCE\tPID\tMEMORY\tBUSY\tLEAKED", processes.String()) +
		table("FAULTS", describeFaults(s.Faults))
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(columns, text); err != nil {
		return err
	}
	return columns.Flush()
}

func table(header, rows string) string {
	if rows == "" {
		return ""
	}
	return "\n" + header + "\n" + rows
}

func describeHealth(g *sim.GPU) string {
	text := string(g.Presence)
	if g.Recovery != hardware.RecoveryNone && int(g.Recovery) < len(recoveryActions) {
		text += ", needs " + recoveryActions[g.Recovery]
	}
	switch g.Registration {
	case hardware.Registered:
		if g.Clique != (hardware.Clique{}) {
			text += ", in clique " + g.Clique.String()
		}
	case hardware.Registering:
		text += ", waits for the fabric"
	case hardware.RegistrationFailed:
		text += ", refused by the fabric"
	}
	return text
}

func describeMode(g *sim.GPU) string {
	switch {
	case !g.Board().HasMIG():
		return "-"
	case g.MIG && g.PendingMIG:
		return "on"
	case g.MIG:
		return "on, off pending"
	case g.PendingMIG:
		return "off, on pending"
	}
	return "off"
}

func describeDevices(gi sim.Instance) string {
	if len(gi.Compute) == 0 {
		return "none"
	}
	var uuids []string
	for _, ci := range gi.Compute {
		uuids = append(uuids, ci.UUID)
	}
	return strings.Join(uuids, ",")
}

func describeFaults(faults driver.Faults) string {
	var text strings.Builder
	for _, f := range faults.Armed {
		text.WriteString(f.Call)
		for _, part := range []struct {
			set  bool
			text string
		}{
			{len(f.GPUs) > 0, fmt.Sprint("on GPUs ", f.GPUs)},
			{f.Delay > 0, "waits " + f.Delay.String()},
			{f.Hang, "hangs"},
			{f.Return != hardware.Success, fmt.Sprintf("returns %q", f.Return)},
			{f.Activation, "as its activation status"},
			{f.Skip > 0, fmt.Sprintf("after %d calls", f.Skip)},
			{f.Times > 0, fmt.Sprintf("%d times", f.Times)},
		} {
			if part.set {
				text.WriteString(" " + part.text)
			}
		}
		fmt.Fprintf(&text, " (%d calls so far)\n", f.Matched)
	}
	if faults.KillAfter > 0 {
		fmt.Fprintf(&text, "kill the caller after %d more changes\n", faults.KillAfter)
	}
	if faults.RealisticTiming {
		text.WriteString("realistic timing\n")
	}
	return text.String()
}
