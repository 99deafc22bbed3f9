package placement

import "slices"

const (
	// chunkLength is how many nodes one comparison can show to be unchanged.
	chunkLength = 64
	// maxRatings bounds the costs that a mix remembers.
	maxRatings = 4 << 20
	// maxIdle bounds the idle nodes whose cost a search remembers. A cluster tends to have fewer kinds.
	maxIdle = 32
)

// costCache remembers what each shape of request costs on each node, so that
// the next request of that shape rates only the nodes that have changed since.
// A Node never changes, so another pointer in the list is what marks a change.
type costCache struct {
	// now is the cache's clock. It goes up by one with each update.
	now     int
	chunks  []chunk
	ratings map[shape]*ratings
	// rated counts the costs that have been worked out.
	rated int
}

// chunk is chunkLength consecutive entries of the latest list of nodes.
type chunk struct {
	// latest is the highest value in changed.
	latest int
	// nodes are nil beyond the end of the list.
	nodes [chunkLength]*Node
	// changed is the value of now at which each entry last became another node.
	changed [chunkLength]int
}

// ratings are one shape's costs on each node, and the lowest in each chunk, as they were when now was at.
type ratings struct {
	at            int
	costs, lowest []Cost
}

// update takes the present list of nodes, and marks the entries that differ from the last.
func (c *costCache) update(nodes []*Node) {
	c.now++
	for len(c.chunks)*chunkLength < len(nodes) {
		c.chunks, c.ratings = append(c.chunks, chunk{}), nil
	}
	for i := range c.chunks {
		var padded *[chunkLength]*Node
		if len(nodes) >= chunkLength {
			padded, nodes = (*[chunkLength]*Node)(nodes), nodes[chunkLength:]
		} else {
			padded = new([chunkLength]*Node)
			nodes = nodes[copy(padded[:], nodes):]
		}
		if chunk := &c.chunks[i]; chunk.nodes != *padded {
			for j, node := range padded {
				if chunk.nodes[j] != node {
					chunk.nodes[j], chunk.changed[j], chunk.latest = node, c.now, c.now
				}
			}
		}
	}
}

// ratingsFor returns the ratings of a request's shape. A request that its shape does
// not fully describe gets blank ones, which are not kept.
func (c *costCache) ratingsFor(r *Request) *ratings {
	s, plain := shapesOf(r)[0], len(r.Needs) <= 1 && r.Scope == OneNode && !r.Spread
	if plain && c.ratings[s] != nil {
		return c.ratings[s]
	}
	nowhere := []Cost{NoRoom}
	fresh := &ratings{costs: slices.Repeat(nowhere, len(c.chunks)*chunkLength), lowest: slices.Repeat(nowhere, len(c.chunks))}
	if c.ratings == nil || len(c.ratings)*len(fresh.costs) > maxRatings {
		c.ratings = map[shape]*ratings{}
	}
	if plain {
		c.ratings[s] = fresh
	}
	return fresh
}

// rate brings the request's ratings up to date.
func (s *search) rate(nodes []*Node) *ratings {
	c := &s.mix.costCache
	c.update(nodes)
	known := c.ratingsFor(s.request)
	for i := range c.chunks {
		chunk, costs := &c.chunks[i], known.costs[i*chunkLength:][:chunkLength]
		if chunk.latest <= known.at {
			continue
		}
		for j := range costs {
			if chunk.changed[j] > known.at {
				costs[j] = s.costOn(chunk.nodes[j])
				c.rated++
			}
		}
		known.lowest[i] = costs[cheapestOf(costs)]
	}
	if !s.gaveUp {
		known.at = c.now
	}
	return known
}

// costOn rates a node. A list may have the same pointer for many idle nodes, and that is rated once.
func (s *search) costOn(n *Node) Cost {
	if n == nil || s.givesUp() {
		return NoRoom
	}
	idle := n.Free == n.Total
	if idle {
		if cost, known := s.idle[n]; known {
			return cost
		}
	}
	_, cost := s.cheapest(n)
	if idle && len(s.idle) < maxIdle {
		s.idle[n] = cost
	}
	return cost
}

// cheapestOf returns the index of the first lowest cost.
func cheapestOf(costs []Cost) int {
	best, lowest := 0, NoRoom
	for i, cost := range costs {
		if cost.Bulk < lowest.Bulk || cost.Bulk == lowest.Bulk && cost.Waste < lowest.Waste {
			best, lowest = i, cost
		}
	}
	return best
}
