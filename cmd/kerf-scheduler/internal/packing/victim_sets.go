package packing

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// victimSetsOn lists sets of pods whose eviction might make room: those that block each
// suitable device, those on each GPU, and those on the one, two, three and more GPUs that are
// cheapest to empty.
func (a *attempt) victimSetsOn(c *candidate) []podSet {
	claims := a.claimsByNode()[c.name]
	a.mutex.Lock()
	defer a.mutex.Unlock()

	var sets []podSet
	add := func(pods []*corev1.Pod) {
		set := podSetOf(pods)
		if len(set) > 0 && !slices.ContainsFunc(sets, func(other podSet) bool { return maps.Equal(set, other) }) {
			sets = append(sets, set)
		}
	}
	holders := func(matters func(placement.Pick) bool) (pods []*corev1.Pod) {
		for _, claim := range claims {
			if slices.ContainsFunc(claim.picks, matters) {
				pods = append(pods, claim.pods...)
			}
		}
		return pods
	}

	var needs []placement.Need
	for _, r := range a.options.Requests {
		for _, need := range r.Needs {
			if !slices.Contains(needs, need) {
				needs = append(needs, need)
			}
		}
	}
	var byGPU []victimChoice
	for i, g := range c.node.GPUs {
		wanted := false
		for _, need := range needs {
			offer := need.Selector.Offer(g.Hardware)
			for device := range offer.Devices.All() {
				wanted = true
				add(holders(func(pick placement.Pick) bool {
					return pick.GPU == i && !g.Empty().With(pick.Device, pick.Amounts).Usable(offer).Has(device)
				}))
			}
		}
		if wanted {
			byGPU = append(byGPU, victimChoice{pods: holders(func(pick placement.Pick) bool { return pick.GPU == i })})
		}
	}
	slices.SortStableFunc(byGPU, victimChoice.compare)
	var cheapest []*corev1.Pod
	for _, g := range byGPU {
		cheapest = append(cheapest, g.pods...)
		add(g.pods)
		add(cheapest)
	}
	return sets
}
