package packing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// reserveForNominees keeps a placement for each pod that has preempted on the
// node, unless the pod in hand outranks it.
func (p *Plugin) reserveForNominees(a *attempt, c *candidate, pod *corev1.Pod) {
	for _, info := range p.handle.NominatedPodsForNode(c.name) {
		nominee := info.GetPod()
		if nominee.UID == pod.UID || corev1helpers.PodPriority(nominee) < corev1helpers.PodPriority(pod) {
			continue
		}
		d, err := p.demandOf(nominee)
		if err != nil || d.held {
			continue
		}
		request, err := p.fleet.Request(d.claims, p.lens.DeviceClasses())
		if err != nil {
			continue
		}
		// Victims are deleted in the background, so some may not be ending yet.
		victims := p.recordOf(nominee).victims[c.name]
		ends := func(holder *corev1.Pod) bool {
			return holder.DeletionTimestamp != nil || slices.Contains(victims, holder.UID)
		}
		if picks, fits := placement.PlaceOn(a.nodeWithout(c, ends), request, p.history.Mix()); fits {
			c.reserved = append(c.reserved, picks...)
			c.node = c.node.With(request, picks)
		}
	}
}

// withReservations returns the allocations as upstream must see them on the
// nodes that it judges, or nil if none of those has a reservation.
func (a *attempt) withReservations() (allocated *structured.AllocatedState) {
	for _, c := range a.candidates {
		if len(c.reserved) == 0 || !c.upstreams || a.allocated == nil {
			continue
		}
		if allocated == nil {
			allocated = &structured.AllocatedState{
				AllocatedDevices:         a.allocated.AllocatedDevices.Clone(),
				AllocatedSharedDeviceIDs: a.allocated.AllocatedSharedDeviceIDs,
				AggregatedCapacity:       a.allocated.AggregatedCapacity.Clone(),
			}
		}
		c.machine.Hold(c.reserved, allocated)
	}
	return allocated
}

// awaitsRelease says whether a node will have room as soon as the claims of
// pods that are gone have been freed. Preempting more would then be for nothing.
func (a *attempt) awaitsRelease(usable func(node string) bool) bool {
	for name, holdings := range a.holdings() {
		c := a.candidates[name]
		if c.upstreams || !usable(name) || !slices.ContainsFunc(holdings, func(h holding) bool { return len(h.pods) == 0 }) {
			continue
		}
		if _, fits := a.place(a.nodeWithout(c, trial{}.removed)); fits {
			return true
		}
	}
	return false
}
