package placement

import (
	"cmp"
	"math"
	"slices"
)

const (
	// requestsPerGPU sizes the history: enough to fill every GPU with small requests.
	requestsPerGPU = 8
	leastRequests  = 1024
	// maxShapes keeps the commonest shapes only, which bounds the work per node.
	maxShapes = 256
)

// History learns the mix from the requests that it is shown. The zero value is ready.
type History struct {
	shapes []weighted
	index  map[shape]int
	// total is the weight of all requests, and fresh that of those seen since the mix was made.
	total, fresh float64
	mix          *Mix
}

// MaybeHeavy is a Selector that may be slow to evaluate.
type MaybeHeavy interface {
	// Heavy says that it is. A History then ignores it, because its selectors are
	// evaluated on each new board while some other pod waits.
	Heavy() bool
}

// Observe records a request, and returns the mix by which to place it. The mix
// stays the same until half of the history is new, because each new mix has
// every node rated again.
func (h *History) Observe(r *Request, nodes []*Node) *Mix {
	for _, s := range shapesOf(r) {
		if w, is := s.Selector.(MaybeHeavy); is && w.Heavy() {
			continue
		}
		i, known := h.index[s]
		if !known {
			if h.index == nil {
				h.index = map[shape]int{}
			}
			i, h.index[s] = len(h.shapes), len(h.shapes)
			h.shapes = append(h.shapes, weighted{shape: s})
		}
		h.shapes[i].weight++
		h.total++
		h.fresh++
	}
	if h.fresh > 0 && h.fresh >= h.total/2 {
		h.learn(nodes)
	}
	return h.Mix()
}

// Follow learns again if the cluster has a new board, or other proportions of
// its boards, than the mix was learnt for, as after a scale-up from nothing.
func (h *History) Follow(nodes []*Node) {
	const drift = 0.1
	known := h.Mix().boards
	for _, now := range boardSharesOf(nodes) {
		i := slices.IndexFunc(known, func(s boardShare) bool { return s.hardware.Board == now.hardware.Board })
		if i < 0 || math.Abs(known[i].part-now.part) > drift {
			h.learn(nodes)
			return
		}
	}
}

// Mix returns what has been learnt so far.
func (h *History) Mix() *Mix {
	if h.mix == nil {
		h.mix = newMix(nil, nil)
	}
	return h.mix
}

func (h *History) learn(nodes []*Node) {
	gpus := 0
	for _, n := range nodes {
		gpus += len(n.GPUs)
	}
	slices.SortStableFunc(h.shapes, func(a, b weighted) int { return cmp.Compare(b.weight, a.weight) })
	h.mix = newMix(h.shapes[:min(len(h.shapes), maxShapes)], nodes)

	// Old requests fade, so that the mix follows the workload.
	fade := min(1, float64(max(leastRequests, requestsPerGPU*gpus))/h.total)
	h.shapes = slices.DeleteFunc(h.shapes, func(w weighted) bool { return w.weight*fade < 0.1 })
	h.total, h.fresh = 0, 0
	clear(h.index)
	for i := range h.shapes {
		h.shapes[i].weight *= fade
		h.total += h.shapes[i].weight
		h.index[h.shapes[i].shape] = i
	}
}

// shape is a request for one kind of device, or for none.
type shape struct {
	Resources
	Need
}

type weighted struct {
	shape
	weight float64
}

func shapesOf(r *Request) []shape {
	shapes := make([]shape, max(1, len(r.Needs)))
	shapes[0].Resources = r.Resources
	for i, need := range r.Needs {
		shapes[i].Need = need
	}
	return shapes
}
