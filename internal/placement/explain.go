package placement

import (
	"fmt"

	"github.com/kerf-gpu/kerf/internal/plural"
)

// Explain says why the nodes' GPUs have no room for a request, as in "11 slices
// are free, on 5 GPUs, none in a usable place". It ignores CPU and memory.
func Explain(nodes []*Node, r *Request) string {
	if len(r.Needs) == 0 {
		return "no node has the CPU and memory"
	}
	for _, group := range groupNeeds(r.Needs) {
		s, wanted := surveyFor(nodes, group.Selector), group.devices()
		if s.shares {
			// Several needs may have one shareable device, which the survey counts once.
			wanted = group.Count
		}
		if s.mostOnNode < wanted {
			return s.shortfall(wanted)
		}
	}
	return "no " + [...]string{OneNode: "node", OneGroup: "NVLink group", OneGPU: "GPU"}[r.Scope] + " has room for all of it together"
}

// survey sums up the GPUs on which a selector matches something.
type survey struct {
	gpus, withRoom         int
	freeSlices, freeShared int
	partitions, shares     bool
	// disagreeing are the GPUs whose sharers have other terms.
	disagreeing int
	// mostOnNode is how many devices one node could give now, and mostIfEmpty at best.
	mostOnNode, mostIfEmpty int
}

func surveyFor(nodes []*Node, selector Selector) survey {
	var s survey
	counter := newCombiner([]Need{{Selector: selector, Count: MaxDevices}}, func(GPUState) float64 { return 0 }, func() bool { return false })
	most := func(g GPUState) int { return len(counter.outcomes(g)) - 1 }
	for _, n := range nodes {
		now, ifEmpty := 0, 0
		for _, g := range n.GPUs {
			offer := selector.Offer(g.Hardware)
			if offer.Devices == 0 {
				continue
			}
			now += most(g)
			ifEmpty += most(g.Empty())
			s.add(g, offer)
		}
		s.mostOnNode, s.mostIfEmpty = max(s.mostOnNode, now), max(s.mostIfEmpty, ifEmpty)
	}
	return s
}

func (s *survey) add(g GPUState, offer Offer) {
	s.gpus++
	s.shares = s.shares || offer.Devices&g.Board.shareable != 0
	s.partitions = s.partitions || offer.Devices&^g.Board.shareable != 0 && g.Board.Slices > 0
	if free := g.Free() * g.Board.Slices / Whole; free > 0 && g.Held()&g.Board.shareable == 0 {
		s.freeSlices += free
		s.withRoom++
	} else if g.Held()&offer.Devices != 0 {
		s.addShared(g, offer)
	}
}

func (s *survey) addShared(g GPUState, offer Offer) {
	for device := range (g.Held() & offer.Devices).All() {
		if !g.Agrees(offer.AmountsOf(device).Terms()) {
			s.disagreeing++
			return
		}
	}
	s.freeShared = max(s.freeShared, g.Free())
}

func (s survey) shortfall(count int) string {
	switch {
	case s.gpus == 0:
		return "no GPU offers that: check the selector, the amounts and the devices' taints"
	case s.mostIfEmpty == 0:
		return "that is more than any GPU has"
	case s.mostIfEmpty < count:
		return fmt.Sprintf("no node could hold more than %d, even empty", s.mostIfEmpty)
	case s.mostOnNode > 0:
		return fmt.Sprintf("no node has room for more than %d", s.mostOnNode)
	case s.shares && s.freeShared > 0:
		return fmt.Sprintf("no GPU is empty, and the emptiest shared one has %d%% free", s.freeShared*100/Whole)
	case s.disagreeing > 0:
		return fmt.Sprintf("no GPU is empty, and on %s the sharers have another time-slice interval or, under MPS, another namespace", plural.Count(s.disagreeing, "GPU"))
	case s.partitions && !s.shares && s.freeSlices > 0:
		return fmt.Sprintf("%s free, on %s, none in a usable place", plural.Phrase(s.freeSlices, "slice is", "slices are"), plural.Count(s.withRoom, "GPU"))
	default:
		return plural.Phrase(s.gpus, "GPU offers that, and is", "GPUs offer that, and all are") + " in use"
	}
}
