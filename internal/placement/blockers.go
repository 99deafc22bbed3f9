package placement

import (
	"cmp"
	"slices"
)

// Admits says whether a pick could be had now.
func (g GPUState) Admits(pick Pick) bool {
	offer := Offer{Devices: DeviceSet(0).With(pick.Device)}
	if g.Board.shareable.Has(pick.Device) {
		offer.Amounts = make([]Amounts, pick.Device+1)
		offer.Amounts[pick.Device] = pick.Amounts
	}
	return g.Usable(offer) != 0
}

// Blockers returns holders, by index, without whom a request would fit on a
// node. None of them can be spared, and for one device they are the fewest. It
// gives up unless it finds fewer than limit.
func Blockers(n *Node, r *Request, holders [][]Pick, limit int, mix *Mix) ([]int, bool) {
	fitsWithout := func(leaving []int) bool {
		var picks []Pick
		for _, holder := range leaving {
			picks = append(picks, holders[holder]...)
		}
		return Fits(n.Without(&Request{}, picks), r, mix)
	}
	var everybody []int
	holdings := make([][]holding, len(n.GPUs))
	for holder, picks := range holders {
		everybody = append(everybody, holder)
		for _, pick := range picks {
			holdings[pick.GPU] = append(holdings[pick.GPU], holding{pick, holder, n.GPUs[pick.GPU].RoomOf(pick.Device, pick.Amounts)})
		}
	}
	for _, onGPU := range holdings {
		slices.SortStableFunc(onGPU, func(a, b holding) int { return cmp.Compare(a.room, b.room) })
	}
	best := everybody
	for _, gpus := range gpuSets(n, r.Scope) {
		if leaving, found := displaced(n, r, gpus, holdings); found && len(leaving) < len(best) {
			best = leaving
		}
	}
	if len(best) >= limit || !fitsWithout(best) {
		return nil, false
	}
	for i := len(best) - 1; i >= 0; i-- {
		if fewer := slices.Delete(slices.Clone(best), i, i+1); fitsWithout(fewer) {
			best = fewer
		}
	}
	return slices.Sorted(slices.Values(best)), true
}

// holding is a holder's pick, and the room that it takes.
type holding struct {
	Pick
	holder, room int
}

// displaced returns the holders that must leave some GPUs for a request. It picks
// the request's devices one by one, each time the one that evicts the fewest more.
func displaced(n *Node, r *Request, gpus []int, holdings [][]holding) (leaving []int, found bool) {
	taken := make([]GPUState, len(n.GPUs))
	for _, i := range gpus {
		taken[i] = n.GPUs[i].Empty()
	}
	for _, need := range r.Needs {
		had := make([]DeviceSet, len(n.GPUs))
		for range need.Count {
			var best *Pick
			var fewest []int
			for _, i := range gpus {
				offer := need.Selector.Offer(taken[i].Hardware)
				for device := range (taken[i].Usable(offer) &^ had[i]).All() {
					evicted := evictedBy(taken[i].With(device, offer.AmountsOf(device)), holdings[i], leaving)
					if best == nil || len(evicted) < len(fewest) {
						best, fewest = &Pick{GPU: i, Device: device, Amounts: offer.AmountsOf(device)}, evicted
					}
				}
			}
			if best == nil {
				return nil, false
			}
			taken[best.GPU], had[best.GPU] = taken[best.GPU].With(best.Device, best.Amounts), had[best.GPU].With(best.Device)
			leaving = append(leaving, fewest...)
		}
	}
	return leaving, true
}

// evictedBy puts holdings back on a GPU, the smallest first, and returns those left over.
func evictedBy(g GPUState, holdings []holding, leaving []int) (evicted []int) {
	for _, h := range holdings {
		switch {
		case slices.Contains(leaving, h.holder) || slices.Contains(evicted, h.holder):
		case g.Admits(h.Pick):
			g = g.With(h.Device, h.Amounts)
		default:
			evicted = append(evicted, h.holder)
		}
	}
	return evicted
}
