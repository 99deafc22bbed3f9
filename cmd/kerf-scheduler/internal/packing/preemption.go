package packing

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

// PreemptionName is the name in a profile of the plugin that takes DefaultPreemption's place.
const PreemptionName = "KerfPreemption"

// Preemption takes DefaultPreemption's place. That plugin spares pods one by one, so it may
// keep one large partition and evict seven small ones. This one runs it on several subsets of
// a node's pods, and takes the cheapest result.
type Preemption struct {
	*defaultpreemption.DefaultPreemption
	// These are the current attempt's, as upstream passes its state to only some methods. Each may be nil.
	standings *standings
	reclaim   *reclaim
	ledger    *ledger
	// fellows remembers the []*corev1.Pod of each gang's unitID through the attempt.
	fellows sync.Map
}

// NewPreemption is the plugin's factory. Its args are DefaultPreemption's.
func NewPreemption(ctx context.Context, raw runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	versioned, args := &configv1.DefaultPreemptionArgs{}, &config.DefaultPreemptionArgs{}
	if err := frameworkruntime.DecodeInto(raw, versioned); err != nil {
		return nil, err
	}
	if err := withDefaults(versioned, args); err != nil {
		return nil, err
	}
	upstream, err := defaultpreemption.New(ctx, args, handle, feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate))
	if err != nil {
		return nil, err
	}
	logVictims(upstream.Executor, handle)
	p := &Preemption{DefaultPreemption: upstream}
	upstream.Evaluator.Interface = p
	// Within a priority, the larger gang is spared first.
	upstream.MoreImportantVictim = func(a, b preemption.Victim) bool {
		if sizeA, sizeB := len(p.fellowsOf(a.Pods()[0].GetPod())), len(p.fellowsOf(b.Pods()[0].GetPod())); a.Priority() == b.Priority() && sizeA != sizeB {
			return sizeA > sizeB
		}
		return preemption.MoreImportantVictim(a, b)
	}
	// A gang goes whole, so none of it may outrank the preemptor.
	upstream.IsEligiblePod = func(_ fwk.NodeInfo, victim preemption.Victim, preemptor *corev1.Pod) bool {
		return !slices.ContainsFunc(p.fellowsOf(victim.Pods()[0].GetPod()), func(fellow *corev1.Pod) bool {
			return corev1helpers.PodPriority(fellow) >= corev1helpers.PodPriority(preemptor)
		})
	}
	return p, nil
}

// Name implements fwk.Plugin.
func (*Preemption) Name() string { return PreemptionName }

// PostFilter preempts on the best of the nodes that there was time to look at.
func (p *Preemption) PostFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	defer p.fellows.Clear()
	b := budgetIn(state)
	if t := turnIn(state); t != nil {
		return p.postFilterMember(t, b.plugin.gangs, pod)
	}
	// A member that another plugin has refused must not preempt by itself.
	if _, marked := gangs.KeyOf(pod); marked && b == nil {
		return nil, fwk.NewStatus(fwk.Unschedulable)
	}
	if b == nil || b.ended {
		return p.DefaultPreemption.PostFilter(ctx, state, pod, statuses)
	}
	if p.needsSecondLook(ctx, b, pod, statuses) {
		return nil, b.lookAgain()
	}
	p.ledger = b.plugin.gangs
	b.preempting = true
	if a, found := attemptIn(state); found {
		p.standings = a.standings(pod)
		defer func() { p.standings = nil }()
	}
	result, reclaimed, done := p.tryReclaim(ctx, state, pod, statuses)
	if done {
		b.finish()
		return result, reclaimed
	}
	b.nodeRefused.Store(false)
	b.beginSearch(preemptionTime)
	result, status := p.DefaultPreemption.PostFilter(ctx, state, pod, statuses)
	switch {
	case status.IsRejected() && !b.incomplete.Load():
		b.finish()
		return result, cmp.Or(reclaimed, status)
	case status.IsSuccess() || !b.incomplete.Load():
		b.finish()
		return result, status
	case b.shortened || b.nodeRefused.Load():
		return nil, b.postpone()
	}
	status = b.parkAsCostly(costlySearch)
	return b.nomination(), status
}

// SelectVictimsOnNode drops an answer that was cut short, as it may name pods that could stay.
func (p *Preemption) SelectVictimsOnNode(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo,
	all []*preemption.DomainVictim, pdbs []*policyv1.PodDisruptionBudget,
) ([]*corev1.Pod, int, *fwk.Status) {
	_, c := candidateIn(state, node.Node().Name)
	if c == nil {
		return p.DefaultPreemption.SelectVictimsOnNode(ctx, state, pod, node, all, pdbs)
	}
	b := budgetIn(state)
	if status := b.record.victimSearch.earlierRefusal(c); status != nil {
		return nil, 0, status
	}
	if !b.takeCore() {
		return nil, 0, fwk.NewStatus(fwk.Unschedulable, notReached)
	}
	defer b.releaseCore()
	if p.reclaim != nil {
		return p.reclaimOn(ctx, state, pod, node, all, pdbs)
	}
	victims, violations, status := p.cheapestVictims(ctx, state, pod, node, all, pdbs)
	if b.expired() {
		b.incomplete.Store(true)
		return nil, 0, fwk.NewStatus(fwk.Unschedulable, notReached)
	}
	if status.IsRejected() && ctx.Err() == nil {
		b.nodeRefused.Store(true)
		b.record.victimSearch.remember(c, status, false)
	}
	return victims, violations, status
}

// cheapestVictims returns the cheapest of upstream's answers.
func (p *Preemption) cheapestVictims(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo,
	all []*preemption.DomainVictim, pdbs []*policyv1.PodDisruptionBudget,
) ([]*corev1.Pod, int, *fwk.Status) {
	a, c := candidateIn(state, node.Node().Name)
	all = p.evictable(a, c, all)
	best, status := p.choose(ctx, state, pod, node, all, pdbs)
	// Where the first answer takes too much from a team, another may not.
	if !status.IsSuccess() && status.Message() != overGuarantee || c.byUpstream || status.IsSuccess() && len(best.pods) == 0 {
		return best.pods, best.violations, status
	}
	for _, set := range a.victimSetsOn(c) {
		// Stop early: when time runs out, even the victims found so far are dropped.
		if budgetIn(state).elapsed() > preemptionTime*3/4 || budgetIn(state).expired() {
			break
		}
		other, status := p.choose(ctx, state, pod, node, among(all, set), pdbs)
		if status.IsSuccess() && len(other.pods) > 0 && (best.pods == nil || other.compare(best) < 0) {
			best = other
		}
	}
	if best.pods == nil {
		return nil, 0, status
	}
	a.noteFreedPlacement(c, best.pods)
	return best.pods, best.violations, nil
}

const overGuarantee = "node(s) had only victims within another team's guarantee"

// choose has upstream spare as many of some victims as it can, and adds the rest of their gangs.
func (p *Preemption) choose(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo,
	victims []*preemption.DomainVictim, pdbs []*policyv1.PodDisruptionBudget,
) (victimChoice, *fwk.Status) {
	pods, violations, status := p.DefaultPreemption.SelectVictimsOnNode(ctx, state.Clone(), pod, node.Snapshot(), victims, pdbs)
	if whole := p.withFellows(pods); len(whole) > len(pods) {
		pods, violations = whole, newDisruptionBudgets(pdbs).violationsBy(whole)
	}
	if p.standings == nil || !status.IsSuccess() {
		return victimChoice{pods: pods, violations: violations}, status
	}
	a, _ := attemptIn(state)
	var claims []allocatedClaim
	nodes := sets.New[string]()
	for _, victim := range pods {
		nodes.Insert(victim.Spec.NodeName)
	}
	for name := range nodes {
		claims = append(claims, a.claimsByNode()[name]...)
	}
	borrowed, fair := p.standings.weigh(claims, podSetOf(pods).has, p.ledger.unitOf)
	if !fair {
		return victimChoice{}, fwk.NewStatus(fwk.Unschedulable, overGuarantee)
	}
	return victimChoice{pods, violations, borrowed}, status
}

func among(all []*preemption.DomainVictim, set podSet) []*preemption.DomainVictim {
	return slices.DeleteFunc(slices.Clone(all), func(victim *preemption.DomainVictim) bool {
		return !slices.ContainsFunc(victim.Pods(), func(info fwk.PodInfo) bool { return set.has(info.GetPod()) })
	})
}

// victimChoice is a set of victims, and how many of their evictions violate a PodDisruptionBudget.
type victimChoice struct {
	pods       []*corev1.Pod
	violations int
	// borrowed is as weigh returns it.
	borrowed float64
}

// compare puts the cheaper first, by the rule with which upstream compares nodes.
func (c victimChoice) compare(other victimChoice) int {
	highest, sum := c.priorities()
	otherHighest, otherSum := other.priorities()
	return cmp.Or(
		cmp.Compare(c.violations, other.violations),
		cmp.Compare(highest, otherHighest),
		cmp.Compare(sum, otherSum),
	)
}

// priorities returns the highest priority and the sum. Each is shifted to be positive, so that
// one more victim always costs more.
func (c victimChoice) priorities() (highest, sum int64) {
	for _, pod := range c.pods {
		priority := int64(corev1helpers.PodPriority(pod)) - math.MinInt32 + 1
		highest, sum = max(highest, priority), sum+priority
	}
	return highest, sum
}
