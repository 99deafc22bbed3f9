package fleet

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// Steer returns the little that upstream's allocator must see to arrive at the
// picks on a node and to check them: their devices, and what is held of their GPUs.
func (m *Machine) Steer(node *placement.Node, picks []placement.Pick) ([]*resourceapi.ResourceSlice, *structured.AllocatedState) {
	held := NewAllocated()
	if len(picks) == 0 {
		return nil, held
	}
	var gpus []int
	for _, pick := range picks {
		gpus = appendNew(gpus, pick.GPU)
	}
	offered, counters := m.emptySlice(), m.emptySlice()
	var holdings []placement.Pick
	for _, i := range gpus {
		holdings = append(holdings, node.Holdings(i)...)
		if set := m.published[i].counterSet; set != nil {
			counters.Spec.SharedCounters = append(counters.Spec.SharedCounters, *set)
		}
	}
	var devices []*resourceapi.Device
	for _, pick := range slices.Concat(picks, holdings) {
		devices = appendNew(devices, m.published[pick.GPU].devices[pick.Device])
	}
	for _, device := range devices {
		offered.Spec.Devices = append(offered.Spec.Devices, *device)
	}
	m.Hold(holdings, held)
	m.showPickedTerms(offered.Spec.Devices, picks)
	return []*resourceapi.ResourceSlice{offered, counters}, held
}

// emptySlice starts one of the two slices that Steer returns: for devices, or for counters.
func (m *Machine) emptySlice() *resourceapi.ResourceSlice {
	slice := *m.slice
	slice.Spec.Devices, slice.Spec.SharedCounters, slice.Spec.Pool.ResourceSliceCount = nil, nil, 2
	return &slice
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
