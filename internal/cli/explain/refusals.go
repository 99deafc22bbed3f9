package explain

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// refusals lists what Kerf's admission or its plugin would say to some claims.
func (w *World) refusals(cs claims) (refusals []string) {
	add := func(what string, err error) {
		if text := fmt.Sprintf("Kerf refuses %s: %v", what, err); err != nil && !slices.Contains(refusals, text) {
			refusals = append(refusals, text)
		}
	}
	for _, c := range cs {
		add(c.name, rules.CheckClaim(w.Driver, w.lookup, c.DeviceClaim, field.NewPath("devices")))
	}
	for _, a := range cs.asks() {
		if class := w.Classes[a.DeviceClassName]; class != nil {
			add("the class "+class.Name, rules.CheckClass(w.Driver, class.Spec, field.NewPath("spec")))
		}
	}
	return refusals
}

// lookup knows what admission does of a class, and also what its devices show.
func (w *World) lookup(class string) (gpu.Form, bool) {
	form, ours := rules.LookupIn(w.Driver, w.Classes)(class)
	if form != "" || w.Classes[class] == nil {
		return form, ours
	}
	if forms := w.formsOf(class); len(forms) == 1 {
		return gpu.Form(forms[0]), true
	}
	return "", ours
}

// checkPinned says why a pod that names its node gets no devices there.
func (w *World) checkPinned(d *demand, node string) error {
	if len(d.claims) > 0 {
		return rules.Unscheduled(node, d.claims[0].name)
	}
	for _, held := range d.held {
		if err := rules.CheckPinned(w.Driver, node, held); err != nil {
			return err
		}
	}
	return nil
}

func (w *World) formsOf(class string) []string {
	f := &funnel{suited: w.everythingOn(w.nodes), failed: make(selection, len(w.cards))}
	w.siftByClass(f, class)
	return w.valuesOf(f.suited, key{attributes, w.Driver, "type"})
}
