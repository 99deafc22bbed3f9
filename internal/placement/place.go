package placement

import "slices"

// Placement is where a request should go.
type Placement struct {
	// Node is an index in the nodes that were given.
	Node int
	// Picks are in the order of the request's needs.
	Picks []Pick
}

// Place returns the smallest devices that serve a request, and of those the ones
// that leave the nodes best able to serve the mix. It finds some whenever there
// are any; otherwise Explain says why. Of equally good nodes it takes the first.
func Place(nodes []*Node, r *Request, mix *Mix) (Placement, bool) {
	s := newSearch(r, mix)
	known := s.rate(nodes)
	chunk := cheapestOf(known.lowest)
	if len(nodes) == 0 || known.lowest[chunk] == NoRoom {
		return Placement{}, false
	}
	best := chunk*chunkLength + cheapestOf(known.costs[chunk*chunkLength:][:chunkLength])
	picks, cost := s.cheapest(nodes[best])
	return Placement{Node: best, Picks: slices.Clone(picks)}, cost != NoRoom
}

// PlaceOn returns the picks that Place would make on one node. Unlike Place with
// another list of nodes, it leaves alone what the mix remembers of the usual list.
func PlaceOn(node *Node, r *Request, mix *Mix) ([]Pick, bool) {
	picks, cost := newSearch(r, mix).cheapest(node)
	return picks, cost != NoRoom
}

// FirstOn serves the first alternative for which a node has room. The request is nil if it has none.
func FirstOn(node *Node, requests []*Request, mix *Mix) (*Request, []Pick) {
	for _, r := range requests {
		if picks, fits := PlaceOn(node, r, mix); fits {
			return r, picks
		}
	}
	return nil, nil
}

// Costs returns the figure by which Place compares each node, for a caller that
// has preferences of its own.
func Costs(nodes []*Node, r *Request, mix *Mix) []Cost {
	return slices.Clone(newSearch(r, mix).rate(nodes).costs[:len(nodes)])
}

// CostOf rates picks that somebody else has made for a request.
func CostOf(node *Node, r *Request, picks []Pick, mix *Mix) Cost {
	s := &search{request: r, mix: mix}
	return s.added(node, s.costAfter(node, picks))
}

// Bulk is the size of a pick on the node, as Cost counts it.
func (n *Node) Bulk(pick Pick) int64 { return n.GPUs[pick.GPU].Board.bulk(pick.Device, pick.Amounts) }
