package consolidate

import "slices"

// emptyNodes tries the nodes that hold nothing but movable pods, dearest first.
func (p *planner) emptyNodes(workLimit int) {
	var candidates []candidate
	perGPU := pricePerGPU(p.Nodes)
	for i := range p.Nodes {
		if p.done(workLimit) {
			return
		}
		n := &p.Nodes[i]
		if n.Pinned || len(n.Pods) == 0 || p.roles[i] != untouched {
			continue
		}
		if pods := p.movable(n); len(pods) == len(n.Pods) {
			c := p.newCandidate(i, pods)
			c.gain = n.worth(perGPU) * paybackHours
			candidates = append(candidates, c)
		}
	}
	slices.SortFunc(candidates, better)
	for _, c := range candidates {
		if p.done(workLimit) {
			return
		}
		if p.roles[c.node] != untouched {
			continue
		}
		if reason, budget := p.objection(c); reason != "" {
			p.passOver(c, reason, budget)
		} else {
			p.take(c)
		}
	}
}

func (p *planner) movable(n *Node) []*Pod {
	var pods []*Pod
	for i := range n.Pods {
		if p.mayMove(&n.Pods[i]) {
			pods = append(pods, &n.Pods[i])
		}
	}
	return pods
}
