package explain

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// mostNodesShown keeps the answer about a large domain short.
const mostNodesShown = 5

// shortageOf looks into a seating that failed for want of room. It returns nil if time runs out.
func (t *gangTrial) shortageOf(ctx context.Context, s seating) *Shortage {
	empty, least := t.cl.emptyTrial(t.gc), t.gc.least()
	shape := s.lacking[0].shape
	untainted, taints := t.cl.newGangTrial(t.gc, empty.usage, empty.used, anyTaint), t.cl.taintsAgainst(t.needs[shape].claims)
	shortage := &Shortage{Nearest: domainOf(s.short.Domain), Wanted: len(s.lacking), Room: s.short.Room, Lacks: len(s.lacking) - s.short.Room, Nodes: []FullNode{}}
	if ifEmpty, _ := empty.seat(ctx, least, t.gc.Required, nil); ifEmpty.reason == "" {
		shortage.IfEmpty = domainOf(ifEmpty.domain)
		shortage.PassingTaints, _ = taints.on(ifEmpty.nodes...)
	}
	if t.gc.Required != "" {
		if wider, _ := t.seat(ctx, least, "", nil); wider.reason == "" {
			shortage.Wider = domainOf(wider.domain)
		}
	}
	if shortage.NoNode = untainted.whyNoNodeServes(ctx, shape); shortage.NoNode == "" && s.short.Domain != nil && !s.short.Together {
		nodes := t.cl.AllNodes
		if !shape.loose {
			nodes = nil
			for _, node := range s.short.Domain.Nodes {
				nodes = append(nodes, t.cl.AllNodes[node])
			}
		}
		full := t.fullNodes(ctx, empty, untainted, taints, shape, nodes, len(s.lacking))
		shortage.Nodes = append(shortage.Nodes, full[:min(len(full), mostNodesShown)]...)
		shortage.MoreNodes = len(full) - len(shortage.Nodes)
	}
	if ctx.Err() != nil || empty.undecided && shortage.IfEmpty == nil {
		return nil
	}
	return shortage
}

// whyNoNodeServes is empty unless no node has the devices for even one member.
func (t *gangTrial) whyNoNodeServes(ctx context.Context, s *memberShape) string {
	serves := func(n *Node) bool { return t.fitOn(ctx, s, n, t.usage).Verdict != DoesNotFit }
	if len(t.gc.Placed) > 0 || len(t.needs[s].claims) == 0 || slices.ContainsFunc(t.cl.AllNodes, serves) {
		return ""
	}
	return t.cl.whyNoRoom(t.needs[s].claims, t.cl.AllNodes, t.usage)
}

// emptyTrial is on a cluster that has no pods but the gang's own, and no passing taints.
func (cl *Cluster) emptyTrial(gc *gangCase) *gangTrial {
	usage, used, own := cl.CurrentUsage(), map[string]corev1.ResourceList{}, map[string]bool{}
	for _, pod := range gc.Placed {
		used[pod.Spec.NodeName], own[pod.Name] = plus(used[pod.Spec.NodeName], cl.resourcesOf(pod)), true
	}
	usage.allocated = fleet.NewAllocated()
	for _, n := range cl.AllNodes {
		usage.nodes[n.index] = &placement.Node{}
		for _, g := range n.machine.GPUs() {
			usage.nodes[n.index].GPUs = append(usage.nodes[n.index].GPUs, g.Empty())
		}
		for _, c := range cl.claimsOn(n) {
			if c.Namespace == gc.Namespace && slices.ContainsFunc(snapshot.PodNames(c), func(pod string) bool { return own[pod] }) {
				usage.hold(Fit{Node: n, results: fleet.Held(c)})
			}
		}
	}
	return cl.newGangTrial(gc, usage, func(n *Node) corev1.ResourceList { return used[n.Name] }, passingTaints...)
}

// claimsOn lists the claims that hold a node's GPUs.
func (cl *Cluster) claimsOn(n *Node) (claims []*resourceapi.ResourceClaim) {
	for _, h := range cl.Holders(n.Name) {
		if !slices.Contains(claims, h.Claim) {
			claims = append(claims, h.Claim)
		}
	}
	return claims
}

// fullNodes lists the nodes that take fewer members than their GPUs could. Those with the fewest holders come
// first, and those that could take none last.
func (t *gangTrial) fullNodes(ctx context.Context, empty, untainted *gangTrial, taints nodeTaints, s *memberShape, nodes []*Node, wanted int) []FullNode {
	var full []FullNode
	effort := map[string]int{}
	for _, n := range nodes {
		if ctx.Err() != nil {
			break
		}
		atBest, now := empty.limitOfDevices(ctx, s, n, nil, wanted), t.limitOfDevices(ctx, s, n, nil, wanted)
		room, resource := t.limitOfResources(s, n, nil, now)
		node := FullNode{Name: n.Name, Room: room, Holders: []string{}}
		passing, lasting := taints.on(n)
		tainted := len(lasting) > 0 && atBest < untainted.limitOfDevices(ctx, s, n, nil, wanted)
		switch rule := t.needs[s].bar(n); {
		case tainted && now == atBest && rule == nil && resource == "":
			node.Reason, effort[n.Name] = "its devices have the taint "+strings.Join(lasting, " and "), math.MaxInt
		case atBest == 0 && !tainted && (len(n.machine.GPUs()) == 0 || slices.Contains(t.gc.near, n.index)):
			// It has no GPUs, or the gang's own members have them.
			continue
		case atBest == 0 && !tainted:
			node.Reason, effort[n.Name] = "its GPUs could serve no member even if other pods ended", math.MaxInt
		case rule != nil:
			node.Room, node.Reason = 0, "members may use only nodes "+rule.text
		case resource == hostPorts:
			node.Reason = "members cannot share their host ports"
		case resource == corev1.ResourcePods:
			node.Reason = "it allows no more pods"
		case resource != "":
			node.Reason = fmt.Sprintf("too little %s is left", resource)
		case now < atBest && len(passing) > 0:
			node.Reason, node.Holders = "its devices have the passing taint "+strings.Join(passing, " and "), t.cl.holdersOn(n)
			if effort[n.Name] = len(node.Holders); len(node.Holders) > 0 {
				node.Reason += ", and some are in use"
			}
		case now < atBest:
			node.Reason, node.Holders = "its devices are in use", t.cl.holdersOn(n)
			effort[n.Name] = len(node.Holders)
		default:
			continue
		}
		full = append(full, node)
	}
	slices.SortStableFunc(full, func(a, b FullNode) int { return cmp.Compare(effort[a.Name], effort[b.Name]) })
	return full
}

// holdersOn names the pods that hold a node's GPUs, and the claims that do without a pod.
func (cl *Cluster) holdersOn(n *Node) []string {
	holders := []string{}
	for _, c := range cl.claimsOn(n) {
		pods := snapshot.PodNames(c)
		for _, pod := range pods {
			holders = append(holders, "pod "+c.Namespace+"/"+pod)
		}
		if len(pods) == 0 {
			holders = append(holders, "claim "+c.Namespace+"/"+c.Name)
		}
	}
	slices.Sort(holders)
	return slices.Compact(holders)
}
