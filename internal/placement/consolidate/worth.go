package consolidate

import (
	"cmp"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// paybackHours is the time within which a step must win back its cold starts.
const paybackHours = 1

// newCandidate orders and prices the moves of some of a node's pods.
func (p *planner) newCandidate(node int, pods []*Pod) candidate {
	n := p.Nodes[node].State
	slices.SortStableFunc(pods, func(a, b *Pod) int {
		// Of partitions of one size, that with more multiprocessors has fewer places.
		return cmp.Or(cmp.Compare(size(n, b.Picks), size(n, a.Picks)), cmp.Compare(bulk(n, b.Picks), bulk(n, a.Picks)))
	})
	c := candidate{node: node, pods: pods}
	for _, pod := range pods {
		c.cost += moveCost(n, pod)
	}
	return c
}

// moveCost is in GPU-hours. While a pod starts it loses its GPUs, and no fewer than one: a small service is down all the same.
func moveCost(n *placement.Node, pod *Pod) float64 {
	return atLeastOneGPU(n, pod.Picks) * max(0, pod.ColdStart.Hours())
}

func atLeastOneGPU(n *placement.Node, picks []placement.Pick) float64 {
	return max(1, float64(size(n, picks))/placement.Whole)
}

// size is in thousandths of a GPU.
func size(n *placement.Node, picks []placement.Pick) int {
	total := 0
	for _, pick := range picks {
		total += n.GPUs[pick.GPU].RoomOf(pick.Device, pick.Amounts)
	}
	return total
}

func bulk(n *placement.Node, picks []placement.Pick) (total int64) {
	for _, pick := range picks {
		total += n.Bulk(pick)
	}
	return total
}

// pricePerGPU is the mean over the nodes that have a price.
func pricePerGPU(nodes []Node) float64 {
	var price, gpus float64
	for _, n := range nodes {
		if n.Price > 0 {
			price, gpus = price+n.Price, gpus+float64(len(n.State.GPUs))
		}
	}
	return price / max(1, gpus)
}

// worth is the number of GPUs of mean price that cost as much as the node.
func (n *Node) worth(pricePerGPU float64) float64 {
	if n.Price > 0 {
		return n.Price / pricePerGPU
	}
	return float64(len(n.State.GPUs))
}

// better puts the greater gain first, and then the lesser harm. Of equals it
// takes the later node, as placement fills the earlier.
func better(a, b candidate) int {
	return cmp.Or(cmp.Compare(b.gain, a.gain), cmp.Compare(a.cost, b.cost), cmp.Compare(len(a.pods), len(b.pods)), cmp.Compare(b.node, a.node))
}
