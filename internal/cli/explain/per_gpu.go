package explain

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/cli/explain/celexpr"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// Package fleet evaluates most selectors once for each model of GPU. One that tells GPUs apart, as by index or
// UUID, it evaluates on every device, which is too slow for the many variations that the search for a fix tries.
// So fleet gets only the other clauses of such a selector, and its answer is cut down with the cached results here.

// perGPUSelector is fleet's selector for the clauses that hold for a whole model of GPU, cut down on each GPU
// to the devices that pass all clauses.
type perGPUSelector struct {
	placement.Selector
	selected map[*placement.Hardware]placement.DeviceSet
}

func (selector *perGPUSelector) Offer(c *placement.Hardware) placement.Offer {
	offer := selector.Selector.Offer(c)
	offer.Devices &= selector.selected[c]
	return offer
}

// placementRequest is fleet's Request, but quick for selectors that tell GPUs apart.
func (cl *Cluster) placementRequest(specs ...resourceapi.DeviceClaim) (*placement.Request, error) {
	var cs Claims
	for _, spec := range specs {
		cs = append(cs, Claim{DeviceClaim: spec})
	}
	wide := cs
	for at, req := range cs.All() {
		if cl.hasPerGPUSelector(req) {
			wide = wide.With(at, cl.withoutPerGPUClauses(req))
		}
	}
	r, err := cl.fleet.Request(wide.specs(), cl.Classes)
	if errors.Is(err, fleet.BadSelector) {
		return cl.fleet.Request(specs, cl.Classes)
	} else if err != nil {
		return nil, err
	}
	need := 0
	for _, req := range cs.All() {
		if cl.hasPerGPUSelector(req) {
			selector := cl.perGPUSelectorFor(req, r.Needs[need].Selector)
			if selector == nil {
				return nil, fleet.BadSelector
			}
			r.Needs[need].Selector = selector
		}
		need++
	}
	return r, nil
}

func (cl *Cluster) hasPerGPUSelector(req ExactRequest) bool {
	return slices.ContainsFunc(ExpressionsOf(req.Selectors), func(expression string) bool {
		return !sharing.Added(cl.Driver, expression) && cl.compile(expression).perGPU
	})
}

// withoutPerGPUClauses leaves out the clauses that tell GPUs apart.
func (cl *Cluster) withoutPerGPUClauses(req ExactRequest) ExactRequest {
	var kept []string
	for _, expression := range ExpressionsOf(req.Selectors) {
		if p := cl.compile(expression); p.perGPU && !sharing.Added(cl.Driver, expression) {
			kept = append(kept, slices.DeleteFunc(slices.Clone(p.clauses), func(clause string) bool { return cl.compile(clause).perGPU })...)
		} else {
			kept = append(kept, expression)
		}
	}
	req.Selectors = fleet.Selectors(kept...)
	return req
}

// perGPUSelectorFor returns nil if a selector fails on some device. Requests that differ only in their count
// get the same pointer.
func (cl *Cluster) perGPUSelectorFor(req ExactRequest, wide placement.Selector) *perGPUSelector {
	req.Count = 1
	selector, known := cl.perGPUSelectors[req.String()]
	if known {
		return selector
	}
	if trace := cl.Trace(req, cl.AllNodes); trace.Failed.Count() == 0 {
		selector = &perGPUSelector{wide, map[*placement.Hardware]placement.DeviceSet{}}
		for i, g := range cl.gpus {
			selector.selected[g.Hardware] = trace.Selected[i]
		}
	}
	cl.perGPUSelectors[req.String()] = selector
	return selector
}

// describeRequest is fleet's Describe, for the result of placementRequest.
func describeRequest(r placement.Request) string {
	r.Needs = slices.Clone(r.Needs)
	for i, need := range r.Needs {
		if selector, is := need.Selector.(*perGPUSelector); is {
			r.Needs[i].Selector = selector.Selector
		}
	}
	return fleet.Describe(&r)
}

// fingerprint is equal for devices whose inputs are, and empty if that cannot be told.
func (cl *Cluster) fingerprint(device *resourceapi.Device, inputs []celexpr.Key) string {
	var text strings.Builder
	for _, k := range inputs {
		value, t := readAttribute(device.Attributes[cl.nameOf(k)])
		if value == "" {
			return ""
		}
		fmt.Fprintf(&text, "%s %q", t, value)
	}
	return text.String()
}
