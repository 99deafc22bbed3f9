// Package carve changes one GPU's MIG mode, partitions and settings until they
// match what is wanted of it, and logs each change with its reason. Prepare,
// Unprepare, carving ahead, restart and reboot all take this one path. kerf-plugin
// runs one Worker for each GPU.
package carve

import (
	"cmp"
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Want is all that is asked of one GPU, the most important first. Expected and
// Ready are hints: they are followed only where they fit beside what is held.
type Want struct {
	// Held is what prepared claims hold. Its uses do not conflict.
	Held []gpu.Use
	// Expected is what allocated claims will ask for. It may be stale.
	Expected []gpu.Device
	// Ready lists partitions to keep although nobody holds them.
	Ready []gpu.Partition
	// Undecided says that the hints are not known yet. Idle partitions stay.
	Undecided bool
	// Profiles asks for the GPU's profiles, even if MIG must be on for a moment to show them.
	Profiles bool
}

// target is the state that a Want comes to on a GPU as it stands.
type target struct {
	mig bool
	// held partitions must exist; hinted ones may wait, and fit beside the rest.
	held, hinted []gpu.Partition
	timeSlice    gpu.TimeSlice
	computeMode  gpu.ComputeMode
}

func (t target) keeps(p gpu.Partition) bool {
	return slices.Contains(t.held, p) || slices.Contains(t.hinted, p)
}

// resolve decides which parts of a Want the GPU gets. It changes nothing.
func resolve(g *gpu.GPU, layout gpu.Layout, own record.Changes, want Want) target {
	var t target
	whole := false
	for _, use := range want.Held {
		switch {
		case use.Form != gpu.MIG:
			whole = true
		case !slices.Contains(t.held, use.Partition):
			t.held = append(t.held, use.Partition)
		}
		t.timeSlice = cmp.Or(use.TimeSlice, t.timeSlice)
		t.computeMode = cmp.Or(use.ComputeMode, t.computeMode)
	}
	if len(want.Held) == 0 {
		whole = slices.ContainsFunc(want.Expected, gpu.Device.Spans)
	}
	foreign := gpu.PartitionsOf(own.Foreign(layout))
	if !whole && g.CanCarve(layout.MIGEnabled) {
		if want.Undecided {
			want.Ready = slices.DeleteFunc(gpu.PartitionsOf(layout.Instances), func(p gpu.Partition) bool { return !own.Owns(p) })
		}
		t.hinted = hintsThatFit(g, want, t.held, foreign)
	}

	switch {
	case g.MIG != gpu.MIGSwitchable || len(foreign) > 0:
		t.mig = layout.MIGEnabled
	case whole:
		t.mig = false
	default:
		t.mig = len(t.held)+len(t.hinted) > 0 || own.RestingMIG(layout) || want.Profiles && g.ProfilesUnknown()
	}
	return t
}

func hintsThatFit(g *gpu.GPU, want Want, held, foreign []gpu.Partition) []gpu.Partition {
	var hints []gpu.Partition
	for _, device := range want.Expected {
		if device.Form == gpu.MIG && !device.Split {
			hints = append(hints, device.Partition)
		}
	}
	taken := slices.Clone(held)
	for _, p := range foreign {
		if !slices.Contains(held, p) {
			taken = append(taken, p)
		}
	}
	fixed := len(taken)
	for _, p := range append(hints, want.Ready...) {
		if g.Fits(p, taken) {
			taken = append(taken, p)
		}
	}
	return taken[fixed:]
}
