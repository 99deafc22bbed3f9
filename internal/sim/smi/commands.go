package smi

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

func (c command) list() error {
	var errs error
	for _, g := range c.gpus {
		if err := c.reach(g); err != nil {
			errs = errors.Join(errs, refused("Unable to determine the device handle for gpu "+g.PCIBusID, err))
			continue
		}
		fmt.Fprintf(c.out, "GPU %d: %s (UUID: %s)\n", g.index, g.Board().Product, g.UUID)
		for i, m := range c.driver.VisibleMIGDevices(g.GPU) {
			fmt.Fprintf(c.out, "  MIG %-11s Device %2d: (UUID: %s)\n", m.Compute.Profile, i, m.Compute.UUID)
		}
	}
	return errs
}

// listInstances follows published outputs of nvidia-smi mig -lgi.
func (c command) listInstances() error {
	const rule = "+-------------------------------------------------------+\n"
	var rows strings.Builder
	none := "No MIG-enabled devices found."
	for _, g := range c.gpus {
		if err := c.reach(g); err != nil {
			return refused("Unable to determine the device handle for gpu "+g.PCIBusID, err)
		}
		if g.MIG {
			none = "No GPU instances found: Not Found"
		}
		for _, gi := range g.Instances {
			fmt.Fprintf(&rows, "| %3d  MIG %-14s %3d %8d %10d:%-6d|\n%s", g.index, gi.Profile, g.Profile(&gi).ID, gi.ID, gi.Start, gi.Size, rule)
		}
	}
	if rows.Len() == 0 {
		return failure{none, hardware.ErrNotFound}
	}
	c.out.WriteString(rule +
		"| GPU instances:                                        |\n" +
		"| GPU   Name             Profile  Instance   Placement  |\n" +
		"|                          ID       ID       Start:Size |\n" +
		"|=======================================================|\n" +
		rows.String())
	return nil
}

func (c command) listTimeSlices() error {
	const rule = "+-------------------------------------+\n"
	var rows strings.Builder
	for _, g := range c.gpus {
		err := c.reach(g)
		if err == nil && !g.HasTimeSlice() {
			err = hardware.ErrNotSupported
		}
		if err != nil {
			return refused(fmt.Sprintf("Failed to get timeslice policy for GPU %d ", g.index), err)
		}
		fmt.Fprintf(&rows, "| %3d   Timeslice       %-14s|\n", g.index, g.TimeSlice)
	}
	c.out.WriteString(rule +
		"| GPU compute policies:               |\n" +
		"| GPU     Name           Value        |\n" +
		"|=====================================|\n" +
		rows.String() + rule)
	return nil
}

func (c command) setTimeSlice(value string) error {
	n, err := strconv.Atoi(value)
	interval := hardware.TimeSlice(n)
	if err != nil || interval < hardware.TimeSliceDefault || interval > hardware.TimeSliceLong {
		return badUsage(fmt.Sprintf("invalid time slice %q", value))
	}
	for _, g := range c.gpus {
		if err := c.change(g, func(g *hardware.GPU) error { return g.SetTimeSlice(interval) }); err != nil {
			return errors.Join(
				refused(fmt.Sprintf("Failed to set timeslice policy with value %s for GPU %d ", interval, g.index), err),
				refused("Failed to set timeslice for requested devices ", err))
		}
		fmt.Fprintf(c.out, "Set timeslice policy to %s for GPU %d\n", interval, g.index)
	}
	return nil
}

func parseComputeMode(value string) (hardware.ComputeMode, error) {
	for _, mode := range []hardware.ComputeMode{hardware.ComputeDefault, hardware.ComputeProhibited, hardware.ComputeExclusiveProcess} {
		if value == strconv.Itoa(int(mode)) || strings.EqualFold(value, mode.String()) {
			return mode, nil
		}
	}
	return 0, badUsage(fmt.Sprintf("compute mode %q is not 0/DEFAULT, 2/PROHIBITED or 3/EXCLUSIVE_PROCESS", value))
}

func (c command) setComputeMode(value string) error {
	mode, err := parseComputeMode(value)
	if err != nil {
		return err
	}
	for _, g := range c.gpus {
		if err := c.change(g, func(g *hardware.GPU) error { return g.SetComputeMode(mode) }); err != nil {
			return refused("Unable to set the compute mode for GPU "+g.address(), err)
		}
		fmt.Fprintf(c.out, "Set compute mode to %s for GPU %s.\n", mode, g.address())
	}
	c.out.WriteString("All done.\n")
	return nil
}

func (c command) reset() error {
	for _, g := range c.gpus {
		if err := c.change(g, func(g *hardware.GPU) error {
			if err := g.CanReset(); err != nil {
				return err
			}
			g.Reset()
			return nil
		}); err != nil {
			return refused("Unable to reset GPU "+g.address(), err)
		}
		fmt.Fprintf(c.out, "GPU %s was successfully reset.\n", g.address())
	}
	c.out.WriteString("All done.\n")
	return nil
}
