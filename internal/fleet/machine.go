package fleet

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// Machine is one node's GPUs at one moment. Later updates leave it as it is.
type Machine struct {
	// Unreadable says why placement cannot judge the node, if it cannot.
	Unreadable string
	// Incomplete says that the pool is still being written, and so has no GPUs.
	Incomplete bool

	sliceCount int
	// slice is any of the pool's, for what they have in common.
	slice     *resourceapi.ResourceSlice
	published []*publishedGPU
	gpus      []placement.GPUState
	node      *placement.Node
}

// Node returns the machine with its other resources. It is the same pointer
// while nothing changes, which lets placement skip it.
func (m *Machine) Node(total, free placement.Resources) *placement.Node {
	if m.node == nil || m.node.Total != total || m.node.Free != free {
		m.node = &placement.Node{Total: total, Free: free, GPUs: m.gpus}
	}
	return m.node
}

func (m *Machine) id(device string) structured.DeviceID {
	return structured.MakeDeviceID(m.slice.Spec.Driver, m.slice.Spec.Pool.Name, device)
}

// holding returns the machine with other allocations.
func (m *Machine) holding(allocated *structured.AllocatedState) *Machine {
	next := *m
	next.gpus, next.node = make([]placement.GPUState, len(m.published)), nil
	for i, p := range m.published {
		g := p.Empty()
		for index, name := range p.names {
			id := m.id(name)
			if allocated.AllocatedDevices.Has(id) {
				g = g.With(index, p.Board.Device(index).Capacity)
			} else if consumed, shared := allocated.AggregatedCapacity[id]; shared {
				g = g.With(index, amounts(p.board.devices[index], func(name resourceapi.QualifiedName) int64 {
					if consumed[name] == nil {
						return 0
					}
					return consumed[name].Value()
				}))
			}
		}
		next.gpus[i] = g
	}
	return &next
}

func (m *Machine) hasMoreRoomThan(before *Machine) bool {
	for i, g := range m.gpus {
		if was := before.gpus[i]; g.Free() > was.Free() || was.Held()&^g.Held() != 0 {
			return true
		}
	}
	return false
}

// Picks returns what an allocation holds of the machine. Their Need is not set.
func (m *Machine) Picks(results []resourceapi.DeviceRequestAllocationResult) (picks []placement.Pick) {
	for _, result := range results {
		for i, p := range m.published {
			device := slices.Index(p.names, result.Device)
			if device < 0 || ptr.Deref(result.AdminAccess, false) || result.Driver != m.slice.Spec.Driver || result.Pool != m.slice.Spec.Pool.Name {
				continue
			}
			pick := placement.Pick{GPU: i, Device: device, Amounts: p.Board.Device(device).Capacity}
			if result.ShareID != nil {
				pick.Amounts = consumedBy(&result, p.board.devices[device])
			}
			picks = append(picks, pick)
		}
	}
	return picks
}

// DeviceNames lists the devices of one of the machine's GPUs, by their indexes.
func (m *Machine) DeviceNames(gpu int) []string { return m.published[gpu].names }

// Hold adds picks to a set of allocations.
func (m *Machine) Hold(picks []placement.Pick, allocated *structured.AllocatedState) {
	for _, pick := range picks {
		p := m.published[pick.GPU]
		id := m.id(p.names[pick.Device])
		if pick.Amounts == (placement.Amounts{}) {
			allocated.AllocatedDevices.Insert(id)
			continue
		}
		allocated.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, p.board.consumed(pick)))
	}
}

func (m *Machine) dropSlices() {
	m.slice = &resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{Driver: m.slice.Spec.Driver, Pool: m.slice.Spec.Pool}}
	for _, p := range m.published {
		p.dropDevices()
	}
}
