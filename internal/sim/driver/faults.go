package driver

import (
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

const (
	// AnyCall makes a fault match every call.
	AnyCall = "*"
	// SMICall makes a fault match what nvidia-smi does to a GPU.
	SMICall = "nvidia-smi"
	// NoGPU is the index of a call that concerns no GPU.
	NoGPU = -1
)

// CallName returns the name that faults know an NVML symbol by: without its
// "nvml" and its version.
func CallName(symbol string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(symbol, "nvml"), "_v")
	return name
}

// Fault makes calls misbehave. A call that it strikes is delayed, then hangs,
// then fails without any effect, as far as each is set.
type Fault struct {
	// Call is an NVML function such as "nvmlGpuInstanceDestroy", in any letter
	// case and with or without "nvml" and its version; or AnyCall or SMICall.
	Call string `json:"call"`
	// GPUs limits the fault to calls on the GPUs with these indexes.
	GPUs []int `json:"gpus,omitempty"`
	// Skip lets that many matching calls pass first.
	Skip int `json:"skip,omitempty"`
	// Times limits how many calls are struck. Zero means all.
	Times int `json:"times,omitempty"`

	Delay time.Duration `json:"delay,omitempty"`
	// Hang blocks the call until the faults are cleared.
	Hang   bool            `json:"hang,omitempty"`
	Return hardware.Return `json:"return,omitempty"`
	// Activation makes nvmlDeviceSetMigMode succeed with Return as its
	// activation status, and leave the mode pending.
	Activation bool `json:"activation,omitempty"`
}

// ArmedFault is a fault in force.
type ArmedFault struct {
	Fault
	ID int `json:"id"`
	// Matched counts the matching calls so far, skipped ones included.
	Matched int `json:"matched"`
}

// Faults is everything that is set to go wrong.
type Faults struct {
	Armed  []ArmedFault `json:"armed,omitempty"`
	LastID int          `json:"lastID,omitempty"`
	// KillAfter counts down the NVML changes until their caller is killed.
	KillAfter int `json:"killAfter,omitempty"`
	// HiddenSymbols are the calls that the library does not export.
	HiddenSymbols   []string `json:"hiddenSymbols,omitempty"`
	RealisticTiming bool     `json:"realisticTiming,omitempty"`
}

// hangRecheck bounds a hang whose release was committed but never announced.
const hangRecheck = time.Minute

// Intercept applies the faults that match a call, and returns its error.
func (d *Driver) Intercept(call string, gpu int) error { return d.intercept(call, gpu, false) }

// InterceptActivation is Intercept for the activation of a MIG mode.
func (d *Driver) InterceptActivation(call string, gpu int) error { return d.intercept(call, gpu, true) }

func (d *Driver) intercept(call string, gpu int, activation bool) error {
	matches := func(f ArmedFault) bool {
		return (f.Call == call || f.Call == AnyCall) && f.Activation == activation &&
			(len(f.GPUs) == 0 || slices.Contains(f.GPUs, gpu))
	}
	faults, err := d.Faults.Load()
	// Counting a call takes a write, so faults spare containers.
	if err != nil || !d.Writable() || !slices.ContainsFunc(faults.Armed, matches) {
		return err
	}
	var striking []ArmedFault
	if err := d.Faults.Update(func(faults *Faults) error {
		for i := range faults.Armed {
			if f := &faults.Armed[i]; matches(*f) {
				f.Matched++
				if f.Matched > f.Skip && (f.Times == 0 || f.Matched <= f.Skip+f.Times) {
					striking = append(striking, *f)
				}
			}
		}
		return nil
	}); err != nil {
		return err
	}
	for _, f := range striking {
		if err := d.strike(f); err != nil {
			return err
		}
	}
	return nil
}

func (d *Driver) strike(f ArmedFault) error {
	time.Sleep(f.Delay)
	for f.Hang {
		bell := d.Bell()
		faults, err := d.Faults.Load()
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(faults.Armed, func(other ArmedFault) bool { return other.ID == f.ID }) {
			break
		}
		if err := d.Wait(bell, d.Faults.Topic(), hangRecheck); err != nil {
			return err
		}
	}
	if f.Return != hardware.Success {
		return f.Return
	}
	return nil
}

// KillIfDue counts one NVML change, and kills the process at the appointed one.
func (d *Driver) KillIfDue() error {
	faults, err := d.Faults.Load()
	if err != nil || faults.KillAfter == 0 {
		return err
	}
	due := false
	if err := d.Faults.Update(func(faults *Faults) error {
		due = faults.KillAfter == 1
		faults.KillAfter = max(0, faults.KillAfter-1)
		return nil
	}); err != nil || !due {
		return err
	}
	// A container's first process is immune to its own SIGKILL, so exit as well.
	err = unix.Kill(os.Getpid(), unix.SIGKILL)
	unix.Exit(128 + int(unix.SIGKILL))
	return err
}
