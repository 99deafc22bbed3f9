package placement

import "slices"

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

// Fits says whether PlaceOn would succeed, and is quicker for one device.
func Fits(n *Node, r *Request, mix *Mix) bool {
	if !n.Free.Covers(r.Resources) {
		return false
	}
	if len(r.Needs) == 1 && r.Needs[0].Count == 1 {
		return slices.ContainsFunc(n.GPUs, func(g GPU) bool { return g.Usable(r.Needs[0].Selector.Offer(g.Card)) != 0 })
	}
	_, fits := PlaceOn(n, r, mix)
	return fits
}

// Rated counts the nodes that Place and Costs have rated by this mix, by which
// a caller can bound its work.
func (m *Mix) Rated() int { return m.ledger.rated }
