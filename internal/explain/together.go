package explain

import (
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// together places every replica in turn, each where kerf-scheduler would. It
// returns nil if there are not several.
func (w *World) together(ctx context.Context, demands []*demand) *Together {
	t := &Together{Verdict: Fits, Short: []Shortfall{}}
	for _, d := range demands {
		if d.Kind == "DaemonSet" {
			d.replicas = len(d.nodes)
		}
		t.Wanted += d.replicas
	}
	if t.Wanted < 2 {
		return nil
	}
	r := w.without(nil, nil)
	r.history = &placement.History{}
	pins := map[*resourceapi.ResourceClaim]*node{}
	for i, d := range demands {
		short := Shortfall{Subject: i, Wanted: d.replicas}
		for replica := range d.replicas {
			nodes := d.nodes
			if d.Kind == "DaemonSet" {
				nodes = nodes[replica : replica+1]
			}
			o := w.place(ctx, d.claims, nodes, r, pins)
			if o.verdict == Fits {
				short.Placed++
				continue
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
			o.reason = w.shortage(cs, nodes, r)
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
