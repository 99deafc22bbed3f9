package placement

import (
	"cmp"
	"math"
)

// Cost ranks the placements of one request. No saving in waste makes up for
// giving a request more than it needs.
type Cost struct {
	// Bulk adds up the sizes of the devices that the request gets.
	Bulk int64
	// Waste is what the placement adds to its node's.
	Waste float64
}

// NoRoom is the cost where a request does not fit. It is above any other.
var NoRoom = Cost{Bulk: math.MaxInt64}

// Compare puts the cheaper first.
func (c Cost) Compare(other Cost) int {
	if c.Bulk != other.Bulk {
		return cmp.Compare(c.Bulk, other.Bulk)
	}
	return cmp.Compare(c.Waste, other.Waste)
}

// beats ignores a difference that only rounding can have made.
func (c Cost) beats(other Cost) bool {
	return c.Bulk < other.Bulk || c.Bulk == other.Bulk && c.Waste < other.Waste-tie
}

// tie is the difference below which two wastes count as equal.
const tie = 1e-9

// Waste is in GPUs that are likely to go unused. What a GPU's own shares or
// partitions leave over counts in full, and the risks below in part.
const (
	// strandedWeight is for free GPU on a node that has too little CPU or memory left to
	// use it. It counts once if average pods would lack those, and again if frugal ones would.
	strandedWeight = 0.4
	// togetherWeight is for breaking up a set of empty GPUs that one pod could have had.
	togetherWeight = 0.2
	// scarceWeight steers a pod that can run anywhere away from boards that others need.
	scarceWeight = 0.1
	// openGPU is for the first partition of a GPU, which then cannot be had whole.
	openGPU = 0.3
	// openNode and openGroup keep what is empty empty, when little else is at stake.
	openNode  = 0.01
	openGroup = 0.001
)

// gpuWaste is the part of the waste that a GPU has by itself.
func (s *search) gpuWaste(g GPUState) float64 {
	if s.request.Spread {
		return crowding(g.Free(), Whole)
	}
	return s.mix.forecastFor(g.Hardware).cost(g, g.Free())
}

// nodeWaste adds to the waste of a node's GPUs the risks that concern the node as a whole.
func (s *search) nodeWaste(n *Node) float64 {
	if s.request.Spread {
		return spreadCost(n)
	}
	var cost float64
	var free, empty int
	var openGroups uint64
	var emptyGPU *Hardware
	for i := range n.GPUs {
		g := &n.GPUs[i]
		left := g.Free()
		free += left
		if g.Held() == 0 {
			empty, emptyGPU = empty+1, g.Hardware
			continue
		}
		cost += s.mix.forecastFor(g.Hardware).cost(*g, left)
		if group := uint64(1) << (g.Group % 64); openGroups&group == 0 {
			openGroups |= group
			cost += openGroup
		}
	}
	if openGroups != 0 {
		cost += openNode
	}
	if empty > 1 {
		cost -= togetherWeight * s.mix.forecastFor(emptyGPU).together(n.Free, empty)
	}
	return cost + strandedWeight*s.mix.stranded(n.Free, float64(free)/Whole)
}

func spreadCost(n *Node) float64 {
	cost := crowding(n.FreeGPU(), Whole*len(n.GPUs)) * float64(len(n.GPUs))
	for _, g := range n.GPUs {
		cost += crowding(g.Free(), Whole)
	}
	return cost
}

// crowding grows faster the fuller something is, so the emptiest is cheapest.
func crowding(free, total int) float64 {
	used := float64(total-free) / float64(max(1, total))
	return used * used
}

// stranded is how many of the free GPUs no pod could use, for lack of CPU or memory.
func (m *Mix) stranded(free Resources, gpus float64) float64 {
	const (
		// headroom keeps a node that has only just enough from looking safe.
		headroom = 0.1
		// frugal is how much further CPU and memory go with the mix's lighter pods.
		frugal = 2
	)
	// supported is how many GPUs the free CPU and memory are enough for.
	supported := math.Inf(1)
	if m.milliCPUPerGPU > 0 {
		supported = min(supported, float64(free.MilliCPU)/m.milliCPUPerGPU)
	}
	if m.memoryPerGPU > 0 {
		supported = min(supported, float64(free.Memory)/m.memoryPerGPU)
	}
	return max(0, gpus-supported*(1-headroom)) + max(0, gpus-supported*frugal)
}
