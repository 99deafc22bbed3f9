package packing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

const (
	turnKey fwk.StateKey = Name + "/gang"

	lacksClaims = "the claims of some members do not exist yet"
	notItsSeat  = "node(s) were not the member's place in its gang"
	surplus     = "it starts without this member, which will follow if there is room"
)

// turn is one member's scheduling cycle.
type turn struct {
	record *gangRecord
	gang   *gangs.Gang
	// seated says that PreFilter has given the member its node.
	seated bool
	// failed is the planning that this turn has done in vain, if any. Preemption goes on from it.
	failed *planning
	// keepsNomination says that the refusal is only for a moment.
	keepsNomination bool
}

// Clone implements fwk.StateData.
func (t *turn) Clone() fwk.StateData { return t }

// stateReader is the state of a pod's cycle, or of a PodGroup's.
type stateReader interface {
	Read(fwk.StateKey) (fwk.StateData, error)
}

// turnIn returns nil for a pod that is in no gang.
func turnIn(state stateReader) *turn {
	data, _ := state.Read(turnKey)
	t, _ := data.(*turn)
	return t
}

func (t *turn) refuse(reason string) *fwk.Status {
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, fmt.Sprintf("gang %s: %s", t.record.key, reason))
}

// preFilterMember sends a member to its seat. The first to be tried plans for all.
func (p *Plugin) preFilterMember(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, key gangs.Key, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	r := p.gangs.recordOf(key)
	t := &turn{record: r, gang: p.gangs.gangOf(r)}
	state.Write(turnKey, t)
	r.tried = true
	queueRounds.serve(pod)
	p.watchDeadline(pod)
	p.hadTurn(pod)

	// 1. A gang that lacks members needs no plan.
	if obstacle := p.obstacleOf(ctx, t.gang); obstacle != "" {
		p.gangs.abort(r, obstacle)
		if r.refusal, r.obstructed = nil, true; pod.Status.NominatedNodeName != "" {
			p.releaseLeftovers(ctx, pod)
		}
		return nil, t.refuse(obstacle)
	}
	switch {
	// 2. Take the seat that another member's plan has booked, unless it has been lost.
	case r.booking.isFor(starting):
		if result, status, lost := p.claimSeat(ctx, state, pod, t); !lost {
			return result, status
		}
	// 3. Or repeat the answer that another member has got.
	case r.refusal.standsFor(pod, t.gang):
		r.refusal.told[pod.UID], t.keepsNomination = true, r.refusal.reason == releasingLeftovers
		return nil, t.refuse(r.refusal.reason)
	default:
		if status := p.budget.checkThrottle(); status != nil {
			t.keepsNomination = true
			return nil, status
		}
	}
	// 4. Plan for all that have no node yet.
	if status := p.planGang(ctx, pod, t, nodes); status != nil {
		if group := state.GetPodGroupSchedulingCycle(); group != nil && turnIn(group) == nil {
			group.Write(turnKey, t)
		}
		return nil, status
	}
	result, status, lost := p.claimSeat(ctx, state, pod, t)
	if lost {
		return nil, t.refuse(p.gangs.abortAndPause(r, fmt.Sprintf("member %s was refused its place: %s", pod.Name, status.Message())))
	}
	return result, status
}

// claimSeat is for a gang that is starting. Lost says that the member's seat will not do after all.
func (p *Plugin) claimSeat(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, t *turn) (_ *fwk.PreFilterResult, _ *fwk.Status, lost bool) {
	if _, booked := t.record.booking.seats[pod.UID]; !booked {
		return nil, t.refuse(surplus), false
	}
	if awaitsFellow(pod, t.gang) {
		t.record.deferred = append(t.record.deferred, pod)
		return nil, t.refuse("this member waits for one that it must be beside"), false
	}
	result, status := p.takeSeat(ctx, state, pod, t)
	return result, status, status.IsRejected()
}

func (p *Plugin) obstacleOf(ctx context.Context, g *gangs.Gang) string {
	if obstacle := g.Obstacle(); obstacle != "" {
		return obstacle
	}
	if len(p.readyMembers(ctx, g)) < max(1, g.Needed()) {
		return lacksClaims
	}
	return ""
}

// readyMembers are those that the queue admits.
func (p *Plugin) readyMembers(ctx context.Context, g *gangs.Gang) []*corev1.Pod {
	return slices.DeleteFunc(g.Ready(), func(pod *corev1.Pod) bool { return !p.DynamicResources.PreEnqueue(ctx, pod).IsSuccess() })
}

// planGang books the seats, or returns a refusal.
func (p *Plugin) planGang(ctx context.Context, pod *corev1.Pod, t *turn, nodes []fwk.NodeInfo) *fwk.Status {
	r, underWay := t.record, t.record.atPermit.Len() > 0 || t.record.booking.isFor(starting)
	others := slices.DeleteFunc(t.gang.Ready(), func(other *corev1.Pod) bool { return other.UID == pod.UID })
	planning, err := p.newPlanning(ctx, pod, t.gang, r, nodes)
	var reason string
	if err == nil {
		var booking *seatBooking
		if booking, reason = planning.seatMembers(); booking != nil {
			p.gangs.book(r, booking)
			r.refusal, r.obstructed, r.retryAt, r.hold = nil, false, time.Time{}, gang.Headway{}
			p.gangs.activate(others...)
			return nil
		}
		p.gangs.noteBlocked(planning.attempt, pod)
	}
	switch refusal, refused := errors.AsType[planRefusal](err); {
	case refused:
		reason = string(refusal)
	case err != nil:
		return fwk.AsStatus(err)
	}
	if underWay {
		return t.refuse(p.gangs.abortAndPause(r, reason))
	}
	if r.obstructed {
		// The others still say that the gang lacks members.
		p.gangs.activate(others...)
	}
	r.refusal, r.obstructed = &gangRefusal{reason: reason, members: len(t.gang.Ready()), told: podSet{pod.UID: true}}, false
	switch {
	case reason == releasingLeftovers:
		r.retryAt, t.keepsNomination = time.Now(), true
	case err != nil || planning.overQuota:
		p.gangs.book(r, nil)
	case p.budget.expired():
		p.gangs.book(r, nil)
		r.refusal.reason = costlyGang
		p.budget.parkAsCostly(costlyGang)
	default:
		t.failed = planning
	}
	return t.refuse(r.refusal.reason)
}

func (l *ledger) noteBlocked(a *attempt, pod *corev1.Pod) {
	l.awaitSeats(a, pod, func(string) bool { return false })
}

// takeSeat makes the member's attempt on its one node, and asks the filters now, while another plan can still be made.
func (p *Plugin) takeSeat(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, t *turn) (*fwk.PreFilterResult, *fwk.Status) {
	node, err := p.handle.SnapshotSharedLister().NodeInfos().Get(t.record.booking.seats[pod.UID].node)
	if err != nil {
		return nil, fwk.NewStatus(fwk.Unschedulable, "its node has gone")
	}
	p.budget.inGroup = true
	p.forgetNominations(t.gang)
	filtering := framework.NewCycleState()
	_, status, _ := p.filters.RunPreFilterPlugins(ctx, filtering, pod)
	if status.IsSuccess() {
		status = p.filters.RunFilterPluginsWithNominatedPods(ctx, filtering, pod, node)
	}
	if !status.IsSuccess() {
		return nil, status
	}
	who := claimant{pod: pod, gang: t.gang, seated: true, replaces: len(t.gang.Placed) > t.record.atPermit.Len()}
	if _, status = p.rate(ctx, state, who, []fwk.NodeInfo{node}); status.IsSuccess() || status.IsSkip() {
		status = p.Filter(ctx, state, pod, node)
	}
	if t.seated = status.IsSuccess(); !t.seated {
		state.Delete(stateKey)
		return nil, status
	}
	return &fwk.PreFilterResult{NodeNames: sets.New(node.Node().Name)}, nil
}

// forgetNominations keeps a gang from standing in its own way, where an earlier plan has nominated its members.
func (p *Plugin) forgetNominations(g *gangs.Gang) {
	for _, member := range g.Waiting {
		if member.Status.NominatedNodeName != "" {
			p.handle.DeleteNominatedPodIfExists(member)
		}
	}
}

// awaitsFellow says that a member has an affinity which only one that is still waiting can meet.
func awaitsFellow(pod *corev1.Pod, g *gangs.Gang) bool {
	if pod.Spec.Affinity == nil {
		return false
	}
	// A term that cannot be parsed is left out, and the filters refuse it.
	info, _ := framework.NewPodInfo(pod)
	return slices.ContainsFunc(info.GetRequiredAffinityTerms(), func(term fwk.AffinityTerm) bool {
		matches := func(other *corev1.Pod) bool { return term.Matches(other, nil) }
		return !matches(pod) && !slices.ContainsFunc(g.Placed, matches) && slices.ContainsFunc(g.Waiting, matches)
	})
}

// postFilterMember leaves the rest to the plugin KerfPreemption.
func (p *Plugin) postFilterMember(t *turn, pod *corev1.Pod) (*fwk.PostFilterResult, *fwk.Status) {
	if t.seated {
		p.gangs.abortAndPause(t.record, fmt.Sprintf("member %s was refused its place", pod.Name))
	}
	return t.nomination(pod), fwk.NewStatus(fwk.Unschedulable)
}

// nomination names a member's node only while victims are leaving it.
func (t *turn) nomination(pod *corev1.Pod) *fwk.PostFilterResult {
	if t.keepsNomination {
		return nil
	}
	s, _ := t.record.booking.seatOf(pod, preempting)
	return framework.NewPostFilterResultWithNominatedNode(s.node)
}
