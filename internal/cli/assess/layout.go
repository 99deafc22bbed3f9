package assess

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// layout has every pod on a node, but for the moments in which one is being moved.
type layout struct {
	// hosts are by the node's index, and guests by the pod's.
	hosts  []*host
	guests []*guest
}

// host is a node with the pods that a layout puts on it.
type host struct {
	*node
	// pinned is set for a node that no plan frees.
	pinned bool
	state  *placement.Node
	// room is what is free of its GPUs, and open the devices that some GPU could still give.
	room            int
	open            placement.DeviceSet
	taken           map[corev1.ResourceName]int64
	bearers, averse map[mark]int
	guests          []*guest
	// unplaced counts the guests without picks. While there is one, the node's room is unknown.
	unplaced int
}

// guest is a pod with the size that it has in a layout.
type guest struct {
	*pod
	request *placement.Request
	// room is the least that the request takes of the GPUs.
	room int
	// devices are those that would serve its first need.
	devices placement.DeviceSet
	seat
}

// seat is where a guest is.
type seat struct {
	host  *host
	picks []placement.Pick
	// unplaced says that the pod is known to run here, although placement finds no room for it.
	unplaced bool
}

// newLayout has no guest seated yet.
func newLayout(c *Cluster, needsOf func(*pod) []need) *layout {
	l := &layout{}
	for _, n := range c.nodes {
		h := &host{node: n, pinned: n.kept != "" || n.board == nil, taken: map[corev1.ResourceName]int64{}, bearers: map[mark]int{}, averse: map[mark]int{}}
		h.set(n.empty())
		for _, p := range n.fixtures {
			h.count(p, +1)
		}
		l.hosts = append(l.hosts, h)
	}
	for _, p := range c.pods {
		g := &guest{pod: p, request: &placement.Request{Resources: p.resources}}
		for _, n := range needsOf(p) {
			s := p.home.board.selector(n.size)
			g.request.Needs = append(g.request.Needs, placement.Need{Selector: s, Count: n.count})
			g.devices = cmp.Or(g.devices, s.offer.Devices)
			// Shares are rounded up one by one, and the GPU's only in their sum.
			g.room += n.count * max(0, s.room-1)
		}
		l.guests = append(l.guests, g)
	}
	return l
}

func (h *host) set(state *placement.Node) {
	h.state, h.room, h.open = state, state.FreeGPU(), 0
	for _, g := range state.GPUs {
		h.open |= g.Usable(anyDevice)
	}
}

var anyDevice = placement.Offer{Devices: ^placement.DeviceSet(0), Amounts: make([]placement.Amounts, firstPartition)}

// mayHold is a quick first look at the GPUs, by which most nodes are ruled out.
func (h *host) mayHold(g *guest) bool {
	return h.room >= g.room && (g.devices == 0 || h.open&g.devices != 0)
}

func (h *host) count(p *pod, sign int) {
	for _, s := range p.scalars {
		h.taken[s.name] += int64(sign) * s.amount
	}
	for _, m := range p.bears {
		h.bearers[m] += sign
	}
	for _, m := range p.avoids {
		h.averse[m] += sign
	}
}

// inUse says that the node is there whether or not one more pod comes.
func (h *host) inUse() bool { return len(h.guests) > 0 || h.pinned }

// takes says whether a guest that is not seated could be.
func (h *host) takes(g *guest, mix *placement.Mix) bool {
	if h.unplaced > 0 || !h.state.Free.Covers(g.resources) || !g.mayRunOn(h.node) {
		return false
	}
	lacks := func(s scalar) bool {
		all := h.Status.Allocatable[s.name]
		return h.taken[s.name]+s.amount > all.Value()
	}
	return !slices.ContainsFunc(g.avoids, func(m mark) bool { return h.bearers[m] > 0 }) &&
		!slices.ContainsFunc(g.bears, func(m mark) bool { return h.averse[m] > 0 }) &&
		placement.Fits(h.state, g.request, mix) && !slices.ContainsFunc(g.scalars, lacks)
}

// stay seats a guest on a node where it is known to run.
func (g *guest) stay(h *host, mix *placement.Mix) {
	picks, fits := placement.PlaceOn(h.state, g.request, mix)
	g.sit(seat{h, picks, !fits})
}

func (g *guest) sit(s seat) {
	h := s.host
	g.seat, h.guests = s, append(h.guests, g)
	h.set(h.state.With(g.request, s.picks))
	h.count(g.pod, +1)
	if s.unplaced {
		h.unplaced++
	}
}

// lift does nothing to a guest without a seat.
func (g *guest) lift() {
	h := g.host
	if h == nil {
		return
	}
	i := slices.Index(h.guests, g)
	h.guests = slices.Delete(h.guests, i, i+1)
	h.set(h.state.Without(g.request, g.picks))
	h.count(g.pod, -1)
	if g.unplaced {
		h.unplaced--
	}
	g.seat = seat{}
}

// remember returns a function that puts some guests back where they are now.
func remember(guests []*guest) (restore func()) {
	seats := make([]seat, len(guests))
	for i, g := range guests {
		seats[i] = g.seat
	}
	return func() {
		for _, g := range guests {
			g.lift()
		}
		for i, g := range guests {
			g.sit(seats[i])
		}
	}
}
