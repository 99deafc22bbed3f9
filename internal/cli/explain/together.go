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

// together places every replica in turn, each where kerf-scheduler would. It
// returns nil if there are not several.
func (w *World) together(ctx context.Context, demands []*demand) *Together {
	t := &Together{Verdict: Fits, Short: []Shortfall{}}
	for _, d := range demands {
		t.Wanted += d.replicas
	}
	if t.Wanted < 2 {
		return nil
	}
	r := w.without(nil, nil)
	r.history = &placement.History{}
	pins := map[*resourceapi.ResourceClaim]*node{}
	taken := map[*node]corev1.ResourceList{}
	for i, d := range demands {
		short, wanted := Shortfall{Subject: i, Wanted: d.replicas}, w.resourcesOf(d.pod)
		for replica := range d.replicas {
			nodes := d.nodes
			if d.Kind == "DaemonSet" {
				nodes = nodes[replica : replica+1]
			}
			roomy := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return w.shortOf(n, plus(taken[n], wanted), nil) != "" })
			o := w.place(ctx, d.claims, roomy, r, pins)
			if o.verdict == DoesNotFit && len(roomy) < len(nodes) {
				if ample := w.judge(ctx, d.claims, slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return slices.Contains(roomy, n) }), r); ample.verdict == Fits {
					o.reason = fmt.Sprintf("%s has the GPUs, but too little %s left", ample.node.Name, w.shortOf(ample.node, plus(taken[ample.node], wanted), nil))
				} else if len(roomy) == 0 {
					o.reason = w.shortage(d.claims, nodes, r)
				}
			}
			if o.verdict == Fits {
				taken[o.node] = plus(taken[o.node], wanted)
				short.Placed++
				continue
			}
			if o.verdict == DoesNotFit && d.Kind != "DaemonSet" && !slices.ContainsFunc(d.claims, func(c claim) bool { return pins[c.shared] != nil }) {
				o.reason += w.closedRoom(ctx, d, *r, taken)
			}
			if short.Reason = o.reason; t.Verdict == Fits {
				// After an unknown, what is held is unknown too.
				t.Verdict = o.verdict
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

// closedRoom names, for each rule that can be lifted, a node that would then take one more replica.
func (w *World) closedRoom(ctx context.Context, d *demand, r room, taken map[*node]corev1.ResourceList) (clauses string) {
	r.history = nil
	wanted := w.resourcesOf(d.pod)
	for i, lifted := range d.rules {
		if lifted.remedy == "" || lifted.resource != "" {
			continue
		}
		closed := slices.DeleteFunc(admitted(slices.Concat(d.rules[:i], d.rules[i+1:]), w.nodes), func(n *node) bool {
			return lifted.admits(n) || w.shortOf(n, plus(taken[n], wanted), nil) != ""
		})
		if o := w.judge(ctx, d.claims, closed, &r); o.verdict == Fits {
			clauses += fmt.Sprintf("; %s has room, but the pod may use only nodes %s", o.node.Name, lifted.text)
		}
	}
	return clauses
}

// place takes room for one pod. A shared claim is allocated for its first pod, and draws the others to that node.
func (w *World) place(ctx context.Context, cs claims, nodes []*node, r *room, pins map[*resourceapi.ResourceClaim]*node) outcome {
	if ctx.Err() != nil {
		return outcome{verdict: Unknown, reason: "time ran out"}
	}
	cs = slices.DeleteFunc(slices.Clone(cs), func(c claim) bool {
		pin := pins[c.shared]
		if pin != nil {
			nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n != pin })
		}
		return pin != nil
	})
	if len(nodes) == 0 {
		return outcome{verdict: DoesNotFit, reason: "a claim that it shares went to a node that is not open to it"}
	}
	o := w.judge(ctx, cs, nodes, r)
	if o.verdict != Fits {
		if o.reason == "" {
			o.reason = cmp.Or(w.companionShortage(ctx, cs, nodes, r), w.shortage(cs, nodes, r))
		}
		return o
	}
	machine := o.node.machine
	machine.Hold(o.picks, r.allocated)
	fleet.Allocate(r.allocated, o.results...)
	r.nodes[o.node.index] = r.nodes[o.node.index].With(&placement.Request{}, append(o.picks, machine.Picks(o.results)...))
	for _, c := range cs {
		if c.shared != nil {
			pins[c.shared] = o.node
		}
	}
	return o
}
