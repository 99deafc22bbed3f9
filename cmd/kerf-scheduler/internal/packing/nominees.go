package packing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// freedPlacement is the placement that a pod's victims on one node will open.
type freedPlacement struct {
	picks   []placement.Pick
	victims []*corev1.Pod
	// gpus tell whether the node has published other devices since.
	gpus []placement.GPUState
}

func (a *attempt) noteFreedPlacement(c *candidate, victims []*corev1.Pod) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.record.freedPlacements == nil {
		a.record.freedPlacements = map[string]freedPlacement{}
	}
	placed, _ := a.place(a.siteWithout(c, podSetOf(victims).has))
	a.record.freedPlacements[c.name] = freedPlacement{picks: placed.Picks, victims: victims, gpus: c.node.GPUs}
}

// reserveForNominees sets devices aside for each pod that has preempted on the node, unless
// the pod being scheduled has a higher priority, and no guarantee stands against that.
func (p *Plugin) reserveForNominees(a *attempt, c *candidate, who claimant, claims []*resourceapi.ResourceClaim) {
	pod := who.pod
	for _, info := range p.handle.NominatedPodsForNode(c.name) {
		nominee := info.GetPod()
		if nominee.UID == pod.UID || corev1helpers.PodPriority(nominee) < corev1helpers.PodPriority(pod) && !a.accounts.yieldsTo(nominee) {
			continue
		}
		// A gang's seats say more than its members' nominations, which count only after a restart.
		if key, marked := gangs.KeyOf(nominee); marked && (who.gang != nil && who.gang.Key == key || p.gangs.records[key] != nil && p.gangs.records[key].booking != nil) {
			continue
		}
		d, err := p.demandOf(nominee, claims)
		if err != nil || d.holdsClaims() {
			continue
		}
		if slices.ContainsFunc(d.uids, func(uid types.UID) bool { return slices.Contains(a.uids, uid) }) {
			a.sharesNominatedClaim = true
			continue
		}
		picks := p.freedPlacementFor(nominee, d, a, c)
		if c.setAside(picks); a.accounts != nil {
			a.accounts.promise(nominee, c.machine.Charges(picks), p.recordOf(nominee).freedPlacements[c.name].victims)
		}
	}
}

// freedPlacementFor works the placement out again if it is not remembered, as after a restart.
func (p *Plugin) freedPlacementFor(nominee *corev1.Pod, d demand, a *attempt, c *candidate) []placement.Pick {
	v, known := p.recordOf(nominee).freedPlacements[c.name]
	if known && sameHardware(v.gpus, c.node.GPUs) {
		return v.picks
	}
	options, err := p.fleet.Options(d.Claims, p.overlay.DeviceClasses())
	if err != nil {
		return nil
	}
	options.GiveUpWhen(p.budget.expired)
	ending := func(holder *corev1.Pod) bool {
		return holder.DeletionTimestamp != nil && (corev1helpers.PodPriority(holder) < corev1helpers.PodPriority(nominee) || a.accounts.yieldsTo(nominee))
	}
	placed, _ := options.Place(p.budget.context(), a.siteWithout(c, ending), p.history.Mix())
	return placed.Picks
}

func sameHardware(then, now []placement.GPUState) bool {
	return slices.EqualFunc(then, now, func(a, b placement.GPUState) bool { return a.Hardware == b.Hardware })
}

// withReservations returns the allocations to show upstream. On the nodes that it judges,
// reserved devices and shared GPUs that the pod must not join count as taken. The result is
// nil if there are none of either.
func (a *attempt) withReservations(claims []resourceapi.DeviceClaim, judges func(*candidate) bool) (allocated *structured.AllocatedState) {
	for _, c := range a.candidates {
		if !judges(c) || a.allocated == nil {
			continue
		}
		barred := append(c.machine.Closed(c.node, claims), c.reserved...)
		if len(barred) == 0 {
			continue
		}
		if allocated == nil {
			allocated = &structured.AllocatedState{
				AllocatedDevices:         a.allocated.AllocatedDevices.Clone(),
				AllocatedSharedDeviceIDs: a.allocated.AllocatedSharedDeviceIDs,
				AggregatedCapacity:       a.allocated.AggregatedCapacity.Clone(),
			}
		}
		c.machine.Hold(barred, allocated)
	}
	return allocated
}

// awaitsRelease says whether a node will have room as soon as the claims of
// pods that are gone have been freed. Preempting more would then be for nothing.
func (a *attempt) awaitsRelease(usable func(node string) bool) bool {
	for name, claims := range a.claimsByNode() {
		c := a.candidates[name]
		if c.byUpstream || !usable(name) || !slices.ContainsFunc(claims, func(claim allocatedClaim) bool { return len(claim.pods) == 0 }) {
			continue
		}
		if _, fits := a.place(a.siteWithout(c, podSet{}.has)); fits {
			return true
		}
	}
	return false
}
