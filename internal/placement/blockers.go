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
	tenants := make([][]tenant, len(n.GPUs))
	for holder, picks := range holders {
		everybody = append(everybody, holder)
		for _, pick := range picks {
			g := n.GPUs[pick.GPU]
			tenants[pick.GPU] = append(tenants[pick.GPU], tenant{pick, holder, g.Empty().With(pick.Device, pick.Amounts).Free()})
		}
	}
	for _, onGPU := range tenants {
		slices.SortStableFunc(onGPU, func(a, b tenant) int { return cmp.Compare(b.leaves, a.leaves) })
	}
	best := everybody
	for _, gpus := range reaches(n, r.Scope) {
		if leaving, found := displaced(n, r, gpus, tenants); found && len(leaving) < len(best) {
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

// tenant is a holder's pick, and how much of its GPU that leaves.
type tenant struct {
	Pick
	holder, leaves int
}

// displaced takes devices one by one, each time that which displaces the fewest more.
func displaced(n *Node, r *Request, gpus []int, tenants [][]tenant) (leaving []int, found bool) {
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
					ousted := oustedBy(taken[i].With(device, offer.AmountsOf(device)), tenants[i], leaving)
					if best == nil || len(ousted) < len(fewest) {
						best, fewest = &Pick{GPU: i, Device: device, Amounts: offer.AmountsOf(device)}, ousted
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

// oustedBy puts tenants back on a GPU, the smallest first, and returns those left over.
func oustedBy(g GPUState, tenants []tenant, leaving []int) (ousted []int) {
	for _, t := range tenants {
		switch {
		case slices.Contains(leaving, t.holder) || slices.Contains(ousted, t.holder):
		case g.Admits(t.Pick):
			g = g.With(t.Device, t.Amounts)
		default:
			ousted = append(ousted, t.holder)
		}
	}
	return ousted
}
