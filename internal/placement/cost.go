package placement

// Costs are in GPUs that are likely to be wasted. A placement costs what it adds
// to its node's.
const (
	strandedWeight = 0.3
	// openGPU, openGroup and openNode keep what is empty empty, when little else is at stake.
	openGPU   = 0.3
	openGroup = 0.01
	openNode  = 0.05
)

// gpuCost is the part of the cost that a GPU has by itself.
func (s *search) gpuCost(g GPU) float64 {
	if s.request.Spread {
		return crowding(g.Free(), Whole)
	}
	return s.mix.outlookOn(g.Card).waste(g)
}

func (s *search) nodeCost(n *Node) float64 {
	var cost float64
	var groups uint64
	for _, g := range n.GPUs {
		cost += s.gpuCost(g)
		if group := uint64(1) << (g.Group % 64); g.Held() != 0 && groups&group == 0 && !s.request.Spread {
			groups |= group
			cost += openGroup
		}
	}
	free := n.FreeGPU()
	if s.request.Spread {
		return cost + crowding(free, Whole*len(n.GPUs))*float64(len(n.GPUs))
	}
	if groups != 0 {
		cost += openNode
	}
	return cost + strandedWeight*s.mix.stranded(n.Free, float64(free)/Whole)
}

// crowding grows faster the fuller something is, so the emptiest is cheapest.
func crowding(free, total int) float64 {
	used := float64(total-free) / float64(max(1, total))
	return used * used
}

// stranded is the free GPU that the free CPU and memory cannot feed.
func (m *Mix) stranded(free Resources, gpus float64) float64 {
	fed := gpus
	if m.milliCPUPerGPU > 0 {
		fed = min(fed, float64(free.MilliCPU)/m.milliCPUPerGPU)
	}
	if m.memoryPerGPU > 0 {
		fed = min(fed, float64(free.Memory)/m.memoryPerGPU)
	}
	return gpus - fed
}
