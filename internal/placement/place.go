package placement

import (
	"math"
	"slices"
)

// Placement is where a request should go.
type Placement struct {
	// Node is an index in the nodes that were given.
	Node int
	// Picks are in the order of the request's needs.
	Picks []Pick
}

// Place returns the placement that leaves the nodes best able to serve the mix.
// It finds one whenever one exists; otherwise Explain says why. Of equally good
// nodes it takes the first.
func Place(nodes []*Node, r *Request, mix *Mix) (Placement, bool) {
	s := newSearch(r, mix)
	known := s.rate(nodes)
	run := cheapestOf(known.lowest)
	if len(nodes) == 0 || math.IsInf(known.lowest[run], 1) {
		return Placement{}, false
	}
	best := run*runLength + cheapestOf(known.costs[run*runLength:][:runLength])
	picks, _ := s.cheapest(nodes[best])
	return Placement{Node: best, Picks: slices.Clone(picks)}, true
}

// PlaceOn returns the picks that Place would make on one node. Unlike Place with
// another list of nodes, it leaves alone what the mix remembers of the usual list.
func PlaceOn(node *Node, r *Request, mix *Mix) ([]Pick, bool) {
	picks, cost := newSearch(r, mix).cheapest(node)
	return picks, !math.IsInf(cost, 1)
}

// Costs returns the figure by which Place compares each node, for a caller that
// has preferences of its own. It is infinite where the request does not fit.
func Costs(nodes []*Node, r *Request, mix *Mix) []float64 {
	return slices.Clone(newSearch(r, mix).rate(nodes).costs[:len(nodes)])
}
