package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// placeTogether places every replica in turn, and a gang's at once, each where kerf-scheduler would. It
// returns nil if there are not several.
func (cl *Cluster) placeTogether(ctx context.Context, demands []*Demand) *Together {
	t := &Together{Verdict: Fits, Short: []Shortfall{}}
	for _, d := range demands {
		t.Wanted += d.replicas
	}
	if t.Wanted < 2 {
		return nil
	}
	usage := cl.usageWithout(nil, nil)
	usage.history = &placement.History{}
	pins := map[*resourceapi.ResourceClaim]*Node{}
	taken := map[*Node]corev1.ResourceList{}
	turns := map[*gangCase]gangTurn{}
	for i, d := range demands {
		short, wanted, alone := Shortfall{Index: i, Wanted: d.replicas}, cl.resourcesOf(d.Pod), d.replicas
		if d.gang != nil && len(d.gang.members) > 0 {
			turn, placed := turns[d.gang]
			if !placed {
				turn = cl.placeGang(ctx, d.gang, usage, taken)
				turns[d.gang] = turn
			}
			if short.Placed, short.Reason, alone = turn.seated[d], turn.reason, 0; t.Verdict == Fits && short.Placed < short.Wanted {
				t.Verdict = turn.verdict
			}
		}
		for replica := range alone {
			nodes := d.Eligible
			if d.Kind == "DaemonSet" {
				nodes = nodes[replica : replica+1]
			}
			withRoom := slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return cl.shortOf(n, plus(taken[n], wanted), nil) != "" })
			fit := cl.place(ctx, d.Pending, withRoom, usage, pins)
			if fit.Verdict == DoesNotFit && len(withRoom) < len(nodes) {
				if onFull := cl.CheckFit(ctx, d.Pending, slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return slices.Contains(withRoom, n) }), usage); onFull.Verdict == Fits {
					fit.reason = fmt.Sprintf("%s has the GPUs, but too little %s left", onFull.Node.Name, cl.shortOf(onFull.Node, plus(taken[onFull.Node], wanted), nil))
				} else if len(withRoom) == 0 {
					fit.reason = cl.whyNoRoom(d.Pending, nodes, usage)
				}
			}
			if fit.Verdict == Fits {
				taken[fit.Node] = plus(taken[fit.Node], wanted)
				short.Placed++
				continue
			}
			if fit.Verdict == DoesNotFit && d.Kind != "DaemonSet" && !slices.ContainsFunc(d.Pending, func(c Claim) bool { return pins[c.shared] != nil }) {
				fit.reason += cl.roomOnExcludedNodes(ctx, d, *usage, taken)
			}
			if short.Reason = fit.reason; t.Verdict == Fits {
				// After an unknown, what is held is unknown too.
				t.Verdict = fit.Verdict
			}
			if d.Kind != "DaemonSet" {
				break
			}
		}
		if t.Placed += short.Placed; short.Placed < short.Wanted {
			t.Short = append(t.Short, short)
		}
	}
	return t
}

// roomOnExcludedNodes names, for each rule that can be lifted, a node that would then take one more replica.
func (cl *Cluster) roomOnExcludedNodes(ctx context.Context, d *Demand, usage Usage, taken map[*Node]corev1.ResourceList) (clauses string) {
	usage.history = nil
	wanted := cl.resourcesOf(d.Pod)
	for i, lifted := range d.NodeRules {
		if lifted.Remedy == "" || lifted.resource != "" {
			continue
		}
		closed := slices.DeleteFunc(cl.ExcludedOnlyBy(d, i), func(n *Node) bool { return cl.shortOf(n, plus(taken[n], wanted), nil) != "" })
		if fit := cl.CheckFit(ctx, d.Pending, closed, &usage); fit.Verdict == Fits {
			clauses += fmt.Sprintf("; %s has room, but the pod may use only nodes %s", fit.Node.Name, lifted.text)
		}
	}
	return clauses
}

// place takes room for one pod. A shared claim is allocated for its first pod, and draws the others to that node.
func (cl *Cluster) place(ctx context.Context, cs Claims, nodes []*Node, usage *Usage, pins map[*resourceapi.ResourceClaim]*Node) Fit {
	if ctx.Err() != nil {
		return Fit{Verdict: Unknown, reason: "time ran out"}
	}
	cs = slices.DeleteFunc(slices.Clone(cs), func(c Claim) bool {
		pin := pins[c.shared]
		if pin != nil {
			nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return n != pin })
		}
		return pin != nil
	})
	if len(nodes) == 0 {
		return Fit{Verdict: DoesNotFit, reason: "a claim that it shares went to a node that is not open to it"}
	}
	fit := cl.CheckFit(ctx, cs, nodes, usage)
	if fit.Verdict != Fits {
		if fit.reason == "" {
			fit.reason = cmp.Or(cl.whyNoOtherDevice(ctx, cs, nodes, usage), cl.whyNoRoom(cs, nodes, usage))
		}
		return fit
	}
	for _, q := range cl.gpuQuotasOf(cs) {
		usage.charged[q.Name] = append(usage.charged[q.Name], fit.charges()...)
	}
	usage.hold(fit)
	for _, c := range cs {
		if c.shared != nil {
			pins[c.shared] = fit.Node
		}
	}
	return fit
}

// hold takes the devices of a fit.
func (usage *Usage) hold(fit Fit) {
	machine := fit.Node.machine
	machine.Hold(fit.picks, usage.allocated)
	fleet.Allocate(usage.allocated, fit.results...)
	usage.nodes[fit.Node.index] = usage.nodes[fit.Node.index].With(&placement.Request{}, slices.Concat(fit.picks, machine.Picks(fit.results)))
}
