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

// overlay stands between upstream and the scheduler's DRA caches. It keeps what upstream
// reads, so that placement judges the same state. Setting its view shows upstream other
// devices or allocations. Only the scheduling cycle uses it, so it needs no lock.
type overlay struct {
	fwk.SharedDRAManager
	// view is read from the cluster where it is empty.
	view view
}

type overlayHandle struct {
	fwk.Handle
	overlay *overlay
}

func (h overlayHandle) SharedDRAManager() fwk.SharedDRAManager { return h.overlay }

func (o *overlay) ResourceSlices() fwk.ResourceSliceLister { return o }

func (o *overlay) ListWithDeviceTaintRules() (_ []*resourceapi.ResourceSlice, err error) {
	if o.view.slices == nil {
		o.view.slices, err = o.SharedDRAManager.ResourceSlices().ListWithDeviceTaintRules()
	}
	return o.view.slices, err
}

func (o *overlay) ResourceClaims() fwk.ResourceClaimTracker {
	return overlayClaims{ResourceClaimTracker: o.SharedDRAManager.ResourceClaims(), overlay: o}
}

type overlayClaims struct {
	fwk.ResourceClaimTracker
	overlay *overlay
}

func (c overlayClaims) GatherAllocatedState() (_ *structured.AllocatedState, err error) {
	if c.overlay.view.allocated == nil {
		c.overlay.view.allocated, err = c.ResourceClaimTracker.GatherAllocatedState()
	}
	return c.overlay.view.allocated, err
}

// complete reads whatever upstream has not, and returns the view. That fails only while a
// claim is changing.
func (o *overlay) complete() (view, bool) {
	_, slicesErr := o.ListWithDeviceTaintRules()
	_, allocatedErr := o.ResourceClaims().GatherAllocatedState()
	return o.view, slicesErr == nil && allocatedErr == nil
}
