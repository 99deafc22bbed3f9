package packing

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/kubernetes/pkg/apis/scheduling"

	"github.com/kerf-gpu/kerf/internal/fleet/quota"
)

// Two rules keep teams from evicting each other in a loop. A pod takes GPUs back only if
// its team stays within its guarantee. And another team's pod, of whatever priority, is
// evicted only while that team is above its own, so its replacement cannot take any back.

// standings has the GPUs that each team will hold once the pods that are on their way out have gone.
type standings struct {
	*accounts
	gpus map[string]float64
}

// isBelowGuarantee goes by claims alone, so that a nominated pod does not count against itself.
func (s *accounts) isBelowGuarantee(team *quota.Quota) bool {
	return team != nil && s.held()[team.Name].Total() < *team.Spec.Guaranteed
}

// yieldsTo says that a nominated pod keeps its place from this one, though its priority is lower.
func (s *accounts) yieldsTo(nominee *corev1.Pod) bool {
	if s == nil {
		return false
	}
	team := s.quotas.of(nominee.Namespace).Team()
	return !sameTeam(team, s.team) && s.isBelowGuarantee(team)
}

func sameTeam(a, b *quota.Quota) bool { return a != nil && b != nil && a.Name == b.Name }

// standings is nil if no guarantee bears on whom the pod may preempt.
func (a *attempt) standings(pod *corev1.Pod) *standings {
	if a.accounts == nil || len(a.Claims) == 0 || isCritical(pod) {
		return nil
	}
	s := &standings{accounts: a.accounts, gpus: map[string]float64{}}
	for name, usage := range s.held() {
		s.gpus[name] = usage.Total()
	}
	for _, claims := range a.claimsByNode() {
		for _, claim := range claims {
			if !claim.endsWith(s.isLeaving) {
				continue
			}
			for _, q := range s.quotas.of(claim.namespace) {
				s.gpus[q.Name] -= claim.gpus()
			}
		}
	}
	return s
}

func isCritical(pod *corev1.Pod) bool {
	return corev1helpers.PodPriority(pod) >= scheduling.SystemCriticalPriority
}

func (claim allocatedClaim) gpus() float64 {
	return quota.UsageOf(claim.machine.Charges(claim.picks)...).Total()
}

func (s *standings) isLeaving(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || slices.ContainsFunc(s.doomed, func(other *corev1.Pod) bool { return other.UID == pod.UID })
}

// rivalOf returns a namespace's team, unless it has none or it is the preemptor's.
func (s *standings) rivalOf(namespace string) *quota.Quota {
	if team := s.quotas.of(namespace).Team(); !sameTeam(team, s.team) {
		return team
	}
	return nil
}

func (s *standings) borrowed(team *quota.Quota) float64 {
	return quota.Borrowed(team.Spec, s.gpus[team.Name])
}

// mayEvict says whether a pod can be a victim at all. To take GPUs back, only a borrower's will do.
func (s *standings) mayEvict(pod *corev1.Pod, holdsGPUs, reclaiming bool) bool {
	switch rival := s.rivalOf(pod.Namespace); {
	case s.isLeaving(pod):
		return true
	case rival != nil && holdsGPUs:
		return s.borrowed(rival) > 0 && !isCritical(pod)
	}
	return !reclaiming
}

// weigh says whether each victim would go while its team still borrows, if the smallest went
// first. It returns how much the team borrows that, of those concerned, borrows least.
func (s *standings) weigh(claims []allocatedClaim, isVictim func(*corev1.Pod) bool, unitOf func(*corev1.Pod) unitID) (leastBorrowed float64, fair bool) {
	type loss struct {
		team           *quota.Quota
		total, largest float64
	}
	// The claims of a pod, or of a gang, go together.
	losses, byUnit := map[string]loss{}, map[unitID]float64{}
	for _, claim := range claims {
		ends := func(pod *corev1.Pod) bool { return isVictim(pod) || s.isLeaving(pod) }
		if rival := s.rivalOf(claim.namespace); rival != nil && claim.endsWith(ends) && !claim.endsWith(s.isLeaving) {
			unit, gpus, before := unitOf(claim.pods[0]), claim.gpus(), losses[rival.Name]
			byUnit[unit] += gpus
			losses[rival.Name] = loss{rival, before.total + gpus, max(before.largest, byUnit[unit])}
		}
	}
	leastBorrowed = math.MaxInt32
	for name, l := range losses {
		if quota.Borrowed(l.team.Spec, s.gpus[name]-l.total+l.largest) == 0 {
			return 0, false
		}
		leastBorrowed = min(leastBorrowed, s.borrowed(l.team))
	}
	return leastBorrowed, true
}

// budgetsLeft takes nominated pods' victims off the budgets, whose statuses may not show them yet.
func (s *standings) budgetsLeft(budgets []*policyv1.PodDisruptionBudget) []*policyv1.PodDisruptionBudget {
	budgets = slices.Clone(budgets)
	for _, victim := range s.doomed {
		for i, budget := range budgets {
			if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && budget.Namespace == victim.Namespace && selector.Matches(labels.Set(victim.Labels)) {
				budgets[i] = budget.DeepCopy()
				budgets[i].Status.DisruptionsAllowed--
			}
		}
	}
	return budgets
}
