package gpu

// XID is an error that the kernel driver has reported.
type XID struct {
	Code int
	// Attributed says that it concerns only the instance with InstanceID.
	Attributed bool
	InstanceID int
}

// Recovery is what the driver says that a GPU needs.
type Recovery string

// The recovery actions.
const (
	// RecoveryUnknown is the answer of drivers before 565.
	RecoveryUnknown Recovery = ""
	RecoveryNone    Recovery = "none"
	RecoveryReset   Recovery = "reset"
	RecoveryReboot  Recovery = "reboot"
)
