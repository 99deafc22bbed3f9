package explain

import (
	"context"
	"maps"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// gangTrial puts a gang to package gang, on the cluster as it is or as it might be.
type gangTrial struct {
	cl    *Cluster
	gc    *gangCase
	usage *Usage
	// used is what pods take of a node's CPU, memory and other resources.
	used  func(*Node) corev1.ResourceList
	needs map[*memberShape]*memberNeeds
	// undecided says that some node could not be judged, and counted as full.
	undecided bool
}

// memberNeeds is what each member of a shape needs of a node.
type memberNeeds struct {
	claims Claims
	// requests have no devices if only Kubernetes' allocator can judge the claims.
	requests  []*placement.Request
	unjudged  bool
	resources corev1.ResourceList
	rules     []NodeRule
}

// seating is the outcome of a trial.
type seating struct {
	// nodes has one for each of the first members. It is empty if the gang does not fit.
	nodes  []*Node
	domain *gang.Domain
	after  *Usage
	// reason says why not all members have a node. If it is want of room, short is set, and lacking is its shape.
	reason  string
	short   *gang.Shortfall
	lacking []member
}

// newGangTrial lets the members tolerate the device taints with the keys in lifted.
func (cl *Cluster) newGangTrial(gc *gangCase, usage *Usage, used func(*Node) corev1.ResourceList, lifted ...string) *gangTrial {
	t := &gangTrial{cl: cl, gc: gc, usage: usage, used: used, needs: map[*memberShape]*memberNeeds{}}
	for _, s := range gc.shapes {
		needs := &memberNeeds{
			claims: s.ownClaims().tolerating(lifted), requests: []*placement.Request{{}}, resources: cl.resourcesOf(s.Pod),
			rules: slices.DeleteFunc(slices.Clone(s.NodeRules), func(r NodeRule) bool { return r.resource != "" }),
		}
		if len(needs.claims) > 0 {
			requests, err := cl.placementOptions(needs.claims)
			if needs.unjudged = err != nil; err == nil {
				needs.requests = requests
			}
		}
		t.needs[s] = needs
	}
	return t
}

// bar returns the first rule that keeps the members off a node, or nil.
func (needs *memberNeeds) bar(n *Node) *NodeRule {
	if i := slices.IndexFunc(needs.rules, func(r NodeRule) bool { return !r.admits(n) }); i >= 0 {
		return &needs.rules[i]
	}
	return nil
}

// opaqueOn says that package placement cannot judge the members' devices on a node.
func (needs *memberNeeds) opaqueOn(n *Node) bool {
	return len(needs.claims) > 0 && (needs.unjudged || n.irregular || slices.ContainsFunc(needs.claims, n.hasPluginFor))
}

// least is how many members must have room for any to start.
func (gc *gangCase) least() int { return min(len(gc.members), max(1, gc.Needed())) }

// seatMost seats all members, or else as many of the first as it can, if those are enough to start.
func (t *gangTrial) seatMost(ctx context.Context) seating {
	count, least := len(t.gc.members), t.gc.least()
	all := t.seatWithinQuotas(ctx, count)
	if all.reason == "" || least == count {
		return all
	}
	best := t.seatWithinQuotas(ctx, least)
	if best.reason != "" {
		return best
	}
	sort.Search(count-least-1, func(more int) bool {
		s := t.seatWithinQuotas(ctx, least+1+more)
		if s.reason == "" {
			best = s
		}
		return s.reason != ""
	})
	best.reason = all.reason
	return best
}

// seatWithinQuotas charges the first members to their namespace's GPUQuotas at once.
func (t *gangTrial) seatWithinQuotas(ctx context.Context, count int) seating {
	var claims Claims
	charged := 0
	for _, m := range t.gc.members[:count] {
		if claims = append(claims, m.demand.Pending...); len(m.demand.Pending) > 0 {
			charged++
		}
	}
	quotas := t.cl.gpuQuotasIn(t.gc.Namespace)
	check := t.usage.quotaCheck(quotas, claims)
	s, charges := t.seat(ctx, count, t.gc.Required, nil)
	if refusal := check(charges...); refusal != nil {
		// Look for a smaller piece or another model, that the quotas allow to every member.
		s, charges = t.seat(ctx, count, t.gc.Required, func(charge fleet.Charge) bool { return check(slices.Repeat([]fleet.Charge{charge}, charged)...) == nil })
		if s.reason != "" || check(charges...) != nil {
			return seating{reason: refusal.Error()}
		}
	}
	if s.reason == "" {
		for _, q := range quotas {
			s.after.charged[q.Name] = slices.Concat(s.after.charged[q.Name], charges)
		}
	}
	return s
}

// seat places the first members in one domain of a level, on the devices that allows lets them have. Both may be empty.
func (t *gangTrial) seat(ctx context.Context, count int, level string, allows func(fleet.Charge) bool) (seating, []fleet.Charge) {
	var shapes []*memberShape
	alike := map[*memberShape][]member{}
	for _, m := range t.gc.members[:count] {
		if alike[m.shape] = append(alike[m.shape], m); len(alike[m.shape]) == 1 {
			shapes = append(shapes, m.shape)
		}
	}
	problem := gang.Problem{
		Topology: t.gc.topology, Nodes: t.usage.nodes, Required: level, Near: t.gc.near, Mix: t.usage.mix,
		GiveUp: func() bool { return ctx.Err() != nil },
		Limit: func(q gang.Question) int {
			beside := make([]*memberShape, len(q.Beside))
			for i, shape := range q.Beside {
				beside[i] = shapes[shape]
			}
			return t.limit(ctx, shapes[q.Shape], t.cl.AllNodes[q.Node], beside, q.Most)
		},
	}
	for _, s := range shapes {
		needs := t.needs[s]
		shape := gang.Shape{
			Count: len(alike[s]), Requests: slices.Clone(needs.requests), Loose: s.loose,
			Allows: func(node int) bool { return needs.bar(t.cl.AllNodes[node]) == nil },
			Opaque: func(node int) bool { return needs.opaqueOn(t.cl.AllNodes[node]) },
		}
		for i := 0; allows != nil && i < len(shape.Requests); i++ {
			shape.Requests[i] = t.cl.fleet.Affordable(shape.Requests[i], allows)
		}
		problem.Shapes = append(problem.Shapes, shape)
	}
	plan, short := gang.Place(problem)
	if short != nil {
		return t.shortOfRoom(short, alike[shapes[short.Shape]]), nil
	}
	s := seating{domain: plan.Domain, after: t.usage.clone()}
	var charges []fleet.Charge
	for _, m := range t.gc.members[:count] {
		seats := &plan.Seats[slices.Index(shapes, m.shape)]
		fit := Fit{Verdict: Fits, Node: t.cl.AllNodes[(*seats)[0].Node], picks: (*seats)[0].Picks}
		if *seats = (*seats)[1:]; t.isOpaque(fit.Node, shapes...) {
			fit = t.fitOn(ctx, m.shape, fit.Node, s.after)
		}
		if fit.Verdict != Fits {
			t.undecided = true
			return seating{reason: "Kubernetes' allocator does not confirm its plan"}, nil
		}
		s.after.hold(fit)
		s.nodes, charges = append(s.nodes, fit.Node), append(charges, fit.charges()...)
	}
	return s, charges
}

func (t *gangTrial) shortOfRoom(short *gang.Shortfall, lacking []member) seating {
	pods, each := make([]*corev1.Pod, len(lacking)), ""
	for i, m := range lacking {
		pods[i] = m.pod
	}
	if claims := t.needs[lacking[0].shape].claims; len(claims) > 0 {
		if request, err := t.cl.placementRequest(claims.specs()...); err == nil {
			each = describeRequest(*request)
		}
	}
	return seating{reason: t.gc.Explain(short, pods, each), short: short, lacking: lacking}
}

func (t *gangTrial) isOpaque(n *Node, shapes ...*memberShape) bool {
	return slices.ContainsFunc(shapes, func(s *memberShape) bool { return t.needs[s].opaqueOn(n) })
}

// limit counts the members that a node takes by all that package gang does not know.
func (t *gangTrial) limit(ctx context.Context, s *memberShape, n *Node, beside []*memberShape, most int) int {
	most, _ = t.limitOfResources(s, n, beside, most)
	if most > 0 && (t.isOpaque(n, s) || t.isOpaque(n, beside...)) {
		return t.limitOfDevices(ctx, s, n, beside, most)
	}
	return most
}

// hostPorts stands among a node's resources for the ports that members of one shape cannot share.
const hostPorts corev1.ResourceName = "host ports"

// limitOfResources also names the resource that runs out, if one does.
func (t *gangTrial) limitOfResources(s *memberShape, n *Node, beside []*memberShape, most int) (int, corev1.ResourceName) {
	used, ports := t.used(n), podstate.HasHostPort(s.Pod)
	for _, other := range beside {
		used = plus(used, t.needs[other].resources)
	}
	for count := range most {
		if ports && (count > 0 || slices.Contains(beside, s)) {
			return count, hostPorts
		}
		if name := shortIn(n.Status.Allocatable, used, t.needs[s].resources); name != "" {
			return count, name
		}
		used = plus(used, t.needs[s].resources)
	}
	return most, ""
}

// limitOfDevices allocates for one member after another.
func (t *gangTrial) limitOfDevices(ctx context.Context, s *memberShape, n *Node, beside []*memberShape, most int) int {
	usage := t.usage
	for i, next := range slices.Concat(beside, slices.Repeat([]*memberShape{s}, most)) {
		fit := t.fitOn(ctx, next, n, usage)
		if fit.Verdict != Fits {
			return max(0, i-len(beside))
		}
		if i == 0 {
			usage = usage.clone()
		}
		usage.hold(fit)
	}
	return most
}

// fitOn chooses one member's devices on a node.
func (t *gangTrial) fitOn(ctx context.Context, s *memberShape, n *Node, usage *Usage) Fit {
	needs := t.needs[s]
	if !needs.opaqueOn(n) {
		if request, picks := placement.FirstOn(usage.nodes[n.index], needs.requests, usage.mix); request != nil {
			return Fit{Verdict: Fits, Node: n, picks: picks}
		}
		return Fit{Verdict: DoesNotFit}
	}
	fit := t.cl.checkRoom(ctx, needs.claims, []*Node{n}, usage)
	t.undecided = t.undecided || fit.Verdict == Unknown
	return fit
}

// verdictOn is for a seating that leaves members out.
func (t *gangTrial) verdictOn(ctx context.Context, s seating) (Verdict, string) {
	switch {
	case ctx.Err() != nil:
		return Unknown, "time ran out"
	case t.undecided:
		return Unknown, s.reason + "; but some nodes could not be judged"
	}
	return DoesNotFit, s.reason
}

func (usage *Usage) clone() *Usage {
	own := *usage
	own.nodes, own.charged = slices.Clone(usage.nodes), maps.Clone(usage.charged)
	own.allocated = &structured.AllocatedState{
		AllocatedDevices:         usage.allocated.AllocatedDevices.Clone(),
		AllocatedSharedDeviceIDs: usage.allocated.AllocatedSharedDeviceIDs.Clone(),
		AggregatedCapacity:       usage.allocated.AggregatedCapacity.Clone(),
	}
	return &own
}
