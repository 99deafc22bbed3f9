package fleet

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// maxOptions bounds the combinations of a pod's firstAvailable entries.
const maxOptions = 32

// Options are the ways to serve one pod's claims.
type Options struct {
	// Requests are for the fleet's devices, one for each combination of
	// firstAvailable entries, in the order in which the pod prefers them.
	Requests []*placement.Request
	// remainder is nil if the requests say all.
	remainder *remainder
}

// Only returns the options of a pod that has one.
func Only(r *placement.Request) *Options { return &Options{Requests: []*placement.Request{r}} }

// Options is Request for claims that may also have firstAvailable or any
// constraint, or ask for other drivers' devices beside the fleet's.
func (f *Fleet) Options(claims []resourceapi.DeviceClaim, classes structured.DeviceClassLister) (*Options, error) {
	own, rest := f.split(claims, classes)
	if len(rest.companions) > 0 && len(own) == 0 {
		return nil, OtherDriver
	}
	variants := [][]resourceapi.DeviceClaim{own}
	for c, claim := range own {
		for r, request := range claim.Requests {
			if len(variants)*len(request.FirstAvailable) > maxOptions {
				return nil, TooManyRequests
			}
			variants = expand(variants, c, r)
		}
	}
	options, heavy := &Options{}, false
	for _, variant := range variants {
		r, err := f.Request(variant, classes)
		if errors.Is(err, Constraint) {
			rest.constrained = true
			r, err = f.Request(unconstrained(variant), classes)
		}
		if err != nil {
			return nil, err
		}
		options.Requests = append(options.Requests, r)
		heavy = heavy || slices.ContainsFunc(r.Needs, func(n placement.Need) bool { return n.Selector.(*selector).Heavy() })
	}
	switch {
	case !rest.constrained && len(rest.companions) == 0:
	case !heavy:
		options.remainder = rest
	// Upstream would evaluate the selectors again on each device, and cannot be stopped between them.
	case rest.constrained:
		return nil, Constraint
	default:
		return nil, OtherDriver
	}
	return options, nil
}

// expand puts each entry of one request's firstAvailable in its place.
func expand(variants [][]resourceapi.DeviceClaim, claim, request int) (expanded [][]resourceapi.DeviceClaim) {
	if len(variants[0][claim].Requests[request].FirstAvailable) == 0 {
		return variants
	}
	for _, variant := range variants {
		for entry := range variant[claim].Requests[request].FirstAvailable {
			chosen := slices.Clone(variant)
			chosen[claim] = choose(variant[claim], request, entry)
			expanded = append(expanded, chosen)
		}
	}
	return expanded
}

func choose(claim resourceapi.DeviceClaim, request, entry int) resourceapi.DeviceClaim {
	open := claim.Requests[request]
	chosen := resourceapi.DeviceClaim{Requests: slices.Clone(claim.Requests), Constraints: slices.Clone(claim.Constraints)}
	chosen.Requests[request] = resourceapi.DeviceRequest{Name: open.Name, Exactly: &AlternativesOf(open)[entry]}
	for i, constraint := range chosen.Constraints {
		if slices.Contains(constraint.Requests, open.Name+"/"+open.FirstAvailable[entry].Name) {
			chosen.Constraints[i].Requests = append(slices.Clip(constraint.Requests), open.Name)
		}
	}
	return chosen
}

// GiveUpWhen sets GiveUp on each request.
func (o *Options) GiveUpWhen(asked func() bool) {
	for _, r := range o.Requests {
		r.GiveUp = asked
	}
}

// Provisional says that a node with room for a request may still fail a
// constraint or lack another driver's devices, which only Place tells.
func (o *Options) Provisional() bool { return o.remainder != nil }

// Accompanied says that the pod needs another driver's devices too.
func (o *Options) Accompanied() bool { return o.Provisional() && len(o.remainder.companions) > 0 }

// Site is a node as it is, or as it would be once some claims had been freed.
type Site struct {
	Node    *corev1.Node
	Machine *Machine
	// Room has the freed GPUs taken out already.
	Room  *placement.Node
	Freed []resourceapi.DeviceRequestAllocationResult
	// taken are other drivers' devices that Options.Room has given out.
	taken []resourceapi.DeviceRequestAllocationResult
}

// Placed is how a site serves a pod.
type Placed struct {
	// Option is an index of Requests.
	Option int
	Picks  []placement.Pick
}

// Place serves the first option that the site can. Whether its CPU and memory
// suffice is not asked, as preemption may free some.
func (o *Options) Place(ctx context.Context, site Site, mix *placement.Mix) (Placed, bool) {
	for i, option := range o.Requests {
		r := *option
		if !site.Room.Free.Covers(r.Resources) {
			r.Resources = placement.Resources{}
		}
		picks, fits := placement.PlaceOn(site.Room, &r, mix)
		if fits && o.Provisional() {
			picks, fits = o.remainder.settle(ctx, site, &r, picks)
		}
		if fits {
			return Placed{Option: i, Picks: picks}, true
		}
	}
	return Placed{}, false
}

// Room counts how many such pods a site can serve together, up to most.
func (o *Options) Room(ctx context.Context, site Site, mix *placement.Mix, most int) int {
	for count := range most {
		placed, fits := o.Place(ctx, site, mix)
		if !fits {
			return count
		}
		if o.Accompanied() && count+1 < most {
			for _, result := range o.remainder.allocate(ctx, site, o.remainder.claims, placed.Picks) {
				if result.Driver != o.remainder.fleet.driver {
					site.taken = append(site.taken, result)
				}
			}
		}
		site.Room = site.Room.With(&placement.Request{}, placed.Picks)
	}
	return most
}

// Steer is Machine.Steer, with the other drivers' devices that the pod may need.
func (o *Options) Steer(site Site, picks []placement.Pick) ([]*resourceapi.ResourceSlice, *structured.AllocatedState) {
	offered, held := site.Machine.Steer(site.Room, picks)
	if o.Accompanied() {
		offered = append(offered, o.remainder.fleet.foreign.show(site, o.remainder.fleet.allocated, held)...)
	}
	return offered, held
}
