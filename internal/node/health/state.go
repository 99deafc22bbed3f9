package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Rules decide what is a fault, and when it is over. Their methods are pure.
type Rules struct {
	Table Table
	// Quiet is how long an XID must not recur, if the driver never asked for a
	// recovery action, before it is forgotten.
	Quiet time.Duration
}

// State is one GPU's health.
type State struct {
	// Faults has the worst first.
	Faults   []record.Fault
	Recovery gpu.Recovery
	// AwaitsReset says that a fault needs a reset, and the driver cannot say so.
	AwaitsReset bool
}

// NeedsRecovery says that the driver asks for a reset or a reboot.
func (s State) NeedsRecovery() bool {
	return s.Recovery == gpu.RecoveryReset || s.Recovery == gpu.RecoveryDrainAndReset || s.Recovery == gpu.RecoveryReboot
}

// Affects says whether a fault reaches a device.
func Affects(fault record.Fault, d gpu.Device) bool {
	if fault.Partition == (record.Partition{}) {
		return d.Form != gpu.Monitor
	}
	return d.Touches(gpu.Partition(fault.Partition))
}

// afterXID adds an XID. One from an instance that the layout lacks is charged to
// the whole GPU.
func (r Rules) afterXID(s State, xid gpu.XID, layout gpu.Layout, now time.Time) State {
	if r.Table.Class(xid.Code) == Ignore {
		return s
	}
	// Whole seconds keep a storm of one XID from writing the record each time.
	fault := record.Fault{XID: xid.Code, At: now.Truncate(time.Second).UTC()}
	for _, instance := range layout.Instances {
		if xid.Attributed && instance.ID == xid.InstanceID {
			fault.Partition = record.Partition(instance.Partition)
		}
	}
	s.Faults = slices.Clone(s.Faults)
	if i := slices.IndexFunc(s.Faults, func(f record.Fault) bool { return f.XID == fault.XID && f.Partition == fault.Partition }); i >= 0 {
		s.Faults[i] = fault
	} else {
		s.Faults = append(s.Faults, fault)
	}
	slices.SortStableFunc(s.Faults, func(a, b record.Fault) int { return cmp.Compare(r.Table.Class(b.XID), r.Table.Class(a.XID)) })
	return s
}

// afterPoll takes in the recovery action that the driver asks for, and drops the faults that are over.
func (r Rules) afterPoll(s State, recovery gpu.Recovery, now time.Time) State {
	next := State{Recovery: recovery}
	for _, fault := range s.Faults {
		class, quiet := r.Table.Class(fault.XID), now.Sub(fault.At) >= r.Quiet
		var over bool
		switch {
		case class == Ignore:
			over = true
		case next.NeedsRecovery():
			fault.RecoveryAsked = true
		case recovery != gpu.RecoveryUnknown:
			over = fault.RecoveryAsked || quiet
		default:
			// An old driver does not tell of a reset: see afterEnergyReading.
			over = class != Reset && quiet
			next.AwaitsReset = next.AwaitsReset || class == Reset
		}
		if !over {
			next.Faults = append(next.Faults, fault)
		}
	}
	return next
}

// afterEnergyReading drops the faults from before the driver last started the GPU, which
// it does after a reset, and which sets the energy counter back.
func afterEnergyReading(s State, millijoules uint64) State {
	if millijoules == 0 {
		// A GPU in trouble may have no reading.
		return s
	}
	s.Faults = slices.DeleteFunc(slices.Clone(s.Faults), func(f record.Fault) bool { return millijoules < f.Millijoules })
	for i, fault := range s.Faults {
		// Saving only when the counter has doubled keeps the record from being written at each poll.
		if millijoules > 2*fault.Millijoules {
			s.Faults[i].Millijoules = millijoules
		}
	}
	return s
}
