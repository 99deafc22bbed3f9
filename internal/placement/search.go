package placement

import (
	"math"
	"slices"
)

// search finds the cheapest way to serve one request on a node.
type search struct {
	request   *Request
	mix       *Mix
	tractable bool
	// gaveUp voids whatever has been worked out since.
	gaveUp bool
	// combiner is set for a request of more than one device.
	combiner *combiner
	// after and the picks are reused from node to node.
	after       Node
	picks, best []Pick
	idle        map[*Node]Cost
}

func newSearch(r *Request, mix *Mix) *search {
	s := &search{request: r, mix: mix, idle: map[*Node]Cost{}}
	if s.tractable = r.Tractable(); s.tractable && (len(r.Needs) > 1 || len(r.Needs) == 1 && r.Needs[0].Count > 1) {
		s.combiner = newCombiner(r.Needs, s.gpuWaste, s.givesUp)
	}
	return s
}

func (s *search) givesUp() bool {
	s.gaveUp = s.gaveUp || s.request.GiveUp != nil && s.request.GiveUp()
	return s.gaveUp
}

// cheapest returns NoRoom if the request does not fit. The picks are good until
// the next call.
func (s *search) cheapest(n *Node) ([]Pick, Cost) {
	if !n.Free.Covers(s.request.Resources) || !s.tractable {
		return nil, NoRoom
	}
	lowest := NoRoom
	s.best = s.best[:0]
	s.candidates(n, func(picks []Pick) {
		if cost := s.costAfter(n, picks); cost.beats(lowest) {
			s.best, lowest = append(s.best[:0], picks...), cost
		}
	})
	if lowest == NoRoom || s.gaveUp {
		return nil, NoRoom
	}
	return s.best, s.added(n, lowest)
}

// costAfter has all the waste of the node, and not only what the picks add.
func (s *search) costAfter(n *Node, picks []Pick) (cost Cost) {
	s.after = Node{Total: n.Total, Free: n.Free.Minus(s.request.Resources), GPUs: append(s.after.GPUs[:0], n.GPUs...)}
	for _, pick := range picks {
		g := &s.after.GPUs[pick.GPU]
		*g = g.With(pick.Device, pick.Amounts)
		cost.Bulk += g.Board.bulk(pick.Device, pick.Amounts)
	}
	cost.Waste = s.nodeWaste(&s.after) + nvlinkPenalty(n, picks)
	return cost
}

// added takes away the waste that the node had before.
func (s *search) added(n *Node, after Cost) Cost {
	return Cost{Bulk: after.Bulk, Waste: math.Round((after.Waste-s.nodeWaste(n))/tie) * tie}
}

// candidates offers the placements for which it is worth rating the whole node: the best on
// each GPU for one device, and the best in each set of GPUs for several.
func (s *search) candidates(n *Node, consider func([]Pick)) {
	switch {
	case len(s.request.Needs) == 0:
		consider(nil)
	case s.combiner != nil:
		for _, gpus := range gpuSets(n, s.request.Scope) {
			if picks, found := s.combiner.combine(n, gpus); found {
				consider(picks)
			}
		}
	default:
		var last GPUState
		var lastOffered DeviceSet
		for i, g := range n.GPUs {
			offer := s.request.Needs[0].Selector.Offer(g.Hardware)
			usable := g.Usable(offer)
			if usable == 0 || usable == lastOffered && g.layout == last.layout && g.taken == last.taken && g.Group == last.Group {
				continue
			}
			last, lastOffered = g, usable
			device := s.cheapestDevice(g, offer, usable)
			s.picks = append(s.picks[:0], Pick{GPU: i, Device: device, Amounts: offer.AmountsOf(device)})
			consider(s.picks)
		}
	}
}

func (s *search) cheapestDevice(g GPUState, offer Offer, usable DeviceSet) int {
	best, lowest := 0, NoRoom
	for device := range usable.All() {
		if usable == DeviceSet(0).With(device) {
			return device
		}
		cost := Cost{Bulk: g.Board.bulk(device, offer.AmountsOf(device))}
		if cost.Bulk > lowest.Bulk {
			continue
		}
		if cost.Waste = s.gpuWaste(g.With(device, offer.AmountsOf(device))); cost.beats(lowest) {
			best, lowest = device, cost
		}
	}
	return best
}

// gpuSets lists the sets of a node's GPUs that a request's devices may come from.
func gpuSets(n *Node, scope Scope) [][]int {
	var sets [][]int
	var all []int
	for i, g := range n.GPUs {
		all = append(all, i)
		joined := slices.IndexFunc(sets, func(set []int) bool { return scope != OneGPU && n.GPUs[set[0]].Group == g.Group })
		if joined < 0 {
			sets = append(sets, []int{i})
		} else {
			sets[joined] = append(sets[joined], i)
		}
	}
	if scope == OneNode && len(sets) > 1 {
		sets = append(sets, all)
	}
	return sets
}

// unlinked outweighs any gain in packing: a job that must cross PCIe is slower
// for as long as it runs.
const unlinked = 100

// nvlinkPenalty prices picks that NVLink does not join. Partitions cannot use it.
func nvlinkPenalty(n *Node, picks []Pick) float64 {
	for _, pick := range picks {
		g := n.GPUs[pick.GPU]
		if g.Group != n.GPUs[picks[0].GPU].Group && g.Board.devices[pick.Device].Size == Whole {
			return unlinked
		}
	}
	return 0
}
