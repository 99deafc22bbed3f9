package fleet

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// Machine is one node's GPUs at one moment. Later updates leave it as it is.
type Machine struct {
	// Unreadable says why placement cannot judge the node, if it cannot.
	Unreadable string

	sliceCount int
	// slice is any of the pool's, for what they have in common.
	slice *resourceapi.ResourceSlice
	cards []*card
	gpus  []placement.GPU
	node  *placement.Node
}

// card is one GPU as published.
type card struct {
	*placement.Card
	board *board
	// devices are in the board's order.
	devices    []*resourceapi.Device
	counterSet *resourceapi.CounterSet
	// matches are those of the selectors that tell GPUs of one board apart.
	matches map[*selector]match
}

// Node returns the machine with its other resources. It is the same pointer
// while nothing changes, which lets placement skip it.
func (m *Machine) Node(total, free placement.Resources) *placement.Node {
	if m.node == nil || m.node.Total != total || m.node.Free != free {
		m.node = &placement.Node{Total: total, Free: free, GPUs: m.gpus}
	}
	return m.node
}

func (m *Machine) id(device *resourceapi.Device) structured.DeviceID {
	return structured.MakeDeviceID(m.slice.Spec.Driver, m.slice.Spec.Pool.Name, device.Name)
}

// holding returns the machine with other allocations.
func (m *Machine) holding(allocated *structured.AllocatedState) *Machine {
	next := *m
	next.gpus, next.node = make([]placement.GPU, len(m.cards)), nil
	for i, c := range m.cards {
		g := c.Empty()
		for index, device := range c.devices {
			id := m.id(device)
			if allocated.AllocatedDevices.Has(id) {
				g = g.With(index, c.Board.Device(index).Capacity)
			} else if consumed, shared := allocated.AggregatedCapacity[id]; shared {
				g = g.With(index, amounts(device, func(name resourceapi.QualifiedName) int64 {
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

// Steer returns the little that upstream's allocator must see to arrive at the
// picks and to check them: their GPUs, with the picked devices first.
func (m *Machine) Steer(picks []placement.Pick, allocated *structured.AllocatedState) ([]*resourceapi.ResourceSlice, *structured.AllocatedState) {
	var devices []*resourceapi.Device
	var cards []*card
	for _, pick := range picks {
		c := m.cards[pick.GPU]
		devices, cards = appendNew(devices, c.devices[pick.Device]), appendNew(cards, c)
	}
	offered, counters := m.emptySlice(), m.emptySlice()
	for _, c := range cards {
		for _, device := range c.devices {
			devices = appendNew(devices, device)
		}
		if c.counterSet != nil {
			counters.Spec.SharedCounters = append(counters.Spec.SharedCounters, *c.counterSet)
		}
	}
	held := &structured.AllocatedState{
		AllocatedDevices:   sets.New[structured.DeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	for _, device := range devices {
		offered.Spec.Devices = append(offered.Spec.Devices, *device)
		id := m.id(device)
		if allocated.AllocatedDevices.Has(id) {
			held.AllocatedDevices.Insert(id)
		}
		if consumed, shared := allocated.AggregatedCapacity[id]; shared {
			held.AggregatedCapacity[id] = consumed
		}
	}
	return []*resourceapi.ResourceSlice{offered, counters}, held
}

// emptySlice is one of the two of a steered pool.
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
