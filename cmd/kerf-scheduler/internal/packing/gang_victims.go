package packing

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// stuckTime is how long after its grace period a pod is still counted on to go.
const stuckTime = 2 * time.Minute

// unitID is equal for pods that are preempted together.
type unitID struct {
	gang gangs.Key
	pod  types.UID
}

// unitOf needs no lock.
func (l *ledger) unitOf(pod *corev1.Pod) unitID {
	if key, marked := gangs.KeyOf(pod); marked {
		if key.Kind != gangs.Kubernetes {
			return unitID{gang: key}
		}
		if declared := l.Declaration(key); declared != nil && !declared.EvictsSingly {
			return unitID{gang: key}
		}
	}
	return unitID{pod: pod.UID}
}

// victimUnit is a lone pod, a gang, or a claim whose pods have gone.
type victimUnit struct {
	gang.Victim
	pods []fwk.PodInfo
	// claims are freed when the pods end.
	claims []allocatedClaim
}

func (u victimUnit) hasPod(is func(*corev1.Pod) bool) bool {
	return slices.ContainsFunc(u.pods, func(info fwk.PodInfo) bool { return is(info.GetPod()) })
}

func (u victimUnit) holdsGPUs() bool {
	return slices.ContainsFunc(u.claims, func(claim allocatedClaim) bool { return len(claim.picks) > 0 })
}

// allUnits has every pod but the gang's own that stay.
func (pl *planning) allUnits() (units []victimUnit) {
	indexes, ofPod := map[unitID]int{}, map[types.UID]int{}
	for node, c := range pl.nodes {
		for _, info := range c.info.GetPods() {
			pod := info.GetPod()
			id, leaving := pl.plugin.gangs.unitOf(pod), pod.DeletionTimestamp != nil || pl.record.victims.has(pod)
			if pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > stuckTime || !leaving && id.gang == pl.gang.Key {
				continue
			}
			if leaving {
				id = unitID{pod: pod.UID}
			}
			i, known := indexes[id]
			if !known {
				i, indexes[id] = len(units), len(units)
				units = append(units, victimUnit{Victim: gang.Victim{Leaving: leaving, Priority: corev1helpers.PodPriority(pod)}})
			}
			u, taken := &units[i], info.CalculateResource().Resource
			u.pods, u.Pods, u.Priority, ofPod[pod.UID] = append(u.pods, info), u.Pods+1, max(u.Priority, corev1helpers.PodPriority(pod)), i
			u.Holdings = append(u.Holdings, gang.Holding{Node: node, Resources: placement.Resources{MilliCPU: taken.GetMilliCPU(), Memory: taken.GetMemory()}})
		}
	}
	for node, c := range pl.nodes {
		for _, claim := range pl.claimsByNode()[c.name] {
			i := len(units)
			if len(claim.pods) == 0 {
				units = append(units, victimUnit{Victim: gang.Victim{Leaving: true}})
			} else if i = ofPod[claim.pods[0].UID]; !claim.endsWith(func(pod *corev1.Pod) bool { unit, known := ofPod[pod.UID]; return known && unit == i }) {
				continue
			}
			units[i].claims, units[i].Holdings = append(units[i].claims, claim), append(units[i].Holdings, gang.Holding{Node: node, Picks: claim.picks})
		}
	}
	return units
}

// victimsAmong makes some units, and those that are leaving, the ones that the planning's questions refer to.
func (pl *planning) victimsAmong(all []victimUnit, may func(victimUnit) bool) (victims gang.Victims) {
	pl.units = slices.DeleteFunc(slices.Clone(all), func(u victimUnit) bool { return !u.Leaving && !may(u) })
	for _, u := range pl.units {
		victims.All = append(victims.All, u.Victim)
	}
	return victims
}

// disruptionBudgets are ready to be matched with many pods.
type disruptionBudgets struct {
	all       []*policyv1.PodDisruptionBudget
	selectors []labels.Selector
	// allowed has the disruptions that each has left.
	allowed []int
}

func newDisruptionBudgets(all []*policyv1.PodDisruptionBudget) disruptionBudgets {
	b := disruptionBudgets{all: all}
	for _, budget := range all {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || selector.Empty() {
			// Upstream's preemption reads them so.
			selector = labels.Nothing()
		}
		b.selectors, b.allowed = append(b.selectors, selector), append(b.allowed, int(budget.Status.DisruptionsAllowed))
	}
	return b
}

// covering returns the indexes of those that a pod's eviction would draw on.
func (b disruptionBudgets) covering(pod *corev1.Pod) (indexes []int) {
	for i, budget := range b.all {
		if _, counted := budget.Status.DisruptedPods[pod.Name]; budget.Namespace == pod.Namespace && !counted && b.selectors[i].Matches(labels.Set(pod.Labels)) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (b disruptionBudgets) violationsBy(pods []*corev1.Pod) (violations int) {
	left := slices.Clone(b.allowed)
	for _, pod := range pods {
		for _, i := range b.covering(pod) {
			if left[i]--; left[i] < 0 {
				violations++
			}
		}
	}
	return violations
}

// fellowsOf returns the running members of a pod's gang, with the pod. It is nil for a lone pod.
func (p *Preemption) fellowsOf(pod *corev1.Pod) []*corev1.Pod {
	if p.ledger == nil {
		return nil
	}
	id := p.ledger.unitOf(pod)
	if id.pod != "" || pod.DeletionTimestamp != nil {
		return nil
	}
	if known, found := p.fellows.Load(id); found {
		return known.([]*corev1.Pod)
	}
	placed := gangs.New(id.gang, nil, p.ledger.Pods(id.gang)).Placed
	p.fellows.Store(id, placed)
	return placed
}

// withFellows adds the rest of each victim's gang. Upstream expects the highest priority first.
func (p *Preemption) withFellows(victims []*corev1.Pod) []*corev1.Pod {
	whole, seen := slices.Clone(victims), podSetOf(victims)
	for _, victim := range victims {
		for _, fellow := range p.fellowsOf(victim) {
			if !seen.has(fellow) {
				whole, seen[fellow.UID] = append(whole, fellow), true
			}
		}
	}
	slices.SortStableFunc(whole, func(a, b *corev1.Pod) int {
		return cmp.Compare(corev1helpers.PodPriority(b), corev1helpers.PodPriority(a))
	})
	return whole
}
