package packing

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
	"github.com/kerf-gpu/kerf/internal/plural"
)

const (
	// waitingTime is how long seats that are not free yet stay booked without a new plan. The queue tries each pod within five minutes.
	waitingTime = 6 * time.Minute
	doubtTime   = time.Minute
)

// postFilterMember makes room for a gang, once for all its members.
func (p *Preemption) postFilterMember(t *turn, l *ledger, pod *corev1.Pod) (*fwk.PostFilterResult, *fwk.Status) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if t.failed != nil {
		p.makeRoom(t.failed)
	}
	return t.nomination(pod), t.outlook()
}

// PodGroupPostFilter does the same for Kubernetes' PodGroup. Upstream's would free no device.
func (p *Preemption) PodGroupPostFilter(ctx context.Context, state fwk.PodGroupCycleState, group fwk.PodGroupInfo, try fwk.PodGroupSchedulingFunc) (*fwk.PodGroupPostFilterResult, *fwk.Status) {
	t := turnIn(state)
	switch {
	case t == nil && group.GetPodGroup() != nil && group.GetPodGroup().Spec.SchedulingPolicy.Gang == nil:
		return p.DefaultPreemption.PodGroupPostFilter(ctx, state, group, try)
	case t == nil || t.failed == nil || group.GetPodGroup() == nil:
		return nil, fwk.NewStatus(fwk.Unschedulable)
	}
	l := t.failed.plugin.gangs
	l.mutex.Lock()
	defer l.mutex.Unlock()
	p.makeRoom(t.failed)
	result := &fwk.PodGroupPostFilterResult{NominatingInfos: map[types.NamespacedName]*fwk.NominatingInfo{}}
	for _, member := range group.GetUnscheduledPods() {
		result.NominatingInfos[types.NamespacedName{Namespace: member.Namespace, Name: member.Name}] = t.nomination(member).NominatingInfo
	}
	return result, t.outlook()
}

func (t *turn) outlook() *fwk.Status {
	code := fwk.Unschedulable
	if t.record.booking.isFor(preempting) && !t.keepsNomination {
		code = fwk.Success
	}
	if r := t.record.refusal; r != nil && r.outlook != "" {
		return fwk.NewStatus(code, r.outlook)
	}
	return fwk.NewStatus(fwk.Unschedulable)
}

// makeRoom preempts for the whole gang or, failing that, has it wait in line.
func (p *Preemption) makeRoom(pl *planning) {
	b, l, r := pl.plugin.budget, pl.plugin.gangs, pl.record
	defer func() {
		b.markBusy()
		b.end(true)
	}()
	if r.refusal == nil {
		return
	}
	b.begin(gangTime)
	units := pl.allUnits()
	chosen, found := gang.Preemption{}, false
	if pl.declined {
		r.retryAt = pl.gang.Oldest().CreationTimestamp.Add(gang.PreferFor)
	} else {
		chosen, found = pl.chooseVictims(units)
	}
	if (!found || len(chosen.Victims) > 0) && r.keepsInDoubt(preempting) {
		r.refusal.outlook = gangs.MakingRoom
		return
	}
	if !found {
		if booking := pl.holdSeats(units); booking != nil || !r.keepsInDoubt(holding) {
			l.book(r, booking)
		}
		if r.booking != nil {
			r.refusal.outlook = "GPUs are being kept for it as other pods end"
		}
		return
	}
	fresh := !r.booking.isFor(preempting)
	l.book(r, pl.bookingOf(chosen.Plan, preempting, waitingTime))
	r.refusal.outlook = gangs.MakingRoom + " in " + chosen.Domain.String()
	var victims []*corev1.Pod
	for _, unit := range chosen.Victims {
		for _, info := range pl.units[unit].pods {
			victims, r.victims[info.GetPod().UID] = append(victims, info.GetPod()), true
		}
	}
	if fresh {
		// Each member is to name its node.
		l.activate(slices.DeleteFunc(slices.Clone(pl.members), r.refusal.told.has)...)
	}
	if len(victims) > 0 {
		klog.FromContext(pl.ctx).V(decisionLevel).Info("Preempting for a gang", "gang", r.key.String(), "victims", plural.Count(len(victims), "pod"))
		go p.evict(context.WithoutCancel(pl.ctx), l, r, gangPreemptor{r.booking.eldest, r.key, r.booking.priority}, victims)
	}
}

// keepsInDoubt keeps a booking for a while though no plan confirms it. A GPU is off offer while a deleted
// pod's container ends, and that must neither give the other seats away nor cost more victims.
func (r *gangRecord) keepsInDoubt(p purpose) bool {
	if !r.booking.isFor(p) {
		return false
	}
	if r.booking.doubtedAt.IsZero() {
		r.booking.doubtedAt = time.Now()
	}
	end := r.booking.doubtedAt.Add(doubtTime)
	if !time.Now().Before(end) {
		return false
	}
	r.retryAt = end
	return true
}

// chooseVictims first takes borrowed GPUs back, and then goes by priority. Pods without GPUs go only if that is the only way.
func (pl *planning) chooseVictims(units []victimUnit) (gang.Preemption, bool) {
	never := slices.ContainsFunc(pl.members, func(pod *corev1.Pod) bool { return ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever })
	standings, priority := pl.standings(pl.members[0]), pl.priority()
	protected := func(u victimUnit, reclaiming bool) bool {
		return never || standings != nil && u.hasPod(func(pod *corev1.Pod) bool { return !standings.mayEvict(pod, u.holdsGPUs(), reclaiming) })
	}
	if standings != nil && standings.isBelowGuarantee(standings.team) {
		chosen, found := pl.preempt(units, standings, func(u victimUnit) bool { return !protected(u, true) })
		after := standings.used(standings.team)
		if after.Add(pl.chargesOf(chosen.Plan)...); found && chosen.Cost.Violations == 0 && quota.Borrowed(standings.team.Spec, after.Total()) == 0 {
			return chosen, true
		}
	}
	outranked := func(u victimUnit) bool { return u.Priority < priority && !protected(u, false) }
	chosen, found := pl.preempt(units, standings, func(u victimUnit) bool { return u.holdsGPUs() && outranked(u) })
	if !found && slices.ContainsFunc(units, func(u victimUnit) bool { return !u.Leaving && !u.holdsGPUs() && outranked(u) }) {
		return pl.preempt(units, standings, outranked)
	}
	return chosen, found
}

func (pl *planning) preempt(units []victimUnit, standings *standings, may func(victimUnit) bool) (gang.Preemption, bool) {
	victims := pl.victimsAmong(units, may)
	if len(victims.All) == 0 {
		return gang.Preemption{}, false
	}
	listed, _ := pl.plugin.handle.SharedInformerFactory().Policy().V1().PodDisruptionBudgets().Lister().List(labels.Everything()) // A cache cannot fail.
	if standings != nil {
		listed = standings.budgetsLeft(listed)
		victims.Allowed = func(chosen []int) bool {
			var claims []allocatedClaim
			for _, unit := range chosen {
				claims = append(claims, pl.units[unit].claims...)
			}
			_, fair := standings.weigh(claims, func(*corev1.Pod) bool { return true }, pl.plugin.gangs.unitOf)
			return fair
		}
	}
	budgets := newDisruptionBudgets(listed)
	victims.Budgets = budgets.allowed
	for i, u := range pl.units {
		for _, info := range u.pods {
			victims.All[i].Budgets = append(victims.All[i].Budgets, budgets.covering(info.GetPod())...)
		}
	}
	chosen, found := gang.Preempt(pl.problem, victims)
	return chosen, found && pl.affords(chosen.Plan)
}

// evict has the gang try again if a victim was not deleted, after an error or as it was not bound yet.
func (p *Preemption) evict(ctx context.Context, l *ledger, r *gangRecord, preemptor gangPreemptor, victims []*corev1.Pod) {
	l.handle.Parallelizer().Until(ctx, len(victims), func(i int) {
		if onlySentBack, err := p.Executor.PreemptPod(ctx, victimOn{victims[i]}, preemptor, victims[i], PreemptionName); err != nil || onlySentBack {
			l.mutex.Lock()
			defer l.mutex.Unlock()
			delete(r.victims, victims[i].UID)
			if r.booking != nil {
				// The next plan may choose this victim again at once.
				r.booking.doubtedAt = time.Now().Add(-doubtTime)
			}
			r.retryAt = time.Now().Add(upkeepInterval)
		}
	}, PreemptionName)
}

// gangPreemptor is a gang, under the name of its eldest member, as upstream's executor takes it.
type gangPreemptor struct {
	*corev1.Pod
	key      gangs.Key
	priority int32
}

// UID serves only to name the preemptor in the victims' Events.
func (g gangPreemptor) UID() types.UID { return types.UID(g.key.String()) }

func (g gangPreemptor) SchedulerName() string        { return g.Spec.SchedulerName }
func (g gangPreemptor) Obj() runtime.Object          { return g.Pod }
func (g gangPreemptor) Pods() map[string]*corev1.Pod { return map[string]*corev1.Pod{g.Name: g.Pod} }
func (g gangPreemptor) Priority() int32              { return g.priority }
func (gangPreemptor) Type() string                   { return "gang" }

// victimOn is one victim and its node, as upstream's executor takes them.
type victimOn struct{ pod *corev1.Pod }

func (v victimOn) Name() string { return v.pod.Spec.NodeName }
func (v victimOn) Victims() *extenderv1.Victims {
	return &extenderv1.Victims{Pods: []*corev1.Pod{v.pod}}
}
func (victimOn) NumPodGroupDisruptions() int { return 0 }
