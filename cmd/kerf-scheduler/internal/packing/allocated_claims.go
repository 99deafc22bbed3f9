package packing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// holding is an allocated claim that would be freed if its pods ended.
type holding struct {
	picks []placement.Pick
	// results include other drivers' devices.
	results []resourceapi.DeviceRequestAllocationResult
	// pods are those that still exist. Without any, the claim is about to be freed.
	pods []*corev1.Pod
}

// holdingsOn lists the claims by node. It leaves out those that no pod's end
// would free: one that is reserved for nobody, or for something else than pods.
func (p *Plugin) holdingsOn(candidates map[string]*candidate, claims []*resourceapi.ResourceClaim) map[string][]holding {
	holdings := map[string][]holding{}
	notAPod := func(r resourceapi.ResourceClaimConsumerReference) bool { return !podstate.IsPod(r) }
	for _, claim := range claims {
		consumers := claim.Status.ReservedFor
		if claim.Status.Allocation == nil || len(consumers) == 0 || slices.ContainsFunc(consumers, notAPod) {
			continue
		}
		results := fleet.Held(claim)
		c := candidateHolding(candidates, claim.Status.Allocation)
		if c == nil || len(results) == 0 {
			continue
		}
		h := holding{picks: c.machine.Picks(results), results: results}
		for _, consumer := range consumers {
			if pod := p.livePod(claim.Namespace, consumer.Name, consumer.UID); pod != nil {
				h.pods = append(h.pods, pod)
			}
		}
		holdings[c.name] = append(holdings[c.name], h)
	}
	return holdings
}

// candidateHolding returns nil for devices that belong to no one node.
func candidateHolding(candidates map[string]*candidate, allocation *resourceapi.AllocationResult) *candidate {
	for _, term := range ptr.Deref(allocation.NodeSelector, corev1.NodeSelector{}).NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return candidates[field.Values[0]]
			}
		}
	}
	return nil
}

// livePod returns nil for a pod that has ended or is gone.
func (p *Plugin) livePod(namespace, name string, uid types.UID) *corev1.Pod {
	pod, err := p.podLister.Pods(namespace).Get(name)
	if err != nil || pod.UID != uid {
		return nil
	}
	return pod
}

// siteWithout returns the candidate once some pods have ended, with what is
// reserved on it. A claim is freed only if all its pods end.
func (a *attempt) siteWithout(c *candidate, ends func(*corev1.Pod) bool) fleet.Site {
	site := c.site()
	var freed []placement.Pick
	for _, h := range a.holdings()[c.name] {
		if !slices.ContainsFunc(h.pods, func(pod *corev1.Pod) bool { return !ends(pod) }) {
			freed, site.Freed = append(freed, h.picks...), append(site.Freed, h.results...)
		}
	}
	nothing := &placement.Request{}
	site.Room = c.unreserved.Without(nothing, freed).With(nothing, c.reserved)
	return site
}
