package explain

import (
	"context"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// addSharingSelectors gives an object's claims the selectors that admission would.
func (cl *Cluster) addSharingSelectors(ctx context.Context, d *Demand) {
	d.Pending = slices.Clone(d.Pending)
	for i := range d.Pending {
		c := &d.Pending[i]
		confined := cl.fleet.Confine(d.Namespace, c.DeviceClaim, cl.Classes)
		stored := c.shared != nil && c.shared.UID != ""
		hasTenant := slices.ContainsFunc(slices.Collect(sharing.TermsAsked(cl.Driver, confined)), func(t gpu.Terms) bool { return t.Tenant != "" })
		if !stored && hasTenant && cl.client != nil {
			if labels, known := cl.namespaceLabels(ctx, d.Namespace); !known {
				d.Notes = append(d.Notes, "Its namespace could not be read, so it counts as being in no MPS group.")
			} else if group := labels[sharing.GroupLabel]; group != "" {
				confined = sharing.Confine(cl.Driver, gpu.GroupTenant(group), c.DeviceClaim, cl.Classes)
			}
		}
		c.DeviceClaim, c.namespace = confined, d.Namespace
	}
}

// traceConfig adds a stage if a config rules out some devices. It returns the
// added selectors that it leaves to the fleet, as they concern other sharers.
func (cl *Cluster) traceConfig(trace *Trace, req ExactRequest) (terms []resourceapi.DeviceSelector) {
	left := trace.suitable
	for _, expression := range ExpressionsOf(req.Selectors) {
		if sharing.ReadTerm(cl.Driver, expression, &gpu.Terms{}) {
			terms = append(terms, fleet.Selectors(expression)...)
		} else if sharing.Added(cl.Driver, expression) {
			// One that no longer compiles matches nothing.
			left, _, _ = cl.Filter(left, expression)
		}
	}
	if left.Count() < trace.suitable.Count() {
		trace.addStage(Stage{Step: Step{Kind: ConfigStep, Text: "that can serve its config"}}, left)
	}
	return terms
}

// sharingNotes tell of the devices that have room, but sharers that a request cannot join.
func (cl *Cluster) sharingNotes(name string, req ExactRequest, trace *Trace) (notes []string) {
	terms, regardless := sharing.TermsIn(cl.Driver, req.Selectors), cl.offered(ExactRequest{Tolerations: req.Tolerations, Capacity: req.Capacity})
	closed := map[gpu.Form]int{}
	for i, g := range cl.gpus {
		for device := range (trace.suitable[i] & g.Usable(regardless.offers[i]) &^ trace.Free[i]).All() {
			form, _ := readAttribute(g.samples[device].Attributes["type"])
			closed[gpu.Form(form)]++
		}
	}
	if n := closed[gpu.MPS]; n > 0 {
		notes = append(notes, fmt.Sprintf("The request %s cannot join the MPS shares of other namespaces, on %s with room. An administrator can give namespaces that trust each other one value of the label %s. It counts for claims made afterwards, so recreate these and the present sharers'.",
			name, plural.Count(n, "GPU"), sharing.GroupLabel))
	}
	if n := closed[gpu.Shared]; n > 0 {
		notes = append(notes, fmt.Sprintf("The request %s has the time-slice interval %s, and cannot join sharers that have another, on %s with room.", name, terms.Interval, plural.Count(n, "GPU")))
	}
	return notes
}

// allocatedFor returns the allocations to give Kubernetes' allocator. A shared device whose sharers the claims
// cannot join counts as full.
func (usage *Usage) allocatedFor(cs Claims, n *Node) structured.AllocatedState {
	shown := *usage.allocated
	if closed := n.machine.Closed(usage.nodes[n.index], cs.specs()); len(closed) > 0 {
		shown.AggregatedCapacity = shown.AggregatedCapacity.Clone()
		n.machine.Hold(closed, &shown)
	}
	return shown
}
