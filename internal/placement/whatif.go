package placement

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// Fenced returns the node with some GPUs closed to requests. Release nothing
// from the result: that would open its GPU again.
func (n *Node) Fenced(gpus []int) *Node {
	after := &Node{Total: n.Total, Free: n.Free, GPUs: slices.Clone(n.GPUs)}
	for _, i := range gpus {
		l := after.GPUs[i].layout
		if l.fenced == nil {
			l.fenced = &layout{held: l.held, free: l.free, shared: l.shared}
		}
		after.GPUs[i].layout = l.fenced
	}
	return after
}

// Fits says whether PlaceOn would succeed, and is quicker where counting devices tells.
func Fits(n *Node, r *Request, mix *Mix) bool {
	if !n.Free.Covers(r.Resources) || !r.Tractable() {
		return false
	}
	for _, need := range r.Needs {
		// GPUs do not constrain each other, so one device from each is always to be had.
		independent := len(r.Needs) == 1 && (need.Count == 1 || r.Scope == OneNode)
		gpus, devices := 0, 0
		for _, g := range n.GPUs {
			usable := bits.OnesCount64(uint64(g.Usable(need.Selector.Offer(g.Hardware))))
			gpus, devices = gpus+min(1, usable), devices+usable
			if independent && gpus == need.Count {
				return true
			}
		}
		if devices < need.Count {
			return false
		}
	}
	_, fits := PlaceOn(n, r, mix)
	return fits
}

// Rated counts the nodes that Place and Costs have rated by this mix, by which
// a caller can bound its work.
func (m *Mix) Rated() int { return m.costCache.rated }

// Effort is the work of rating one node, which is 1 for one device. It grows with the ways to share the request among GPUs.
func (r *Request) Effort() int { return max(1, talliesOf(groupNeeds(r.Needs))-1) }

// Holdings returns what is held of one GPU, with all its shares as one pick.
func (n *Node) Holdings(gpu int) (picks []Pick) {
	g := n.GPUs[gpu]
	for device := range g.Held().All() {
		pick := Pick{GPU: gpu, Device: device}
		if g.Board.shareable.Has(device) {
			pick.Amounts = g.taken
		}
		picks = append(picks, pick)
	}
	return picks
}

// Choices lists each device that some need of the request could get by itself.
func (n *Node) Choices(r *Request) (picks []Pick) {
	for i, g := range n.GPUs {
		for index, need := range r.Needs {
			offer := need.Selector.Offer(g.Hardware)
			for device := range g.Usable(offer).All() {
				picks = append(picks, Pick{Need: index, GPU: i, Device: device, Amounts: offer.AmountsOf(device)})
			}
		}
	}
	return picks
}

// Likeness is a hash that is equal for nodes which serve some requests alike.
func (n *Node) Likeness(seed maphash.Seed, requests []*Request) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	maphash.WriteComparable(&h, n.Free)
	for _, g := range n.GPUs {
		maphash.WriteComparable(&h, g.layout)
		maphash.WriteComparable(&h, g.taken)
		maphash.WriteComparable(&h, g.Group)
		for _, r := range requests {
			for _, need := range r.Needs {
				maphash.WriteComparable(&h, g.Usable(need.Selector.Offer(g.Hardware)))
			}
		}
	}
	return h.Sum64()
}
