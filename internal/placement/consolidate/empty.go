package consolidate

import (
	"cmp"
	"slices"
)

// emptyNodes tries the nodes that hold nothing but movable pods: those that were begun, and then the dearest.
func (p *planner) emptyNodes(workLimit int) {
	var candidates []candidate
	perGPU := pricePerGPU(p.Nodes)
	for i := range p.Nodes {
		if p.done(workLimit) {
			return
		}
		n := &p.Nodes[i]
		if n.Pinned || len(n.Pods) == 0 || p.roles[i] != untouched || slices.ContainsFunc(n.Pods, func(pod Pod) bool { return !pod.Movable }) {
			continue
		}
		if pod := p.withoutRoom(n); pod != nil {
			p.blocked = append(p.blocked, blocked{i, pod})
			continue
		}
		candidates = append(candidates, p.emptying(i, perGPU))
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(trueFirst(a.begun, b.begun), better(a, b)) })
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

func (p *planner) emptying(node int, pricePerGPU float64) candidate {
	n := &p.Nodes[node]
	pods := make([]*Pod, len(n.Pods))
	for i := range pods {
		pods[i] = &n.Pods[i]
	}
	c := p.newCandidate(node, pods)
	c.gain, c.begun = n.worth(pricePerGPU)*paybackHours, n.Begun
	return c
}

// withoutRoom is the first of a node's pods whose devices are free nowhere, if any.
func (p *planner) withoutRoom(n *Node) *Pod {
	for i := range n.Pods {
		if !p.mayMove(&n.Pods[i]) {
			return &n.Pods[i]
		}
	}
	return nil
}

// stepLength is how many of a candidate's pods move in its first step.
// A node that was begun takes whatever moves are left, so that no other gets them.
func (p *planner) stepLength(c candidate) int {
	switch {
	case c.pending != nil:
		return len(c.pods)
	case c.begun:
		return min(len(c.pods), p.MovesPerStep, max(1, p.MovesLeft))
	}
	return min(len(c.pods), p.MovesPerStep)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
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
