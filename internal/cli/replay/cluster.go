package replay

import "github.com/kerf-gpu/kerf/internal/placement"

// cluster is the nodes and what they hold, in the run of one seed.
type cluster struct {
	trace *Trace
	nodes []*placement.Node
	// requests has one for each of the trace's shapes.
	requests []*placement.Request
	policy   placer
	// history is what Kerf's policy has learnt.
	history placement.History
	learns  bool
	podsOn  []int
	usage
}

// usage is what is held at one moment.
type usage struct {
	// held is in thousandths of a GPU.
	held, nodesUsed, gpusUsed int
}

// placer picks a place for a pod of a shape, if there is one. It is given all nodes, each as it is or as closed.
type placer func(nodes []*placement.Node, shape int) (placement.Placement, bool)

// running is a pod that has been placed.
type running struct {
	shape int
	placement.Placement
}

func newCluster(t *Trace, nodes []node, policy Policy) *cluster {
	hardware := newHardware(t.models, nodes)
	c := &cluster{trace: t, nodes: hardware.Nodes, learns: policy == Kerf, podsOn: make([]int, len(nodes))}
	for _, s := range t.shapes {
		request := &placement.Request{Resources: s.Resources}
		if s.devices > 0 {
			request.Needs = []placement.Need{{Selector: hardware.selector(s.want), Count: s.devices}}
		}
		c.requests = append(c.requests, request)
	}
	c.policy = policies[policy](c)
	return c
}

func (c *cluster) admit(shape int) (running, bool) {
	c.observe(shape)
	return c.placeAmong(c.nodes, shape)
}

func (c *cluster) observe(shape int) {
	if c.learns {
		c.history.Observe(c.requests[shape], c.nodes)
	}
}

func (c *cluster) placeAmong(nodes []*placement.Node, shape int) (running, bool) {
	at, fits := c.policy(nodes, shape)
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
