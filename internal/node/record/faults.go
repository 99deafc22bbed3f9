package record

import "time"

// Faults are the XIDs from which one GPU has not recovered.
type Faults struct {
	// Epoch voids the record after a reboot or a change of driver, which both
	// reset the GPU.
	Epoch  string  `json:"epoch"`
	Faults []Fault `json:"faults"`
}

// Fault is the latest occurrence of one XID in one place.
type Fault struct {
	XID int `json:"xid"`
	// Partition is empty if the fault concerns the whole GPU.
	Partition Partition `json:"partition,omitzero"`
	At        time.Time `json:"at"`
	// RecoveryAsked says that the driver has since asked for a recovery action.
	RecoveryAsked bool `json:"recoveryAsked,omitzero"`
	// Millijoules is a later reading of the GPU's energy counter. A lower one
	// shows a reset, on a driver that has no recovery action.
	Millijoules uint64 `json:"millijoules,omitzero"`
}
