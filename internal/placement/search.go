package placement

import (
	"math"
	"slices"
)

// search finds the cheapest way to serve one request on a node.
type search struct {
	request *Request
	mix     *Mix
	// several is set for a request of more than one device.
	several *combiner
	// after and the picks are reused from node to node.
	after       Node
	picks, best []Pick
	idle        map[*Node]float64
}

func newSearch(r *Request, mix *Mix) *search {
	s := &search{request: r, mix: mix, idle: map[*Node]float64{}}
	if r.Tractable() && (len(r.Needs) > 1 || len(r.Needs) == 1 && r.Needs[0].Count > 1) {
		s.several = newCombiner(r.Needs, s.gpuCost)
	}
	return s
}

// cheapest returns an infinite cost if the request does not fit. The picks are
// good until the next call.
func (s *search) cheapest(n *Node) ([]Pick, float64) {
	lowest := math.Inf(1)
	if !n.Free.Covers(s.request.Resources) || !s.request.Tractable() {
		return nil, lowest
	}
	s.best = s.best[:0]
	s.candidates(n, func(picks []Pick) {
		s.after = Node{Total: n.Total, Free: n.Free.Minus(s.request.Resources), GPUs: append(s.after.GPUs[:0], n.GPUs...)}
		for _, pick := range picks {
			s.after.GPUs[pick.GPU] = s.after.GPUs[pick.GPU].With(pick.Device, pick.Amounts)
		}
		if cost := s.nodeCost(&s.after) + distance(n, picks); cost < lowest-tie {
			s.best, lowest = append(s.best[:0], picks...), cost
		}
	})
	if math.IsInf(lowest, 1) {
		return nil, lowest
	}
	return s.best, math.Round((lowest-s.nodeCost(n))/tie) * tie
}

// tie is a difference in cost that only rounding can have made.
const tie = 1e-9

// candidates offers the placements worth a look at the whole node: the best on
// each GPU for one device, and the best in each set of GPUs for several.
func (s *search) candidates(n *Node, consider func([]Pick)) {
	switch {
	case len(s.request.Needs) == 0:
		consider(nil)
	case s.several != nil:
		for _, gpus := range reaches(n, s.request.Scope) {
			if picks, found := s.several.combine(n, gpus); found {
				consider(picks)
			}
		}
	default:
		var last GPU
		var lastOffered DeviceSet
		for i, g := range n.GPUs {
			offer := s.request.Needs[0].Selector.Offer(g.Card)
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

func (s *search) cheapestDevice(g GPU, offer Offer, usable DeviceSet) int {
	best, lowest := 0, math.Inf(1)
	for device := range usable.All() {
		if usable == DeviceSet(0).With(device) {
			return device
		}
		if cost := s.gpuCost(g.With(device, offer.AmountsOf(device))); cost < lowest-tie {
			best, lowest = device, cost
		}
	}
	return best
}

// reaches lists the sets of a node's GPUs that a request's devices may come from.
func reaches(n *Node, scope Scope) [][]int {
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

// distance prices picks that NVLink does not join. Partitions cannot use it.
func distance(n *Node, picks []Pick) float64 {
	for _, pick := range picks {
		g := n.GPUs[pick.GPU]
		if g.Group != n.GPUs[picks[0].GPU].Group && g.Board.devices[pick.Device].Size == Whole {
			return unlinked
		}
	}
	return 0
}
