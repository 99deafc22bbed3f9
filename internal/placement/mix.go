package placement

import "slices"

// Mix is the requests to expect, with their odds.
type Mix struct {
	shapes []weighted
	// milliCPUPerGPU and memoryPerGPU are what the mix asks beside a whole GPU.
	milliCPUPerGPU, memoryPerGPU float64

	outlooks map[*Board]*outlook
	ratings  map[shape][]rating
}

func newMix(shapes []weighted, nodes []*Node) *Mix {
	m := &Mix{shapes: slices.Clone(shapes), outlooks: map[*Board]*outlook{}, ratings: map[shape][]rating{}}
	var total, milliCPU, memory, gpus float64
	for _, s := range shapes {
		total += s.weight
	}
	cards := oneOfEachBoard(nodes)
	for i := range m.shapes {
		s := &m.shapes[i]
		s.weight /= total
		m.ratings[s.shape] = nil
		milliCPU += s.weight * float64(s.MilliCPU)
		memory += s.weight * float64(s.Memory)
		for _, card := range cards {
			if size := sizeOn(card, s.Selector); size > 0 {
				gpus += s.weight * float64(s.Count*size) / Whole
				break
			}
		}
	}
	if gpus > 0 {
		m.milliCPUPerGPU, m.memoryPerGPU = milliCPU/gpus, memory/gpus
	}
	return m
}

func oneOfEachBoard(nodes []*Node) []*Card {
	var cards []*Card
	seen := map[*Board]bool{}
	for _, n := range nodes {
		for _, g := range n.GPUs {
			if !seen[g.Board] {
				seen[g.Board] = true
				cards = append(cards, g.Card)
			}
		}
	}
	return cards
}

// sizeOn is the least of a card that a selector can be served with, or 0 if it cannot.
func sizeOn(card *Card, selector Selector) int {
	if selector == nil {
		return 0
	}
	empty, offer, least := card.Empty(), selector.Offer(card), 0
	for device := range empty.Usable(offer).All() {
		if size := Whole - empty.With(device, offer.AmountsOf(device)).Free(); least == 0 || size < least {
			least = size
		}
	}
	return least
}

// ratingsFor returns where to note a request's cost on each node. Those of the
// mix's own shapes are kept.
func (m *Mix) ratingsFor(r *Request, nodes int) []rating {
	if len(r.Needs) > 1 || r.Scope != OneNode || r.Spread {
		return make([]rating, nodes)
	}
	s := shapesOf(r)[0]
	ratings, common := m.ratings[s]
	if len(ratings) < nodes {
		ratings = make([]rating, nodes)
	}
	if common {
		m.ratings[s] = ratings
	}
	return ratings[:nodes]
}
