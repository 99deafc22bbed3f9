package replay

import (
	"cmp"
	"math"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// fgd is Fragmentation Gradient Descent (Weng et al., USENIX ATC 2023) with the
// settings of its published results. It reads the whole pod list in advance,
// and ignores memory.
type fgd struct {
	typical []typicalPod
}

type typicalPod struct {
	shape
	request *placement.Request
	odds    float64
}

// typicalShare is the part of the pods that the commonest shapes must cover.
const typicalShare = 0.95

func newFGD(c *cluster) *fgd {
	var all []typicalPod
	index := map[shape]int{}
	for _, p := range c.trace.pods {
		s := c.trace.shapes[p.shape]
		s.Memory = 0
		if _, known := index[s]; !known {
			index[s] = len(all)
			all = append(all, typicalPod{shape: s, request: c.requests[p.shape]})
		}
		all[index[s]].odds++
	}
	slices.SortStableFunc(all, func(a, b typicalPod) int { return cmp.Compare(b.odds, a.odds) })
	kept, covered := 0, 0.0
	for ; covered < typicalShare*float64(len(c.trace.pods)); kept++ {
		covered += all[kept].odds
	}
	for i := range kept {
		all[i].odds /= covered
	}
	return &fgd{typical: all[:kept]}
}

// judge tries every place for one device, and the first places for several.
func (f *fgd) judge(n *placement.Node, r *placement.Request) ([]placement.Pick, float64, bool) {
	best, fits := pickInTurn(n, r, false)
	if !fits {
		return nil, 0, false
	}
	before := f.fragmented(n)
	cost := func(picks []placement.Pick) float64 {
		// The published score is a sigmoid of the gain, in whole points out of 100.
		return -math.Floor(100 / (1 + math.Exp(f.fragmented(n.With(r, picks))-before)))
	}
	if len(best) != 1 {
		return best, cost(best), true
	}
	lowest := math.Inf(1)
	for i, g := range n.GPUs {
		if slices.Contains(n.GPUs[:i], g) {
			continue
		}
		offer := r.Needs[0].Selector.Offer(g.Hardware)
		for device := range g.Usable(offer).All() {
			picks := []placement.Pick{{GPU: i, Device: device, Amounts: offer.AmountsOf(device)}}
			if c := cost(picks); c < lowest {
				best, lowest = picks, c
			}
		}
	}
	return best, lowest, true
}

// fragmented is the free GPU that a typical pod could not use, in GPUs.
func (f *fgd) fragmented(n *placement.Node) float64 {
	var frees [MaxNodeGPUs]int
	free := 0
	for i, g := range n.GPUs {
		frees[i] = g.Free()
		free += frees[i]
	}
	if free == 0 {
		return 0
	}
	var expected float64
	for i := range f.typical {
		expected += f.typical[i].odds * float64(free-f.typical[i].usable(n, frees[:len(n.GPUs)]))
	}
	return expected / placement.Whole
}

// usable is what is free of the GPUs that have room for the pod, if it can run on the node.
func (p *typicalPod) usable(n *placement.Node, frees []int) int {
	if p.devices == 0 || p.MilliCPU > n.Free.MilliCPU {
		return 0
	}
	offer := p.request.Needs[0].Selector.Offer(n.GPUs[0].Hardware)
	gpus, usable := 0, 0
	for i, free := range frees {
		if free >= p.size && n.GPUs[i].Usable(offer) != 0 {
			gpus++
			usable += free
		}
	}
	if gpus < p.devices && p.profile == "" {
		return 0
	}
	return usable
}
