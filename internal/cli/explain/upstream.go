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

// nodeTimeout bounds Kubernetes' allocator, which can take exponential time to refuse.
const nodeTimeout = 2 * time.Second

// checkWithAllocator is CheckFit by Kubernetes' allocator, which it runs on one node after another.
func (cl *Cluster) checkWithAllocator(ctx context.Context, cs Claims, nodes []*Node, usage *Usage) Fit {
	// A selector's error on any node aborts the pod's scheduling. So the nodes where one may come up
	// are all tried first, even after one of them fits.
	failed := make(Selection, len(cl.gpus))
	for _, req := range cs.All() {
		failed = failed.or(cl.Trace(req, nodes).Failed)
	}
	risky, mayFit := cl.nodesOf(failed), cl.quickCheck(cs, usage)
	fit, undecided := Fit{Verdict: DoesNotFit}, 0
	for i, n := range slices.Concat(risky, nodes) {
		if i >= len(risky) && (fit.Verdict == Fits || slices.Contains(risky, n) || !mayFit(n)) {
			continue
		}
		switch allocations, err := cl.allocate(ctx, cs, n, usage); {
		case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
			undecided++
		case errors.Is(err, structured.ErrFailedAllocationOnNode):
		case err != nil && i < len(risky):
			return Fit{Verdict: DoesNotFit, reason: "a selector fails on some devices, which aborts the allocation"}
		case err != nil:
			return Fit{Verdict: DoesNotFit, reason: "the allocation is aborted: " + err.Error()}
		case allocations != nil && fit.Verdict != Fits:
			fit = Fit{Verdict: Fits, Node: n}
			for j, allocation := range allocations {
				allocated := &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: cs[j].DeviceClaim}}
				allocated.Namespace, allocated.Status.Allocation = cs[j].namespace, &allocation
				fit.results = append(fit.results, fleet.Held(allocated)...)
			}
		}
		if i < len(risky) && undecided > 0 {
			return Fit{Verdict: Unknown, reason: "a selector fails on some devices, and time ran out to see whether the allocator reaches one"}
		}
	}
	if fit.Verdict != Fits && undecided > 0 {
		return Fit{Verdict: Unknown, reason: "Kubernetes' allocator ran out of time on " + plural.Count(undecided, "node")}
	}
	return fit
}

func (cl *Cluster) allocate(ctx context.Context, cs Claims, n *Node, usage *Usage) ([]resourceapi.AllocationResult, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	onNode, err := cl.Slices(n.Name)
	if err != nil {
		return nil, err
	}
	allocator, err := structured.NewAllocator(ctx, fleet.StoredFeatures, usage.allocatedFor(cs, n), cl.Classes, append(onNode, cl.nodelessSlices...), cl.celCache)
	if err != nil {
		return nil, err
	}
	objects := make([]*resourceapi.ResourceClaim, len(cs))
	for i, c := range cs {
		objects[i] = &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: c.DeviceClaim}}
		objects[i].Name = c.Name
	}
	allocations, err := allocator.Allocate(ctx, n.Node, objects)
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return allocations, err
}

// quickCheck returns a test that is false only for nodes on which the claims cannot fit. It spares Kubernetes'
// allocator most of the nodes that it would be slow to refuse.
func (cl *Cluster) quickCheck(cs Claims, usage *Usage) func(*Node) bool {
	var (
		// Each list has the alternatives of one request, of which one must fit.
		lists [][]*placement.Request
		exact []resourceapi.DeviceClaim
	)
	for _, c := range cs {
		for _, request := range c.Requests {
			var list []*placement.Request
			for _, a := range fleet.AlternativesOf(request) {
				list = append(list, cl.singleRequest(a))
			}
			if slices.Contains(list, nil) {
				continue
			}
			if lists = append(lists, list); request.Exactly != nil {
				exact = append(exact, fleet.ClaimFor(*request.Exactly))
			}
		}
	}
	if all, err := cl.placementRequest(exact...); err == nil && len(exact) > 1 {
		lists = append(lists, []*placement.Request{all})
	}
	apart := cl.distinctGPURequests(cs)
	return func(n *Node) bool {
		for _, request := range apart {
			if !n.irregular && !hasGPUForEach(usage.nodes[n.index], request) {
				return false
			}
		}
		fits := func(request *placement.Request) bool { return placement.Fits(usage.nodes[n.index], request, usage.mix) }
		return n.irregular || !slices.ContainsFunc(lists, func(list []*placement.Request) bool { return !slices.ContainsFunc(list, fits) })
	}
}

// distinctGPURequests returns the requests of each claim that wants all its devices on different GPUs.
func (cl *Cluster) distinctGPURequests(cs Claims) (requests []*placement.Request) {
	byGPU := func(c resourceapi.DeviceConstraint) bool {
		return len(c.Requests) == 0 && string(ptr.Deref(c.DistinctAttribute, "")) == cl.Driver+"/parentUUID"
	}
	for _, c := range cs {
		if slices.ContainsFunc(c.Constraints, byGPU) {
			if request, err := cl.placementRequest(resourceapi.DeviceClaim{Requests: c.Requests}); err == nil {
				requests = append(requests, request)
			}
		}
	}
	return requests
}

// hasGPUForEach says whether a node has as many GPUs with a usable device as a request wants devices.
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

// singleRequest returns the placement request for one request taken alone, or nil if placement cannot decide
// it.
func (cl *Cluster) singleRequest(req ExactRequest) *placement.Request {
	request, _ := cl.placementRequest(fleet.ClaimFor(req)) // Callers need to know only that it cannot.
	return request
}
