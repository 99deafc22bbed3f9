package assess

import (
	"cmp"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// pool is the nodes of one board, and the pods that are on them today.
type pool struct {
	hosts  []*host
	guests []*guest
	// plain are the nodes without GPUs, whose spare room all pools draw on.
	plain []*host
	mix   *placement.Mix
	// prices are by the node's index, and 0 where unknown.
	prices []float64
}

func poolsOf(l *layout, prices []float64) (pools []*pool) {
	byBoard := map[*board]*pool{}
	plain := slices.DeleteFunc(slices.Clone(l.hosts), func(h *host) bool { return h.board != nil || h.closed })
	for _, h := range l.hosts {
		if h.board == nil {
			continue
		}
		if byBoard[h.board] == nil {
			byBoard[h.board] = &pool{plain: plain, prices: prices}
			pools = append(pools, byBoard[h.board])
		}
		byBoard[h.board].hosts = append(byBoard[h.board].hosts, h)
	}
	for _, g := range l.guests {
		byBoard[g.home.board].guests = append(byBoard[g.home.board].guests, g)
	}
	for _, p := range pools {
		p.learnMix()
		slices.SortStableFunc(p.guests, largestFirst)
	}
	return pools
}

// learnMix shows placement the pods, as the scheduler would have seen them arrive.
func (p *pool) learnMix() {
	var history placement.History
	nodes := statesOf(p.hosts)
	for _, g := range p.guests {
		history.Observe(g.request, nodes)
	}
	p.mix = history.Mix()
}

func statesOf(hosts []*host) []*placement.Node {
	states := make([]*placement.Node, len(hosts))
	for i, h := range hosts {
		states[i] = h.state
	}
	return states
}

func largestFirst(a, b *guest) int {
	return cmp.Or(
		cmp.Compare(b.room, a.room), cmp.Compare(len(b.needs), len(a.needs)),
		cmp.Compare(b.resources.MilliCPU, a.resources.MilliCPU), cmp.Compare(b.resources.Memory, a.resources.Memory),
	)
}
