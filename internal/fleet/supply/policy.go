package supply

import (
	"slices"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// PolicyOf leaves out the partitions to keep ready, whose places depend on the GPU.
func PolicyOf(settings v1alpha1.GPUSettings) gpu.Policy {
	return gpu.Policy{
		Withheld:          settings.Withheld,
		Forms:             convert[gpu.Form](settings.Forms),
		Profiles:          convert[string](settings.Profiles),
		Shares:            int64(settings.Shares),
		FixedLayout:       settings.FixedLayout,
		BindingConditions: settings.BindingConditions,
	}
}

// ReadyProfiles has an entry for each partition that a GPU is to keep ready.
func ReadyProfiles(settings v1alpha1.GPUSettings, g *gpu.GPU) (names []string) {
	policy := PolicyOf(settings)
	for _, ready := range settings.KeepReady {
		// A policy may cover several boards, and names the profiles of each.
		name := string(ready.Profile)
		offered := slices.ContainsFunc(g.Profiles, func(p gpu.Profile) bool { return p.Name == name })
		if offered && policy.Allows(gpu.Device{Form: gpu.MIG, Partition: gpu.Partition{Profile: name}}) {
			names = append(names, slices.Repeat([]string{name}, int(ready.Count))...)
		}
	}
	return names
}

func convert[To, From ~string](from []From) (to []To) {
	for _, s := range from {
		to = append(to, To(s))
	}
	return to
}
