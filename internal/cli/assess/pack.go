package assess

import (
	"cmp"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

const (
	// mostCandidates is how many nodes with room placement chooses among, which bounds the work for a pod.
	mostCandidates = 16
	// freshAttempts is how often the pods are placed afresh before that is given up.
	freshAttempts = 4
)

// pack returns a layout that needs no more nodes, GPUs or money than the one that it starts from.
func pack(c *Cluster, needsOf func(*pod) []need, startOf func(*pod) *node, prices []float64) *layout {
	l := newLayout(c, needsOf)
	pools := poolsOf(l, prices)
	for _, p := range pools {
		for _, g := range p.guests {
			g.stay(l.hosts[startOf(g.pod).index], p.mix)
		}
	}
	for _, p := range pools {
		p.pack()
	}
	return l
}

// pack tries two ways. Emptying nodes one at a time cannot fail, but leaves large pods
// stuck behind small ones. Placing all pods afresh has not that fault, but can fail.
func (p *pool) pack() {
	start := p.bill()
	p.emptyNodes()
	emptied, restore := p.bill(), remember(p.guests)
	if p.placeAfresh(restore) {
		p.emptyNodes()
		fresh := p.bill()
		better := cmp.Or(cmp.Compare(fresh.gpus, emptied.gpus), cmp.Compare(fresh.nodes, emptied.nodes), cmp.Compare(fresh.cost, emptied.cost)) < 0
		if better && fresh.nodes <= start.nodes && fresh.cost <= emptied.cost {
			return
		}
	}
	restore()
}

// bill is what the nodes in use add up to.
type bill struct {
	nodes, gpus int
	cost        float64
}

func (p *pool) bill() (b bill) {
	for _, h := range p.hosts {
		if h.inUse() {
			b = bill{b.nodes + 1, b.gpus + h.gpus, b.cost + p.costOf(h)}
		}
	}
	return b
}

func (p *pool) costOf(h *host) float64 { return p.prices[h.index] * float64(h.gpus) }

// bestFirst puts first the nodes that give most of what is paid for.
func (p *pool) bestFirst(a, b *host) int {
	return cmp.Or(
		cmp.Compare(a.gpus-a.healthy, b.gpus-b.healthy), cmp.Compare(p.prices[a.index], p.prices[b.index]),
		cmp.Compare(b.gpus, a.gpus), cmp.Compare(b.state.Total.MilliCPU, a.state.Total.MilliCPU),
	)
}

// placeAfresh opens a node only for a pod that fits on none in use. If a pod fits nowhere,
// others have taken its place, so the next attempt leaves alone the node that it was on.
func (p *pool) placeAfresh(restore func()) bool {
	hosts, leftAlone := slices.SortedStableFunc(slices.Values(p.hosts), p.bestFirst), map[*host]bool{}
	for range freshAttempts {
		var moving []*guest
		var from []*host
		for _, g := range p.guests {
			if g.home.kept == "" && !leftAlone[g.host] {
				moving, from = append(moving, g), append(from, g.host)
			}
		}
		for _, g := range moving {
			g.lift()
		}
		placed := true
		for i, g := range moving {
			if !p.seatInUse(g, hosts) && !p.open(g, hosts) {
				placed, leftAlone[from[i]] = false, true
			}
		}
		if placed {
			return true
		}
		restore()
	}
	return false
}

// emptyNodes moves all pods off each node that can be emptied, the emptiest first.
func (p *pool) emptyNodes() {
	fullestFirst := slices.SortedStableFunc(slices.Values(p.hosts), func(a, b *host) int {
		return cmp.Or(cmp.Compare(a.room+(a.gpus-a.healthy)*placement.Whole, b.room+(b.gpus-b.healthy)*placement.Whole), p.bestFirst(a, b))
	})
	smallestFirst := slices.SortedStableFunc(slices.Values(p.hosts), func(a, b *host) int { return cmp.Compare(a.gpus, b.gpus) })
	for _, h := range slices.Backward(fullestFirst) {
		if h.kept != "" || !h.inUse() {
			continue
		}
		guests := slices.SortedStableFunc(slices.Values(h.guests), largestFirst)
		restore := remember(guests)
		for _, g := range guests {
			g.lift()
		}
		// One smaller node may take its place.
		var smaller []*host
		for _, other := range smallestFirst {
			if other.gpus >= h.gpus {
				break
			}
			if p.costOf(other) <= p.costOf(h) {
				smaller = append(smaller, other)
			}
		}
		for _, g := range guests {
			if p.seatInUse(g, fullestFirst) {
				continue
			}
			if !p.open(g, smaller) {
				restore()
				break
			}
			smaller = nil
		}
	}
}

// seatInUse lets placement choose among the first nodes in use that have room.
// A pod without GPUs goes to a node without, if one takes it.
func (p *pool) seatInUse(g *guest, hosts []*host) bool {
	if len(g.needs) == 0 {
		if i := slices.IndexFunc(p.plain, func(h *host) bool { return h.takes(g, p.mix) }); i >= 0 {
			g.sit(seat{host: p.plain[i]})
			return true
		}
	}
	candidates := make([]*host, 0, mostCandidates)
	for _, h := range hosts {
		if h.mayHold(g) && h.inUse() && h.takes(g, p.mix) {
			if candidates = append(candidates, h); len(candidates) == mostCandidates {
				break
			}
		}
	}
	return p.seatAmong(g, candidates)
}

func (p *pool) open(g *guest, hosts []*host) bool {
	i := slices.IndexFunc(hosts, func(h *host) bool { return !h.inUse() && h.takes(g, p.mix) })
	return i >= 0 && p.seatAmong(g, hosts[i:i+1])
}

func (p *pool) seatAmong(g *guest, hosts []*host) bool {
	at, fits := placement.Place(statesOf(hosts), g.request, p.mix)
	if fits {
		g.sit(seat{host: hosts[at.Node], picks: at.Picks})
	}
	return fits
}
