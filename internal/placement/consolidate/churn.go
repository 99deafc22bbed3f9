package consolidate

import (
	"time"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// Where pods come and go, some emptyings would be undone before they paid.
const (
	// quietIntervals is for how many plans no pod must have come for a cluster to count as still.
	quietIntervals = 5
	// sparePerMove is for how many pods of the mean size room must stay spare, for each move after the first, up to the node's own.
	// The more is spare, the longer the node stays empty. `make bench-packing` shows the trade.
	sparePerMove = 1.8
	// limitPeriod is the time over which MovesLeft is counted.
	limitPeriod = time.Hour
)

// hadPodsWithin says whether a pod has come to the node lately.
func (p *planner) hadPodsWithin(n *Node, period time.Duration) bool {
	return p.Interval > 0 && len(n.Pods) > 0 && n.QuietFor < period
}

func (p *planner) podsKeepComing() bool {
	for i := range p.Nodes {
		if p.hadPodsWithin(&p.Nodes[i], quietIntervals*p.Interval) {
			return true
		}
	}
	return false
}

// meanPodSize is in thousandths of a GPU.
func meanPodSize(nodes []Node) int {
	total, pods := 0, 0
	for _, n := range nodes {
		for i := range n.Pods {
			total, pods = total+size(n.State, n.Pods[i].Picks), pods+1
		}
	}
	return total / max(1, pods)
}

// neededSoon says whether so many moves would leave so little spare that the next few pods would take the node again.
func (p *planner) neededSoon(node, moves int) bool {
	n := &p.Nodes[node]
	if !p.busy || n.Begun || moves == 1 {
		return false
	}
	whole := len(n.State.GPUs) * placement.Whole
	spare := n.State.FreeGPU() - whole
	wanted := min(whole, int(sparePerMove*float64((moves-1)*p.meanSize)))
	for i, other := range p.seen {
		if other == nil || i == node || !p.takesMoves(i) {
			continue
		}
		if spare += other.FreeGPU(); spare >= wanted {
			return false
		}
	}
	p.work += len(p.seen) / 16
	return true
}

// wouldRefill says whether new pods would come to a node while its later steps waited for the limit.
func (p *planner) wouldRefill(c candidate) bool {
	return c.pending == nil && !c.begun && len(c.pods) > p.MovesLeft && p.hadPodsWithin(&p.Nodes[c.node], limitPeriod)
}
