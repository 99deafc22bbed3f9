package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/record"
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
}

// NeedsRecovery says that the driver asks for a reset or a reboot.
func (s State) NeedsRecovery() bool {
	return s.Recovery == gpu.RecoveryReset || s.Recovery == gpu.RecoveryReboot
}

// Affects says whether a fault reaches a device.
func Affects(fault record.Fault, d gpu.Device) bool {
	if fault.Partition == (record.Partition{}) {
		return d.Form != gpu.Monitor
	}
	return d.Touches(gpu.Partition(fault.Partition))
}

// after adds an XID. One from an instance that the layout lacks is charged to
// the whole GPU.
func (r Rules) after(s State, xid gpu.XID, layout gpu.Layout, now time.Time) State {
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

// given takes in the driver's word, and drops the faults that are over.
func (r Rules) given(s State, recovery gpu.Recovery, now time.Time) State {
	next := State{Recovery: recovery}
	for _, fault := range s.Faults {
		class, quiet := r.Table.Class(fault.XID), now.Sub(fault.At) >= r.Quiet
		var over bool
		switch {
		case class == Ignore:
			over = true
		case next.NeedsRecovery():
			fault.RecoveryAsked = true
		case recovery == gpu.RecoveryNone:
			over = fault.RecoveryAsked || quiet
		default:
			// An old driver cannot tell that a reset has happened.
			over = class != Reset && quiet
		}
		if !over {
			next.Faults = append(next.Faults, fault)
		}
	}
	return next
}
