package replay

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// cluster is the state of one seed. It has its own boards and selectors, since
// placement's are not safe to share.
type cluster struct {
	trace *Trace
	nodes []*placement.Node
	// requests has one for each of the trace's shapes.
	requests []*placement.Request
	policy   placer
	// history is what Kerf's policy has learnt.
	history placement.History
	podsOn  []int
	usage
}

// usage is what is held at one moment.
type usage struct {
	// held is in thousandths of a GPU.
	held, nodesUsed, gpusUsed int
}

// placer picks a place for a pod of a shape, if there is one.
type placer func(shape int) (placement.Placement, bool)

// running is a pod that has been placed.
type running struct {
	shape int
	placement.Placement
}

func newCluster(t *Trace, nodes []node, policy Policy) *cluster {
	c := &cluster{trace: t, podsOn: make([]int, len(nodes))}
	// A trace does not tell a node's GPUs apart, so one card stands for each model.
	var cards []*placement.Card
	for _, model := range t.models {
		cards = append(cards, &placement.Card{Board: newBoard(model)})
	}
	// Like nodes start as one, which placement then rates once.
	idle := map[node]*placement.Node{}
	for _, n := range nodes {
		if n.name = ""; idle[n] == nil {
			gpus := slices.Repeat([]placement.GPU{cards[n.model].Empty()}, n.gpus)
			idle[n] = &placement.Node{Total: n.Resources, Free: n.Resources, GPUs: gpus}
		}
		c.nodes = append(c.nodes, idle[n])
	}
	selectors := map[want]*selector{}
	for _, s := range t.shapes {
		request := &placement.Request{Resources: s.Resources}
		if s.devices > 0 {
			if selectors[s.want] == nil {
				selectors[s.want] = newSelector(s.want, t.models, cards)
			}
			request.Needs = []placement.Need{{Selector: selectors[s.want], Count: s.devices}}
		}
		c.requests = append(c.requests, request)
	}
	c.policy = policies[policy](c)
	return c
}

func (c *cluster) admit(shape int) (running, bool) {
	at, fits := c.policy(shape)
	p := running{shape: shape, Placement: at}
	if fits {
		c.hold(p)
	}
	return p, fits
}

func (c *cluster) hold(p running) {
	c.change(p.Node, c.nodes[p.Node].With(c.requests[p.shape], p.Picks), p.shape, +1)
}

func (c *cluster) release(p running) {
	c.change(p.Node, c.nodes[p.Node].Without(c.requests[p.shape], p.Picks), p.shape, -1)
}

func (c *cluster) change(index int, after *placement.Node, shape, pods int) {
	c.held += pods * c.trace.shapes[shape].demand()
	c.gpusUsed += gpusUsed(after) - gpusUsed(c.nodes[index])
	c.nodesUsed += min(1, c.podsOn[index]+pods) - min(1, c.podsOn[index])
	c.podsOn[index] += pods
	c.nodes[index] = after
}

func gpusUsed(n *placement.Node) int {
	used := 0
	for _, g := range n.GPUs {
		if g.Held() != 0 {
			used++
		}
	}
	return used
}
