package placement

import "slices"

// Hardware is one physical GPU.
type Hardware struct {
	Board *Board
	// Group is equal for the GPUs of a node that NVLink joins.
	Group int
}

// GPUState is a GPU together with what is held of it.
type GPUState struct {
	*Hardware
	layout *layout
	// taken is what the shares of its shareable device add up to.
	taken Amounts
}

// Empty returns the GPU with nothing held.
func (h *Hardware) Empty() GPUState { return GPUState{Hardware: h, layout: h.Board.layout(0)} }

// RoomOf is the room that a device, or a share of it, takes of the empty GPU.
func (h *Hardware) RoomOf(device int, amounts Amounts) int {
	return Whole - h.Empty().With(device, amounts).Free()
}

// Held returns the devices that are held.
func (g GPUState) Held() DeviceSet { return g.layout.held }

// With returns the GPU with a device held, or some more of a shareable one.
func (g GPUState) With(device int, amounts Amounts) GPUState {
	if !g.layout.held.Has(device) {
		g.layout = g.Board.layout(g.layout.held.With(device))
	}
	for i, amount := range amounts {
		g.taken[i] += amount
	}
	return g
}

// Without undoes With.
func (g GPUState) Without(device int, amounts Amounts) GPUState {
	for i, amount := range amounts {
		g.taken[i] -= amount
	}
	if !g.Board.shareable.Has(device) || g.taken == (Amounts{}) {
		g.layout = g.Board.layout(g.layout.held &^ DeviceSet(0).With(device))
	}
	return g
}

// Free is the part of the GPU that nobody holds. A shared GPU is as full as its
// fullest capacity.
func (g GPUState) Free() int {
	if g.layout.shared == (Amounts{}) {
		return g.layout.free
	}
	return max(0, Whole-part(g.taken, g.layout.shared))
}

// part is the size of a share: its largest part of any capacity, rounded up.
func part(amounts, capacity Amounts) int {
	var largest int64
	for i, total := range capacity {
		if total > 0 {
			largest = max(largest, (min(amounts[i], total)*Whole+total-1)/total)
		}
	}
	return int(largest)
}

// Usable returns those of the offered devices that can be had now.
func (g GPUState) Usable(offer Offer) DeviceSet {
	usable := offer.Devices & g.layout.open
	for device := range (usable & g.Board.shareable).All() {
		if !g.Agrees(offer.Amounts[device].Terms()) {
			usable &^= DeviceSet(0).With(device)
		}
		for i, total := range g.Board.devices[device].Capacity[:Capacities] {
			if offer.Amounts[device][i] > total-g.taken[i] {
				usable &^= DeviceSet(0).With(device)
			}
		}
	}
	return usable
}

// Resources are what a pod needs of its node besides GPUs.
type Resources struct {
	MilliCPU, Memory int64
}

// Covers says whether there is enough for a demand.
func (r Resources) Covers(demand Resources) bool {
	return demand.MilliCPU <= r.MilliCPU && demand.Memory <= r.Memory
}

// Plus adds two demands.
func (r Resources) Plus(other Resources) Resources {
	return Resources{MilliCPU: r.MilliCPU + other.MilliCPU, Memory: r.Memory + other.Memory}
}

// Minus returns what a demand leaves.
func (r Resources) Minus(demand Resources) Resources {
	return Resources{MilliCPU: r.MilliCPU - demand.MilliCPU, Memory: r.Memory - demand.Memory}
}

// Node is a machine at one moment. It must not change once it has been used:
// With and Without return another.
type Node struct {
	Total, Free Resources
	GPUs        []GPUState
}

// FreeGPU adds up what is free of the node's GPUs.
func (n *Node) FreeGPU() int {
	free := 0
	for _, g := range n.GPUs {
		free += g.Free()
	}
	return free
}

// With returns the node after a request has got its picks.
func (n *Node) With(r *Request, picks []Pick) *Node {
	after := &Node{Total: n.Total, Free: n.Free.Minus(r.Resources), GPUs: slices.Clone(n.GPUs)}
	for _, pick := range picks {
		after.GPUs[pick.GPU] = after.GPUs[pick.GPU].With(pick.Device, pick.Amounts)
	}
	return after
}

// Without undoes With.
func (n *Node) Without(r *Request, picks []Pick) *Node {
	after := &Node{Total: n.Total, Free: n.Free.Plus(r.Resources), GPUs: slices.Clone(n.GPUs)}
	for _, pick := range picks {
		after.GPUs[pick.GPU] = after.GPUs[pick.GPU].Without(pick.Device, pick.Amounts)
	}
	return after
}
