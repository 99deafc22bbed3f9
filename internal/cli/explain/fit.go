package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// Usage is what is allocated on each node, now or after some imagined change.
type Usage struct {
	allocated *structured.AllocatedState
	// nodes are in the order of the cluster's.
	nodes []*placement.Node
	// history is set where the choice of node matters, and not only that there is one.
	history *placement.History
	mix     *placement.Mix
	// charged is what the imagined change adds to each GPUQuota.
	charged map[string][]fleet.Charge
	// allows, if it is set, says which devices placement may choose.
	allows func(fleet.Charge) bool
}

// CurrentUsage returns what is allocated now.
func (cl *Cluster) CurrentUsage() *Usage {
	usage := &Usage{allocated: cl.Allocated, mix: new(placement.History).Mix(), charged: map[string][]fleet.Charge{}}
	for _, n := range cl.AllNodes {
		usage.nodes = append(usage.nodes, n.machine.Node(placement.Resources{}, placement.Resources{}))
	}
	return usage
}

// usageWithout returns the usage after some claims have left a node. The caller may change it.
func (cl *Cluster) usageWithout(n *Node, leaving []*resourceapi.ResourceClaim) *Usage {
	usage := cl.CurrentUsage()
	usage.allocated = fleet.NewAllocated()
	for _, c := range cl.Claims {
		if slices.Contains(leaving, c) {
			usage.nodes[n.index] = usage.nodes[n.index].Without(&placement.Request{}, n.machine.Picks(fleet.Held(c)))
		} else {
			fleet.Allocate(usage.allocated, fleet.Held(c)...)
		}
	}
	return usage
}

func (usage *Usage) on(nodes []*Node) (list []*placement.Node) {
	for _, n := range nodes {
		list = append(list, usage.nodes[n.index])
	}
	return list
}

func (usage *Usage) fitsAny(nodes []*Node, request *placement.Request) bool {
	return slices.ContainsFunc(usage.on(nodes), func(n *placement.Node) bool { return placement.Fits(n, request, usage.mix) })
}

// Fit says whether one pod's claims fit, and on which node.
type Fit struct {
	Verdict Verdict
	reason  string
	Node    *Node
	// picks come from placement, if the usage has a history, and results from Kubernetes' allocator.
	picks   []placement.Pick
	results []resourceapi.DeviceRequestAllocationResult
}

// checkRoom is CheckFit without the quotas. Like kerf-scheduler, it uses package
// placement where that is exact, and otherwise Kubernetes' allocator.
func (cl *Cluster) checkRoom(ctx context.Context, cs Claims, nodes []*Node, usage *Usage) Fit {
	if reason := cl.whyUnallocatable(cs); reason != "" {
		return Fit{Verdict: DoesNotFit, reason: reason}
	}
	var regular, others, plugins []*Node
	requests, unjudged := cl.placementOptions(cs)
	for _, n := range nodes {
		switch {
		case slices.ContainsFunc(cs, n.hasPluginFor):
			plugins = append(plugins, n)
		case unjudged != nil || n.irregular:
			others = append(others, n)
		default:
			regular = append(regular, n)
		}
	}
	mix := usage.mix
	if usage.history != nil && len(regular) > 0 {
		mix = usage.history.Observe(requests[0], usage.nodes)
	}
	for _, request := range requests {
		if usage.allows != nil {
			request = cl.fleet.Affordable(request, usage.allows)
		}
		if usage.history != nil && len(regular) > 0 {
			if placed, fits := placement.Place(usage.on(regular), request, mix); fits {
				return Fit{Verdict: Fits, Node: regular[placed.Node], picks: placed.Picks}
			}
		} else if i := slices.IndexFunc(regular, func(n *Node) bool { return placement.Fits(usage.nodes[n.index], request, mix) }); i >= 0 {
			return Fit{Verdict: Fits, Node: regular[i]}
		}
	}
	fit := Fit{Verdict: DoesNotFit}
	if len(others) > 0 {
		fit = cl.checkWithAllocator(ctx, cs, others, usage)
	}
	if fit.Verdict == DoesNotFit && fit.reason == "" && len(plugins) > 0 {
		return Fit{Verdict: Unknown, reason: fmt.Sprintf("on %s a device plugin serves the resource, and no other has room", plural.Count(len(plugins), "node"))}
	}
	return fit
}

// placementOptions returns the placement requests that would serve some claims, the preferred one first. It
// returns an error if only Kubernetes' allocator can decide, which includes the options that fleet calls
// provisional.
func (cl *Cluster) placementOptions(cs Claims) ([]*placement.Request, error) {
	request, unjudged := cl.placementRequest(cs.specs()...)
	if unjudged == nil {
		return []*placement.Request{request}, nil
	}
	for _, req := range cs.All() {
		if cl.hasPerGPUSelector(req) {
			return nil, unjudged
		}
	}
	options, err := cl.fleet.Options(cs.specs(), cl.Classes)
	if err != nil || options.Provisional() {
		return nil, unjudged
	}
	return options.Requests, nil
}

func (n *Node) hasPluginFor(c Claim) bool {
	allocatable := n.Status.Allocatable[corev1.ResourceName(c.Name)]
	return c.Extended && !allocatable.IsZero()
}

// whyNoRoom says in the scheduler's words why there is no room.
func (cl *Cluster) whyNoRoom(cs Claims, nodes []*Node, usage *Usage) string {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return len(n.machine.GPUs()) == 0 })
	word := func(request *placement.Request) string {
		return fmt.Sprintf("needs %s; %s", describeRequest(*request), placement.Explain(usage.on(nodes), request))
	}
	unmatched := map[*resourceapi.DeviceRequest]int{}
	for at, req := range cs.All() {
		failure, _ := cl.Trace(req, nodes).FirstFailure()
		if failure == nil || failure.Kind == AllStep || cl.IsForOtherDriver(req) {
			continue
		}
		request := &cs[at.Claim].Requests[at.Request]
		if unmatched[request]++; unmatched[request] == len(request.FirstAvailable) {
			return "no device matches any alternative of request " + request.Name
		} else if request.Exactly != nil {
			return map[StepKind]string{
				ClassStep:    "no GPU offers a device of class " + req.DeviceClassName,
				ClauseStep:   "no device matches its selector",
				ConfigStep:   "no device that matches can serve its config",
				TaintStep:    "every device that matches is tainted",
				CapacityStep: "no device that matches is large enough",
			}[failure.Kind]
		}
	}
	if request, err := cl.placementRequest(cs.specs()...); err == nil {
		return word(request)
	}
	for at := range cs.All() {
		var reasons []string
		alternatives := fleet.AlternativesOf(cs[at.Claim].Requests[at.Request])
		for _, a := range alternatives {
			request := cl.singleRequest(a)
			if request != nil && !usage.fitsAny(nodes, request) {
				reasons = append(reasons, word(request))
			}
		}
		if len(reasons) == len(alternatives) {
			return strings.Join(reasons, ". Or it ")
		}
	}
	if len(cl.distinctGPURequests(cs)) > 0 && !slices.ContainsFunc(nodes, cl.quickCheck(cs, usage)) {
		return "no node has room for all of it on different GPUs"
	}
	var unconstrained []resourceapi.DeviceClaim
	for _, c := range cs {
		unconstrained = append(unconstrained, resourceapi.DeviceClaim{Requests: c.Requests})
	}
	if request, err := cl.placementRequest(unconstrained...); err == nil && usage.fitsAny(nodes, request) {
		return "there is room, but not on devices that meet its constraints"
	}
	return "Kubernetes' allocator finds no node that has all of it free"
}
