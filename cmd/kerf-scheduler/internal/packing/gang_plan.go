package packing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

const (
	releasingLeftovers = "its members' claims are being freed of devices from an earlier start"
	costlyGang         = fleet.CostlyVerdict + ": the search for its nodes ran out of time; make its members more alike, or select fewer nodes"
)

// planRefusal says why a gang cannot be planned, whatever room there is.
type planRefusal string

func (r planRefusal) Error() string { return string(r) }

// planning poses a gang's problem to package gang.
type planning struct {
	// attempt is that of one member with devices. It has the nodes, with what is reserved on them.
	*attempt
	ctx    context.Context
	plugin *Plugin
	gang   *gangs.Gang
	record *gangRecord
	// members wait and are ready, in the order in which an elastic gang takes them.
	members []*corev1.Pod
	shapeOf map[types.UID]*memberShape

	// problem is for the first of the members. shapes and byShape are in the order of its Shapes.
	problem gang.Problem
	shapes  []*memberShape
	byShape [][]*corev1.Pod
	// units are the victims that the problem's questions refer to.
	units []victimUnit
	// cautious says that some node was given one member of a shape though it might take more. Hopeful assumes that it does.
	cautious, hopeful bool
	// overQuota and declined say why the last plan was not taken.
	overQuota, declined bool
}

func (p *Plugin) newPlanning(ctx context.Context, pod *corev1.Pod, g *gangs.Gang, r *gangRecord, nodes []fwk.NodeInfo) (*planning, error) {
	pl := &planning{ctx: ctx, plugin: p, gang: g, record: r, members: p.readyMembers(ctx, g), shapeOf: map[types.UID]*memberShape{}}
	// A claim may have been deleted since the last look.
	if len(pl.members) < max(1, g.Needed()) {
		return nil, planRefusal(lacksClaims)
	}
	claims, err := p.overlay.ResourceClaims().List()
	if err != nil {
		return nil, err
	}
	p.overlay.view, p.budget.inGroup = view{}, true
	// Each member would otherwise look through all claims for that of its extended resources.
	members := podSetOf(pl.members)
	owned := slices.DeleteFunc(slices.Clone(claims), func(claim *resourceapi.ResourceClaim) bool {
		owner := metav1.GetControllerOfNoCopy(claim)
		return owner == nil || !members[owner.UID] || claim.Annotations[resourceapi.ExtendedResourceClaimAnnotation] == ""
	})
	demands, lead, leftovers := map[*corev1.Pod]demand{}, pl.members[0], false
	for _, member := range pl.members {
		if demands[member], err = p.demandOf(member, owned); err != nil {
			return nil, err
		}
		if len(demands[lead].Claims) == 0 {
			lead = member
		}
		if demands[member].leftover {
			leftovers = true
			p.releaseLeftovers(ctx, member)
		}
	}
	if leftovers {
		return nil, planRefusal(releasingLeftovers)
	}
	p.forgetNominations(g)
	pl.attempt, err = p.newAttempt(claimant{pod: lead, gang: g, replaces: len(g.Placed) > r.atPermit.Len()}, nodes, claims)
	if errors.Is(err, fleet.TooCostly) || errors.Is(err, fleet.OutOfTime) {
		p.budget.parkAsCostly(fleet.CostlySelectors)
		return nil, planRefusal(fmt.Sprintf("member %s is %s", lead.Name, fleet.CostlySelectors))
	} else if err != nil {
		return nil, err
	}
	p.budget.begin(gangTime)
	pl.problem = gang.Problem{Topology: p.topologies.of(g.Levels(p.levels), pl.nodes), Required: g.Required, Limit: pl.limit, Mix: pl.mix, GiveUp: pl.givesUp}
	pl.problem.Near, pl.problem.Waited = pl.near(), time.Since(g.Oldest().CreationTimestamp.Time)
	for i, c := range pl.nodes {
		if pl.problem.Nodes = append(pl.problem.Nodes, c.unreserved); c.node != c.unreserved {
			pl.problem.Kept = append(pl.problem.Kept, gang.Holding{Node: i, Resources: c.kept, Picks: c.reserved})
		}
	}
	return pl, pl.readShapes(pod, demands)
}

// releaseLeftovers has upstream free a member's claims, as it does with those that suit no node.
func (p *Plugin) releaseLeftovers(ctx context.Context, member *corev1.Pod) {
	state, nowhere := framework.NewCycleState(), framework.NewNodeInfo()
	nowhere.SetNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "no node"}})
	if _, status := p.DynamicResources.PreFilter(ctx, state, member, nil); !status.IsSuccess() {
		return
	}
	p.DynamicResources.Filter(ctx, state, member, nowhere)
	if _, status := p.DynamicResources.PostFilter(ctx, state, member, nil); status.Code() == fwk.Error {
		klog.FromContext(ctx).V(decisionLevel).Info("Cannot free a member's claim yet", "member", klog.KObj(member), "reason", status.Message())
	}
}

func (pl *planning) givesUp() bool { return pl.plugin.budget.expired() }

// near has the places that members have left or were given before a restart, and then those of the
// placed members, the nearest in rank to the first that waits first. It is empty for a gang that is new.
func (pl *planning) near() (nodes []int) {
	p := pl.plugin
	placed := slices.DeleteFunc(slices.Clone(pl.gang.Placed), func(pod *corev1.Pod) bool {
		extended := p.fleet.DemandOf(pod, nil, p.overlay.DeviceClasses(), p.overlay.DeviceClassResolver()).Claims
		return pl.gang.IsLoose(pod, len(pod.Spec.ResourceClaims)+len(extended) > 0)
	})
	if len(placed) == 0 {
		return nil
	}
	ranked := gangs.ByRank(append(placed, pl.members[0]))
	first := slices.Index(ranked, pl.members[0])
	var names []string
	for distance := 1; distance < len(ranked); distance++ {
		for _, i := range []int{first - distance, first + distance} {
			if i >= 0 && i < len(ranked) {
				names = append(names, ranked[i].Spec.NodeName)
			}
		}
	}
	var earlier []string
	for _, v := range pl.record.vacancies {
		earlier = append(earlier, v.node)
	}
	for _, member := range pl.members {
		earlier = append(earlier, member.Status.NominatedNodeName)
	}
	indexesOf := func(names []string) (indexes []int) {
		for _, name := range names {
			if c := pl.candidates[name]; c != nil {
				indexes = append(indexes, c.index)
			}
		}
		return indexes
	}
	nodes = indexesOf(names)
	// A launcher's old place, or that of a plan that was called off, may be far from the gang.
	around := pl.problem.Topology.Around(nodes...)
	if around.Level == gang.Host {
		around = around.Parent()
	}
	return slices.Concat(slices.DeleteFunc(indexesOf(earlier), func(node int) bool { return !slices.Contains(around.Nodes, node) }), nodes)
}

// pose sets the problem to the first members.
func (pl *planning) pose(count int) {
	pl.shapes, pl.byShape, pl.problem.Shapes = nil, nil, nil
	for _, member := range pl.members[:count] {
		i := slices.Index(pl.shapes, pl.shapeOf[member.UID])
		if i < 0 {
			i, pl.shapes, pl.byShape = len(pl.shapes), append(pl.shapes, pl.shapeOf[member.UID]), append(pl.byShape, nil)
		}
		pl.byShape[i] = append(pl.byShape[i], member)
	}
	for i, shape := range pl.shapes {
		pl.problem.Shapes = append(pl.problem.Shapes, pl.forPlacement(shape, len(pl.byShape[i])))
	}
	if pl.accounts != nil {
		pl.accounts.refusal, pl.accounts.affordable = nil, false
	}
}

// seatMembers seats all or, of an elastic gang, as many as it can. Otherwise it leaves the problem at the fewest that will do.
func (pl *planning) seatMembers() (booking *seatBooking, reason string) {
	fewest := max(1, pl.gang.Needed())
	if booking, reason = pl.seatFirst(len(pl.members)); booking != nil || fewest == len(pl.members) {
		return booking, reason
	}
	if booking, reason = pl.seatFirst(fewest); booking == nil {
		return nil, reason
	}
	sort.Search(len(pl.members)-fewest-1, func(extra int) bool {
		larger, _ := pl.seatFirst(fewest + extra + 1)
		booking = cmp.Or(larger, booking)
		return larger == nil
	})
	return booking, ""
}

func (pl *planning) seatFirst(count int) (*seatBooking, string) {
	pl.pose(count)
	pl.hopeful, pl.declined = false, false
	plan, short := gang.Place(pl.problem)
	if short != nil && pl.cautious {
		pl.hopeful = true
		plan, short = gang.Place(pl.problem)
	}
	if pl.overQuota = short == nil && !pl.affords(plan) || pl.accounts != nil && pl.accounts.refusal != nil && !pl.accounts.affordable; pl.overQuota {
		return nil, pl.accounts.refusal.Error()
	}
	if short != nil {
		return nil, pl.explain(short)
	}
	if pl.declined = pl.declines(plan); pl.declined {
		return nil, pl.gang.ExplainDeclining()
	}
	klog.FromContext(pl.ctx).V(decisionLevel).Info("Planned a gang", "gang", pl.gang.String(), "members", count, "domain", plan.Domain.String())
	return pl.bookingOf(plan, starting, stepTime), ""
}

// affords says whether the gang's quotas have room for all of a plan.
func (pl *planning) affords(plan gang.Plan) bool {
	if pl.accounts == nil {
		return true
	}
	pl.accounts.refusal = nil
	return pl.accounts.allows(pl.chargesOf(plan)...)
}

func (pl *planning) chargesOf(plan gang.Plan) (charges []fleet.Charge) {
	for _, seat := range slices.Concat(plan.Seats...) {
		charges = append(charges, pl.nodes[seat.Node].machine.Charges(seat.Picks)...)
	}
	return charges
}

func (pl *planning) explain(short *gang.Shortfall) string {
	shape := pl.shapes[short.Shape]
	reason := pl.gang.Explain(short, pl.byShape[short.Shape], fleet.Describe(shape.options.Requests[0]))
	if short.Domain == nil {
		return reason
	}
	if i := slices.IndexFunc(short.Domain.Nodes, func(node int) bool { return pl.nodes[node].keptFor.Name != "" }); i >= 0 {
		reason += "; some GPUs there are kept for gang " + pl.nodes[short.Domain.Nodes[i]].keptFor.String()
	}
	if shape.refusal != "" {
		reason += "; also, some " + shape.refusal
	}
	return reason
}

// bookingOf gives each shape's seats to its members in the order of their ranks.
func (pl *planning) bookingOf(plan gang.Plan, why purpose, duration time.Duration) *seatBooking {
	b := &seatBooking{purpose: why, seats: map[types.UID]seat{}, eldest: pl.gang.Oldest(), priority: pl.priority(), until: time.Now().Add(duration)}
	for shape, seats := range plan.Seats {
		for i, s := range seats {
			c := pl.nodes[s.Node]
			b.seats[pl.byShape[shape][i].UID] = seat{node: c.name, Resources: s.Resources, picks: s.Picks, machine: c.machine}
		}
	}
	return b
}

// priority is the lowest of any member's.
func (pl *planning) priority() int32 {
	priority := int32(math.MaxInt32)
	for _, member := range pl.members {
		priority = min(priority, corev1helpers.PodPriority(member))
	}
	return priority
}
