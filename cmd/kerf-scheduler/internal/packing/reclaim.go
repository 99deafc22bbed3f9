package packing

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"

	"github.com/kerf-gpu/kerf/internal/fleet/quota"
)

// reclaim is a preemption by which a team below its guarantee takes GPUs back from those that borrow.
type reclaim struct {
	// choices has a victimChoice for each node that has one.
	choices sync.Map
	// overBudget says that a disruption budget has ruled out some choice.
	overBudget atomic.Bool
}

// tryReclaim comes before preemption by priority. Done says that this need not follow.
// If it must, the status is nil or says what else stands in the way.
func (p *Preemption) tryReclaim(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader) (_ *fwk.PostFilterResult, _ *fwk.Status, done bool) {
	if a, _ := attemptIn(state); p.standings == nil || !a.picksGPUs() || !p.standings.isBelowGuarantee(p.standings.team) {
		return nil, nil, false
	}
	p.reclaim = &reclaim{}
	defer func() { p.reclaim = nil }()
	budgetIn(state).beginSearch(preemptionTime)
	result, status := p.DefaultPreemption.PostFilter(ctx, state, pod, statuses)
	// Without a result, the pod may not preempt or still waits for its victims, and keeps its nomination.
	if status.IsSuccess() || result == nil {
		return result, status, true
	}
	if p.reclaim.overBudget.Load() {
		return nil, fwk.NewStatus(fwk.Unschedulable, "its team is below its guarantee, but taking borrowed GPUs back would break a PodDisruptionBudget"), false
	}
	return nil, nil, false
}

// outranking is the pod as upstream must see it, since a guarantee counts for more than any tenant's priority.
func outranking(pod *corev1.Pod) *corev1.Pod {
	raised := *pod
	raised.Spec.Priority = new(scheduling.SystemCriticalPriority)
	return &raised
}

// PodEligibleToPreemptOthers lets a pod wait for victims that have its priority, or more.
func (p *Preemption) PodEligibleToPreemptOthers(ctx context.Context, pod *corev1.Pod, nominated *fwk.Status) (bool, string) {
	if p.reclaim != nil {
		pod = outranking(pod)
	}
	return p.DefaultPreemption.PodEligibleToPreemptOthers(ctx, pod, nominated)
}

// GetOffsetAndNumCandidates has every node looked at, so that the team that borrows most is found.
func (p *Preemption) GetOffsetAndNumCandidates(nodes int32) (offset, count int32) {
	if offset, count = p.DefaultPreemption.GetOffsetAndNumCandidates(nodes); p.reclaim != nil {
		count = nodes
	}
	return offset, count
}

// OrderedScoreFuncs ranks nodes as compareReclaims ranks the choices on one.
func (p *Preemption) OrderedScoreFuncs(ctx context.Context, victims map[string]*extenderv1.Victims) []func(node string) int64 {
	if p.reclaim == nil {
		return p.DefaultPreemption.OrderedScoreFuncs(ctx, victims)
	}
	choiceOn := func(node string) victimChoice {
		choice, _ := p.reclaim.choices.Load(node)
		return choice.(victimChoice)
	}
	var best victimChoice
	for node := range victims {
		if best.pods == nil || compareReclaims(choiceOn(node), best) < 0 {
			best = choiceOn(node)
		}
	}
	return []func(string) int64{func(node string) int64 { return -int64(compareReclaims(choiceOn(node), best)) }}
}

// compareReclaims puts first what takes from the team that borrows most, and then the fewest evictions.
func compareReclaims(a, b victimChoice) int {
	return cmp.Or(cmp.Compare(quota.Rounded(b.borrowed), quota.Rounded(a.borrowed)), cmp.Compare(len(a.pods), len(b.pods)), a.compare(b))
}

// reclaimOn returns the best victims on a node, or none.
func (p *Preemption) reclaimOn(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo,
	all []*preemption.DomainVictim, pdbs []*policyv1.PodDisruptionBudget,
) ([]*corev1.Pod, int, *fwk.Status) {
	a, c := candidateIn(state, node.Node().Name)
	none := fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) had no borrowed GPUs to take back")
	if all = p.evictable(a, c, all); len(all) == 0 || c.byUpstream {
		return nil, 0, none
	}
	var best victimChoice
	pdbs = p.standings.budgetsLeft(pdbs)
	for _, set := range slices.Concat(p.setsByTeam(a, c), a.victimSetsOn(c)) {
		if budgetIn(state).elapsed() > preemptionTime*3/4 {
			break
		}
		choice, status := p.choose(ctx, state, outranking(pod), node, among(all, set), pdbs)
		switch {
		case !status.IsSuccess() || len(choice.pods) == 0 || !a.staysWithinGuarantee(c, choice.pods):
		case choice.violations > 0:
			p.reclaim.overBudget.Store(true)
		case best.pods == nil || compareReclaims(choice, best) < 0:
			best = choice
		}
	}
	if best.pods == nil {
		return nil, 0, none
	}
	p.reclaim.choices.Store(c.name, best)
	a.noteFreedPlacement(c, best.pods)
	return best.pods, 0, nil
}

// setsByTeam has a node's holders of each team, and those of all together.
func (p *Preemption) setsByTeam(a *attempt, c *candidate) []podSet {
	sets, indexes := []podSet{{}}, map[string]int{}
	for _, claim := range a.claimsByNode()[c.name] {
		rival := p.standings.rivalOf(claim.namespace)
		if rival != nil && indexes[rival.Name] == 0 {
			sets, indexes[rival.Name] = append(sets, podSet{}), len(sets)
		}
		for _, pod := range claim.pods {
			if sets[0][pod.UID] = true; rival != nil {
				sets[indexes[rival.Name]][pod.UID] = true
			}
		}
	}
	return sets
}

func (a *attempt) staysWithinGuarantee(c *candidate, victims []*corev1.Pod) bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	placed, fits := a.place(a.siteWithout(c, podSetOf(victims).has))
	after := a.accounts.used(a.accounts.team)
	after.Add(c.machine.Charges(placed.Picks)...)
	return fits && quota.Borrowed(a.accounts.team.Spec, after.Total()) == 0
}

// evictable leaves out the victims that guarantees protect.
func (p *Preemption) evictable(a *attempt, c *candidate, all []*preemption.DomainVictim) []*preemption.DomainVictim {
	if p.standings == nil {
		return all
	}
	holders := podSet{}
	for _, claim := range a.claimsByNode()[c.name] {
		for _, pod := range claim.pods {
			holders[pod.UID] = holders[pod.UID] || len(claim.picks) > 0
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(victim *preemption.DomainVictim) bool {
		return slices.ContainsFunc(victim.Pods(), func(info fwk.PodInfo) bool {
			return !p.standings.mayEvict(info.GetPod(), holders.has(info.GetPod()), p.reclaim != nil)
		})
	})
}
