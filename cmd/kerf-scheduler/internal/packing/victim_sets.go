package packing

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// suspectsOn lists sets of pods whose end might be enough: those in the way of
// each device that would do, those of each GPU, and those of the few GPUs that
// are cheapest to empty.
func (a *attempt) suspectsOn(c *candidate) []trial {
	holdings := a.holdings()[c.name]
	a.mutex.Lock()
	defer a.mutex.Unlock()

	var suspects []trial
	add := func(pods []*corev1.Pod) {
		set := trialOf(pods)
		if len(set) > 0 && !slices.ContainsFunc(suspects, func(other trial) bool { return maps.Equal(set, other) }) {
			suspects = append(suspects, set)
		}
	}
	holders := func(matters func(placement.Pick) bool) (pods []*corev1.Pod) {
		for _, h := range holdings {
			if slices.ContainsFunc(h.picks, matters) {
				pods = append(pods, h.pods...)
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
	var byGPU []choice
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
			byGPU = append(byGPU, choice{pods: holders(func(pick placement.Pick) bool { return pick.GPU == i })})
		}
	}
	slices.SortStableFunc(byGPU, choice.compare)
	var cheapest []*corev1.Pod
	for _, g := range byGPU {
		cheapest = append(cheapest, g.pods...)
		add(g.pods)
		add(cheapest)
	}
	return suspects
}
