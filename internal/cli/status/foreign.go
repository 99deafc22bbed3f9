package status

import (
	"fmt"
	"slices"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// addForeign takes the GPU's published devices, if it has any.
func (g *GPUSummary) addForeign(reported v1alpha1.GPUStatus, devices []device) {
	for _, status := range reported.Partitions {
		if !status.Foreign {
			continue
		}
		p := Partition{status.Profile, int(status.PlacementStart), int(status.PlacementSize)}
		g.Foreign = append(g.Foreign, p)
		// One with several compute instances has no UUID either, but has devices.
		if status.UUID == "" && !slices.ContainsFunc(devices, func(d device) bool { return !d.withdrawn && d.partition != nil && p.covers(d.partition.Start) }) {
			g.Unusable = append(g.Unusable, p)
		}
	}
	g.Displaced = len(g.Foreign) > 0 && !slices.ContainsFunc(devices, func(d device) bool { return d.withdrawn && !slices.ContainsFunc(g.Foreign, d.overlaps) })
}

func (d device) overlaps(p Partition) bool {
	return d.form != gpu.Monitor && (d.partition.covers(p.Start) || p.covers(d.partition.Start))
}

// UnexplainedTaints leaves out the withdrawn taint where a policy, a drain or foreign partitions account for it.
func (g GPUSummary) UnexplainedTaints() []string {
	return slices.DeleteFunc(slices.Clone(g.Taints), func(taint string) bool {
		return taint == gpu.WithdrawnTaint && (g.WithheldBy != "" || g.Drained || g.Displaced)
	})
}

// Troubles are the plugin's problems, and a sentence for each unusable partition.
func (g GPUSummary) Troubles() []string {
	troubles := slices.Clone(g.Problems)
	for _, p := range g.Unusable {
		troubles = append(troubles, fmt.Sprintf("the foreign partition %s at slice %d has no compute instance that a claim can get; create one in it, or destroy it", p.Profile, p.Start))
	}
	return troubles
}
