package explain

import (
	"context"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// confine gives a subject's claims the selectors that admission would.
func (w *World) confine(ctx context.Context, d *demand) {
	d.claims = slices.Clone(d.claims)
	for i := range d.claims {
		c := &d.claims[i]
		confined := w.fleet.Confine(d.Namespace, c.DeviceClaim, w.Classes)
		stored := c.shared != nil && c.shared.UID != ""
		hasTenant := slices.ContainsFunc(slices.Collect(sharing.TermsAsked(w.Driver, confined)), func(t gpu.Terms) bool { return t.Tenant != "" })
		if !stored && hasTenant && w.client != nil {
			namespace, err := w.client.CoreV1().Namespaces().Get(ctx, d.Namespace, metav1.GetOptions{})
			if err != nil {
				d.Notes = append(d.Notes, "Its namespace could not be read, so it counts as being in no MPS group.")
			} else if group := namespace.Labels[sharing.GroupLabel]; group != "" {
				confined = sharing.Confine(w.Driver, gpu.GroupTenant(group), c.DeviceClaim, w.Classes)
			}
		}
		c.DeviceClaim, c.namespace = confined, d.Namespace
	}
}

// siftByConfig adds a stage if a config rules out some devices. It returns the
// added selectors that it leaves to the fleet, as they concern other sharers.
func (w *World) siftByConfig(f *funnel, a ask) (terms []resourceapi.DeviceSelector) {
	left := f.suited
	for _, expression := range expressionsOf(a.Selectors) {
		if sharing.ReadTerm(w.Driver, expression, &gpu.Terms{}) {
			terms = append(terms, fleet.Selectors(expression)...)
		} else if sharing.Added(w.Driver, expression) {
			// One that somebody has spoilt matches nothing.
			left, _, _ = w.filter(left, expression)
		}
	}
	if left.count() < f.suited.count() {
		f.pass(stage{Step: Step{Kind: ConfigStep, Text: "that can serve its config"}}, left)
	}
	return terms
}

// sharingNotes tell of the devices that have room, but sharers that an ask cannot join.
func (w *World) sharingNotes(name string, a ask, f *funnel) (notes []string) {
	terms, regardless := sharing.TermsIn(w.Driver, a.Selectors), w.offered(ask{Tolerations: a.Tolerations, Capacity: a.Capacity})
	closed := map[gpu.Form]int{}
	for i, c := range w.cards {
		for device := range (f.suited[i] & c.Usable(regardless.offers[i]) &^ f.free[i]).All() {
			form, _ := readAttribute(c.samples[device].Attributes["type"])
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

// shownTo returns the allocations by which upstream's allocator must judge some claims on a node.
func (r *room) shownTo(cs claims, n *node) structured.AllocatedState {
	shown := *r.allocated
	if closed := n.machine.Closed(r.nodes[n.index], cs.specs()); len(closed) > 0 {
		shown.AggregatedCapacity = shown.AggregatedCapacity.Clone()
		n.machine.Hold(closed, &shown)
	}
	return shown
}
