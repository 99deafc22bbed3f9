// Package smi is the part of nvidia-smi that GPU drivers for Kubernetes and
// their workloads use, with NVIDIA's output formats and exit codes.
package smi

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-gpu/kerf/internal/sim/driver"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

const usage = `This nvidia-smi is part of Kerf's simulator. It supports:

  nvidia-smi [-L]                                      list the devices
  nvidia-smi [-i IDS] -c MODE                          set the compute mode
  nvidia-smi [-i IDS] -r                               reset GPUs
  nvidia-smi compute-policy [-i IDS] -l                list the time slices
  nvidia-smi compute-policy [-i IDS] --set-timeslice N set them, from 0 to 3
  nvidia-smi mig [-i IDS] -lgi                         list the GPU instances

IDS are indexes, UUIDs or PCI addresses, separated by commas.
`

// failure is an error with the text that nvidia-smi prints for it.
type failure struct {
	text string
	code hardware.Return
}

func (f failure) Error() string { return f.text }
func (f failure) Unwrap() error { return f.code }

func badUsage(cause string) error {
	return failure{cause + "\n\n" + strings.TrimSpace(usage), hardware.ErrInvalidArgument}
}

// Main runs nvidia-smi on the driver root that the program lies in, and returns
// its exit status. Like the original, it prints errors to standard output.
func Main(args []string, stdout io.Writer) int {
	var out strings.Builder
	err := run(args, &out)
	switch {
	case errors.Is(err, flag.ErrHelp):
		out.WriteString(usage)
		err = nil
	case err != nil:
		fmt.Fprintln(&out, err)
	}
	if _, writeErr := io.WriteString(stdout, out.String()); writeErr != nil {
		err = writeErr
	}
	return exitStatus(hardware.Code(err))
}

func exitStatus(code hardware.Return) int {
	switch code {
	case hardware.Success, hardware.ErrInvalidArgument, hardware.ErrNotSupported, hardware.ErrNoPermission,
		hardware.ErrNotFound, hardware.ErrDriverNotLoaded, hardware.ErrFunctionNotFound, hardware.ErrGPULost,
		hardware.ErrDriverMismatch:
		return int(code)
	}
	return 255
}

// options is a parsed command line.
type options struct {
	ids                    string
	list, reset, policy    bool
	mig                    bool
	computeMode, timeSlice string
}

func parse(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("nvidia-smi", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.ids, "i", "", "")
	flags.StringVar(&o.ids, "id", "", "")
	o.policy, o.mig = len(args) > 0 && args[0] == "compute-policy", len(args) > 0 && args[0] == "mig"
	switch {
	case o.mig:
		args = args[1:]
		flags.BoolVar(&o.list, "lgi", false, "")
	case o.policy:
		args = args[1:]
		flags.BoolVar(&o.list, "l", false, "")
		flags.BoolVar(&o.list, "list", false, "")
		flags.StringVar(&o.timeSlice, "set-timeslice", "", "")
	default:
		flags.BoolVar(&o.list, "L", false, "")
		flags.BoolVar(&o.list, "list-gpus", false, "")
		flags.BoolVar(&o.reset, "r", false, "")
		flags.BoolVar(&o.reset, "gpu-reset", false, "")
		flags.StringVar(&o.computeMode, "c", "", "")
		flags.StringVar(&o.computeMode, "compute-mode", "", "")
	}
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return o, err
	case err != nil:
		return o, badUsage(err.Error())
	case flags.NArg() > 0:
		return o, badUsage(fmt.Sprintf("unexpected argument %q", flags.Arg(0)))
	case (o.policy || o.mig) && !o.list && o.timeSlice == "":
		return o, flag.ErrHelp
	}
	return o, nil
}

// command is one run on the chosen GPUs.
type command struct {
	driver *driver.Driver
	gpus   []device
	out    *strings.Builder
}

// device is a GPU with the index that this process sees it at.
type device struct {
	*hardware.GPU
	index int
}

func run(args []string, out *strings.Builder) (err error) {
	o, err := parse(args)
	if err != nil {
		return err
	}
	d, err := driver.FindOwn()
	if err != nil {
		return fmt.Errorf("NVIDIA-SMI has failed because it cannot reach the driver: %w", err)
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	if err := d.Loaded(); err != nil {
		return fmt.Errorf("NVIDIA-SMI has failed because it cannot reach the driver: %w", err)
	}

	c := command{driver: d, out: out}
	if c.gpus, err = choose(d, o.ids); err != nil {
		return err
	}
	switch {
	case o.mig:
		return c.listInstances()
	case o.timeSlice != "":
		return c.setTimeSlice(o.timeSlice)
	case o.policy:
		return c.listTimeSlices()
	case o.computeMode != "":
		return c.setComputeMode(o.computeMode)
	case o.reset:
		return c.reset()
	}
	return c.list()
}

func choose(d *driver.Driver, ids string) ([]device, error) {
	gpus, err := d.VisibleGPUs()
	if err != nil {
		return nil, err
	}
	var all, chosen []device
	for i, g := range gpus {
		all = append(all, device{g, i})
	}
	if ids == "" && len(all) > 0 {
		return all, nil
	}
	for id := range strings.SplitSeq(ids, ",") {
		i := slices.IndexFunc(all, func(g device) bool {
			return id == strconv.Itoa(g.index) || id == g.UUID || strings.EqualFold(id, g.PCIBusID) || strings.EqualFold(id, g.address())
		})
		if i < 0 {
			return nil, failure{"No devices were found", hardware.ErrNotFound}
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// address returns the PCI address in nvidia-smi's long form.
func (g device) address() string { return "0000" + strings.ToUpper(g.PCIBusID) }

// reach returns the error that stops any work on a GPU.
func (c command) reach(g device) error {
	if err := c.driver.Intercept(driver.SMICall, g.Index); err != nil {
		return err
	}
	return g.Reachable()
}

// change applies one change to a GPU.
func (c command) change(g device, apply func(*hardware.GPU) error) error {
	if err := c.reach(g); err != nil {
		return err
	}
	return c.driver.Update(g.Index, func(g *hardware.GPU) error {
		g.Changes++
		return apply(g)
	})
}

// refused returns the failure for err: a text, then NVML's words for err.
func refused(text string, err error) error {
	code := hardware.Code(err)
	return failure{text + ": " + code.Error(), code}
}
