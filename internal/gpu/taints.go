package gpu

import "slices"

// The keys of the taints that say that something is wrong with a GPU.
const (
	LostTaint         = "gpu.nvidia.com/gpu-lost"
	XIDTaint          = "gpu.nvidia.com/xid"
	RecoveryTaint     = "kerf.dev/needs-recovery"
	UnresponsiveTaint = "kerf.dev/unresponsive"
	UnusableTaint     = "kerf.dev/driver-incomplete"
	FabricTaint       = "kerf.dev/fabric"
	RefusedTaint      = "kerf.dev/refused"
	StrayTaint        = "kerf.dev/stray-process"
	// CannotPrepareTaint is about the node more than the GPU.
	CannotPrepareTaint = "kerf.dev/cannot-prepare"
)

// WithdrawnTaint marks a device that is published only because a claim may have it.
const WithdrawnTaint = "kerf.dev/withdrawn"

// HeldTaint marks a device that the scheduler has taken back while a container may still have it.
const HeldTaint = "kerf.dev/held"

// ConsolidatingTaint fences the devices that consolidation is freeing.
const ConsolidatingTaint = "kerf.dev/consolidating"

// IsFault says whether a taint with that key means that something is wrong with the GPU.
func IsFault(key string) bool {
	return slices.Contains([]string{LostTaint, XIDTaint, RecoveryTaint, UnresponsiveTaint, UnusableTaint, FabricTaint, RefusedTaint, StrayTaint, CannotPrepareTaint}, key)
}
