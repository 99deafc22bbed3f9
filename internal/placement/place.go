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
	best, lowest := -1, math.Inf(1)
	for i, known := range s.rate(nodes) {
		if known.cost < lowest {
			best, lowest = i, known.cost
		}
	}
	if best < 0 {
		return Placement{}, false
	}
	picks, _ := s.cheapest(nodes[best])
	return Placement{Node: best, Picks: slices.Clone(picks)}, true
}

// Costs returns the figure by which Place compares each node, for a caller that
// has preferences of its own. It is infinite where the request does not fit.
func Costs(nodes []*Node, r *Request, mix *Mix) []float64 {
	costs := make([]float64, len(nodes))
	for i, known := range newSearch(r, mix).rate(nodes) {
		costs[i] = known.cost
	}
	return costs
}

// rating is the cost of a request's cheapest placement on a node.
type rating struct {
	node *Node
	cost float64
}

// rate works out only the nodes that have changed since a like request came.
func (s *search) rate(nodes []*Node) []rating {
	ratings := s.mix.ratingsFor(s.request, len(nodes))
	for i, node := range nodes {
		if ratings[i].node != node {
			_, cost := s.cheapest(node)
			ratings[i] = rating{node: node, cost: cost}
		}
	}
	return ratings
}
