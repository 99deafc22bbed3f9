package packing

import (
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
)

// view is the devices of a cluster and their allocations, in flight or written.
type view struct {
	slices    []*resourceapi.ResourceSlice
	allocated *structured.AllocatedState
}

// lens is upstream's plugin's window on the cluster. It notes what upstream
// reads, so that placement judges the very same state, and can show upstream
// another. Only the scheduling cycle, which is serial, looks through it.
type lens struct {
	fwk.SharedDRAManager
	// view is read from the cluster where it is empty.
	view view
}

type lensHandle struct {
	fwk.Handle
	lens *lens
}

func (h lensHandle) SharedDRAManager() fwk.SharedDRAManager { return h.lens }

func (l *lens) ResourceSlices() fwk.ResourceSliceLister { return l }

func (l *lens) ListWithDeviceTaintRules() (_ []*resourceapi.ResourceSlice, err error) {
	if l.view.slices == nil {
		l.view.slices, err = l.SharedDRAManager.ResourceSlices().ListWithDeviceTaintRules()
	}
	return l.view.slices, err
}

func (l *lens) ResourceClaims() fwk.ResourceClaimTracker {
	return lensClaims{ResourceClaimTracker: l.SharedDRAManager.ResourceClaims(), lens: l}
}

type lensClaims struct {
	fwk.ResourceClaimTracker
	lens *lens
}

func (c lensClaims) GatherAllocatedState() (_ *structured.AllocatedState, err error) {
	if c.lens.view.allocated == nil {
		c.lens.view.allocated, err = c.ResourceClaimTracker.GatherAllocatedState()
	}
	return c.lens.view.allocated, err
}

// complete reads what upstream had no need of. That fails only while a claim changes.
func (l *lens) complete() (view, bool) {
	_, slicesErr := l.ListWithDeviceTaintRules()
	_, allocatedErr := l.ResourceClaims().GatherAllocatedState()
	return l.view, slicesErr == nil && allocatedErr == nil
}
