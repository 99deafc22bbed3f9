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

// allocatedClaim is an allocated claim that would be freed if its pods ended.
type allocatedClaim struct {
	namespace string
	machine   *fleet.Machine
	picks     []placement.Pick
	// results include other drivers' devices.
	results []resourceapi.DeviceRequestAllocationResult
	// pods are those that still exist. Without any, the claim is about to be freed.
	pods []*corev1.Pod
}

// endsWith says that all of the claim's pods end.
func (claim allocatedClaim) endsWith(ends func(*corev1.Pod) bool) bool {
	return !slices.ContainsFunc(claim.pods, func(pod *corev1.Pod) bool { return !ends(pod) })
}

// allocatedClaimsOn lists the allocated claims by node. It leaves out those that preemption
// cannot free, which are reserved for nobody or for something other than pods.
func (p *Plugin) allocatedClaimsOn(candidates map[string]*candidate, claims []*resourceapi.ResourceClaim) map[string][]allocatedClaim {
	claimsByNode := map[string][]allocatedClaim{}
	notAPod := func(r resourceapi.ResourceClaimConsumerReference) bool { return !podstate.IsPod(r) }
	for _, claim := range claims {
		consumers := claim.Status.ReservedFor
		if claim.Status.Allocation == nil || len(consumers) == 0 || slices.ContainsFunc(consumers, notAPod) {
			continue
		}
		results := fleet.Held(claim)
		c := candidateOf(candidates, claim.Status.Allocation)
		if c == nil || len(results) == 0 {
			continue
		}
		held := allocatedClaim{namespace: claim.Namespace, machine: c.machine, picks: c.machine.Picks(results), results: results}
		for _, consumer := range consumers {
			if pod := p.livePod(claim.Namespace, consumer.Name, consumer.UID); pod != nil {
				held.pods = append(held.pods, pod)
			}
		}
		claimsByNode[c.name] = append(claimsByNode[c.name], held)
	}
	return claimsByNode
}

// candidateOf returns nil for devices that belong to no one node.
func candidateOf(candidates map[string]*candidate, allocation *resourceapi.AllocationResult) *candidate {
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
	for _, claim := range a.claimsByNode()[c.name] {
		if claim.endsWith(ends) {
			freed, site.Freed = append(freed, claim.picks...), append(site.Freed, claim.results...)
		}
	}
	nothing := &placement.Request{}
	site.Room = c.unreserved.Without(nothing, freed).With(nothing, c.reserved)
	return site
}
