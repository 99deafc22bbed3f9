package explain

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// The fleet runs a selector that tells GPUs apart, as by index, on every device.
// That is too slow for the many variations that the search for a fix tries.

// narrowed is the fleet's selector for an ask's other clauses, cut down to what all of them select.
type narrowed struct {
	placement.Selector
	selected map[*placement.Hardware]placement.DeviceSet
}

func (n *narrowed) Offer(c *placement.Hardware) placement.Offer {
	offer := n.Selector.Offer(c)
	offer.Devices &= n.selected[c]
	return offer
}

// request offers the same devices as the fleet's Request, and has the same errors.
func (w *World) request(specs ...resourceapi.DeviceClaim) (*placement.Request, error) {
	var cs claims
	for _, spec := range specs {
		cs = append(cs, claim{DeviceClaim: spec})
	}
	wide := cs
	for s, a := range cs.asks() {
		if w.tellsGPUsApart(a) {
			wide = wide.with(s, w.boardWide(a))
		}
	}
	r, err := w.fleet.Request(wide.specs(), w.Classes)
	if errors.Is(err, fleet.BadSelector) {
		return w.fleet.Request(specs, w.Classes)
	} else if err != nil {
		return nil, err
	}
	need := 0
	for _, a := range cs.asks() {
		if w.tellsGPUsApart(a) {
			n := w.narrow(a, r.Needs[need].Selector)
			if n == nil {
				return nil, fleet.BadSelector
			}
			r.Needs[need].Selector = n
		}
		need++
	}
	return r, nil
}

func (w *World) tellsGPUsApart(a ask) bool {
	return slices.ContainsFunc(expressionsOf(a.Selectors), func(expression string) bool {
		return !sharing.Added(w.Driver, expression) && w.compile(expression).perCard
	})
}

// boardWide leaves out the clauses that tell GPUs apart.
func (w *World) boardWide(a ask) ask {
	var kept []string
	for _, expression := range expressionsOf(a.Selectors) {
		if p := w.compile(expression); p.perCard && !sharing.Added(w.Driver, expression) {
			kept = append(kept, slices.DeleteFunc(slices.Clone(p.clauses), func(clause string) bool { return w.compile(clause).perCard })...)
		} else {
			kept = append(kept, expression)
		}
	}
	a.Selectors = fleet.Selectors(kept...)
	return a
}

// narrow returns the same pointer for like asks, and nil if a selector fails on some device.
func (w *World) narrow(a ask, wide placement.Selector) *narrowed {
	a.Count = 1
	n, known := w.narrowed[a.String()]
	if known {
		return n
	}
	if f := w.sift(a, w.nodes); f.failed.count() == 0 {
		n = &narrowed{wide, map[*placement.Hardware]placement.DeviceSet{}}
		for i, c := range w.cards {
			n.selected[c.Hardware] = f.selected[i]
		}
	}
	w.narrowed[a.String()] = n
	return n
}

// describeRequest is the fleet's Describe, for the result of request.
func describeRequest(r placement.Request) string {
	r.Needs = slices.Clone(r.Needs)
	for i, need := range r.Needs {
		if n, is := need.Selector.(*narrowed); is {
			r.Needs[i].Selector = n.Selector
		}
	}
	return fleet.Describe(&r)
}

// inputsOf lists all that a clause reads of a device. It is nil if that is more than some attributes.
func inputsOf(c clause) (inputs []key) {
	uses := 0
	visit(c.Expr, func(e ast.Expr) {
		if _, rooted := pathOf(e, c.bindings); rooted && e.Kind() == ast.IdentKind {
			uses++
		}
	})
	for _, path := range c.paths() {
		if k, complete := keyAt(path); complete && k.table == attributes {
			inputs = append(inputs, k)
		}
	}
	if len(inputs) != uses || len(inputs) != len(c.paths()) {
		return nil
	}
	return inputs
}

// fingerprint is equal for devices whose inputs are, and empty if that cannot be told.
func (w *World) fingerprint(device *resourceapi.Device, inputs []key) string {
	var text strings.Builder
	for _, k := range inputs {
		value, t := readAttribute(device.Attributes[w.nameOf(k)])
		if value == "" {
			return ""
		}
		fmt.Fprintf(&text, "%s %q", t, value)
	}
	return text.String()
}
