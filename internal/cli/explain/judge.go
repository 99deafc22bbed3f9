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

// room is what is held, now or after some imagined change.
type room struct {
	allocated *structured.AllocatedState
	// nodes are in the order of the world's.
	nodes []*placement.Node
	// history is set where the choice of node matters, and not only that there is one.
	history *placement.History
	mix     *placement.Mix
}

func (w *World) now() *room {
	r := &room{allocated: w.Allocated, mix: new(placement.History).Mix()}
	for _, n := range w.nodes {
		r.nodes = append(r.nodes, n.machine.Node(placement.Resources{}, placement.Resources{}))
	}
	return r
}

// without returns a room that may be changed, in which some claims on a node have left.
func (w *World) without(n *node, leaving []*resourceapi.ResourceClaim) *room {
	r := w.now()
	r.allocated = fleet.NewAllocated()
	for _, c := range w.Claims {
		if slices.Contains(leaving, c) {
			r.nodes[n.index] = r.nodes[n.index].Without(&placement.Request{}, n.machine.Picks(fleet.Held(c)))
		} else {
			fleet.Allocate(r.allocated, fleet.Held(c)...)
		}
	}
	return r
}

func (r *room) on(nodes []*node) (list []*placement.Node) {
	for _, n := range nodes {
		list = append(list, r.nodes[n.index])
	}
	return list
}

func (r *room) fitsAny(nodes []*node, request *placement.Request) bool {
	return slices.ContainsFunc(r.on(nodes), func(n *placement.Node) bool { return placement.Fits(n, request, r.mix) })
}

// outcome is a verdict on one pod's claims.
type outcome struct {
	verdict Verdict
	reason  string
	node    *node
	// picks come from placement, if the room has a history, and results from upstream.
	picks   []placement.Pick
	results []resourceapi.DeviceRequestAllocationResult
}

// judge decides as kerf-scheduler does: by placement where that is exact, and
// otherwise by upstream's allocator. A refusal for want of room has no reason.
func (w *World) judge(ctx context.Context, cs claims, nodes []*node, r *room) outcome {
	if reason := w.unusable(cs); reason != "" {
		return outcome{verdict: DoesNotFit, reason: reason}
	}
	var regular, others, plugins []*node
	requests, unjudged := w.options(cs)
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
	mix := r.mix
	if r.history != nil && len(regular) > 0 {
		mix = r.history.Observe(requests[0], r.nodes)
	}
	for _, request := range requests {
		if r.history != nil && len(regular) > 0 {
			if placed, fits := placement.Place(r.on(regular), request, mix); fits {
				return outcome{verdict: Fits, node: regular[placed.Node], picks: placed.Picks}
			}
		} else if i := slices.IndexFunc(regular, func(n *node) bool { return placement.Fits(r.nodes[n.index], request, mix) }); i >= 0 {
			return outcome{verdict: Fits, node: regular[i]}
		}
	}
	o := outcome{verdict: DoesNotFit}
	if len(others) > 0 {
		o = w.askUpstream(ctx, cs, others, r)
	}
	if o.verdict == DoesNotFit && o.reason == "" && len(plugins) > 0 {
		return outcome{verdict: Unknown, reason: fmt.Sprintf("on %s a device plugin serves the resource, and no other has room", plural.Count(len(plugins), "node"))}
	}
	return o
}

// options are the requests that would serve some claims, the preferred one first.
// The world keeps no slices to steer upstream's allocator by, so it gets all that is provisional.
func (w *World) options(cs claims) ([]*placement.Request, error) {
	request, unjudged := w.request(cs.specs()...)
	if unjudged == nil {
		return []*placement.Request{request}, nil
	}
	for _, a := range cs.asks() {
		if w.tellsGPUsApart(a) {
			return nil, unjudged
		}
	}
	options, err := w.fleet.Options(cs.specs(), w.Classes)
	if err != nil || options.Provisional() {
		return nil, unjudged
	}
	return options.Requests, nil
}

func (n *node) hasPluginFor(c claim) bool {
	allocatable := n.Status.Allocatable[corev1.ResourceName(c.name)]
	return c.extended && !allocatable.IsZero()
}

// shortage says in the scheduler's words why there is no room.
func (w *World) shortage(cs claims, nodes []*node, r *room) string {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return len(n.machine.GPUs()) == 0 })
	word := func(request *placement.Request) string {
		return fmt.Sprintf("needs %s; %s", describeRequest(*request), placement.Explain(r.on(nodes), request))
	}
	unmatched := map[*resourceapi.DeviceRequest]int{}
	for s, a := range cs.asks() {
		f := w.sift(a, nodes)
		i, stuck := f.stuck()
		if !stuck || i == 0 || w.isForeign(a) {
			continue
		}
		request := &cs[s.claim].Requests[s.request]
		if unmatched[request]++; unmatched[request] == len(request.FirstAvailable) {
			return "no device matches any alternative of request " + request.Name
		} else if request.Exactly != nil {
			return map[StepKind]string{
				ClassStep:    "no GPU offers a device of class " + a.DeviceClassName,
				ClauseStep:   "no device matches its selector",
				ConfigStep:   "no device that matches can serve its config",
				TaintStep:    "every device that matches is tainted",
				CapacityStep: "no device that matches is large enough",
			}[f.stages[i].Kind]
		}
	}
	if request, err := w.request(cs.specs()...); err == nil {
		return word(request)
	}
	for s := range cs.asks() {
		var reasons []string
		alternatives := fleet.AlternativesOf(cs[s.claim].Requests[s.request])
		for _, a := range alternatives {
			request := w.alone(a)
			if request != nil && !r.fitsAny(nodes, request) {
				reasons = append(reasons, word(request))
			}
		}
		if len(reasons) == len(alternatives) {
			return strings.Join(reasons, ". Or it ")
		}
	}
	if len(w.apart(cs)) > 0 && !slices.ContainsFunc(nodes, w.relaxed(cs, r)) {
		return "no node has room for all of it on different GPUs"
	}
	var unconstrained []resourceapi.DeviceClaim
	for _, c := range cs {
		unconstrained = append(unconstrained, resourceapi.DeviceClaim{Requests: c.Requests})
	}
	if request, err := w.request(unconstrained...); err == nil && r.fitsAny(nodes, request) {
		return "there is room, but not on devices that meet its constraints"
	}
	return "Kubernetes' allocator finds no node that has all of it free"
}
