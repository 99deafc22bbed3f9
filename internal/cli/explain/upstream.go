package explain

import (
	"context"
	"errors"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// nodeTimeout bounds upstream's allocator, which can take exponential time to refuse.
const nodeTimeout = 2 * time.Second

func (w *World) askUpstream(ctx context.Context, cs claims, nodes []*node, r *room) outcome {
	// An error on any node ends the pod's scheduling, so nodes where one may come up all get a turn.
	failed := make(selection, len(w.cards))
	for _, a := range cs.asks() {
		failed = failed.or(w.sift(a, nodes).failed)
	}
	risky, mayFit := w.nodesOf(failed), w.relaxed(cs, r)
	o, undecided := outcome{verdict: DoesNotFit}, 0
	for i, n := range slices.Concat(risky, nodes) {
		if i >= len(risky) && (o.verdict == Fits || slices.Contains(risky, n) || !mayFit(n)) {
			continue
		}
		switch allocations, err := w.allocate(ctx, cs, n, r); {
		case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
			undecided++
		case errors.Is(err, structured.ErrFailedAllocationOnNode):
		case err != nil && i < len(risky):
			return outcome{verdict: DoesNotFit, reason: "a selector fails on some devices, which aborts the allocation"}
		case err != nil:
			return outcome{verdict: DoesNotFit, reason: "the allocation is aborted: " + err.Error()}
		case allocations != nil && o.verdict != Fits:
			o = outcome{verdict: Fits, node: n}
			for j, allocation := range allocations {
				allocated := &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: cs[j].DeviceClaim}}
				allocated.Namespace, allocated.Status.Allocation = cs[j].namespace, &allocation
				o.results = append(o.results, fleet.Held(allocated)...)
			}
		}
		if i < len(risky) && undecided > 0 {
			return outcome{verdict: Unknown, reason: "a selector fails on some devices, and time ran out to see whether the allocator reaches one"}
		}
	}
	if o.verdict != Fits && undecided > 0 {
		return outcome{verdict: Unknown, reason: "Kubernetes' allocator ran out of time on " + plural.Count(undecided, "node")}
	}
	return o
}

func (w *World) allocate(ctx context.Context, cs claims, n *node, r *room) ([]resourceapi.AllocationResult, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	onNode, err := w.Slices(n.Name)
	if err != nil {
		return nil, err
	}
	allocator, err := structured.NewAllocator(ctx, fleet.StoredFeatures, r.shownTo(cs, n), w.Classes, append(onNode, w.unbound...), w.celCache)
	if err != nil {
		return nil, err
	}
	objects := make([]*resourceapi.ResourceClaim, len(cs))
	for i, c := range cs {
		objects[i] = &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: c.DeviceClaim}}
		objects[i].Name = c.name
	}
	allocations, err := allocator.Allocate(ctx, n.Node, objects)
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return allocations, err
}

// relaxed returns a quick test that every node passes on which the claims fit.
// It spares upstream's allocator most of the nodes that it would be slow to refuse.
func (w *World) relaxed(cs claims, r *room) func(*node) bool {
	var (
		// One of each list must fit.
		lists [][]*placement.Request
		exact []resourceapi.DeviceClaim
	)
	for _, c := range cs {
		for _, request := range c.Requests {
			var list []*placement.Request
			for _, a := range fleet.AlternativesOf(request) {
				list = append(list, w.alone(a))
			}
			if slices.Contains(list, nil) {
				continue
			}
			if lists = append(lists, list); request.Exactly != nil {
				exact = append(exact, fleet.ClaimFor(*request.Exactly))
			}
		}
	}
	if all, err := w.request(exact...); err == nil && len(exact) > 1 {
		lists = append(lists, []*placement.Request{all})
	}
	apart := w.apart(cs)
	return func(n *node) bool {
		for _, request := range apart {
			if !n.irregular && !hasGPUForEach(r.nodes[n.index], request) {
				return false
			}
		}
		fits := func(request *placement.Request) bool { return placement.Fits(r.nodes[n.index], request, r.mix) }
		return n.irregular || !slices.ContainsFunc(lists, func(list []*placement.Request) bool { return !slices.ContainsFunc(list, fits) })
	}
}

// apart returns the requests of each claim that wants all its devices on different GPUs.
func (w *World) apart(cs claims) (requests []*placement.Request) {
	byGPU := func(c resourceapi.DeviceConstraint) bool {
		return len(c.Requests) == 0 && string(ptr.Deref(c.DistinctAttribute, "")) == w.Driver+"/parentUUID"
	}
	for _, c := range cs {
		if slices.ContainsFunc(c.Constraints, byGPU) {
			if request, err := w.request(resourceapi.DeviceClaim{Requests: c.Requests}); err == nil {
				requests = append(requests, request)
			}
		}
	}
	return requests
}

func hasGPUForEach(n *placement.Node, r *placement.Request) bool {
	short := 0
	for _, need := range r.Needs {
		short += need.Count
	}
	for _, g := range n.GPUs {
		if slices.ContainsFunc(r.Needs, func(need placement.Need) bool { return g.Usable(need.Selector.Offer(g.Hardware)) != 0 }) {
			short--
		}
	}
	return short <= 0
}

// alone is nil for an ask that placement cannot judge.
func (w *World) alone(a ask) *placement.Request {
	request, _ := w.request(fleet.ClaimFor(a)) // The reason makes no difference.
	return request
}
