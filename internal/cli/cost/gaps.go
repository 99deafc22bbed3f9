package cost

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// mergeGaps joins the GPUs' gaps of one kind where they overlap, and sorts them by time.
func mergeGaps(meters map[gpuKey]*meter) []Gap {
	type gpuGap struct {
		gap
		gpu gpuKey
	}
	var all []gpuGap
	for gpu, m := range meters {
		for _, g := range m.gaps {
			all = append(all, gpuGap{g, gpu})
		}
	}
	slices.SortFunc(all, func(a, b gpuGap) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), a.from.Compare(b.from), compareGPUs(a.gpu, b.gpu))
	})
	merged := []Gap{}
	for len(all) > 0 {
		joined, hours, gpus, nodes := all[0].gap, 0.0, sets.New[gpuKey](), sets.New[string]()
		for ; len(all) > 0 && all[0].kind == joined.kind && !all[0].from.After(joined.to); all = all[1:] {
			if all[0].to.After(joined.to) {
				joined.to = all[0].to
			}
			hours += all[0].length().Hours()
			gpus.Insert(all[0].gpu)
			nodes.Insert(all[0].gpu.node)
		}
		merged = append(merged, Gap{
			Kind: joined.kind, Start: joined.from.Round(time.Second).UTC(), End: joined.to.Round(time.Second).UTC(),
			GPUs: len(gpus), GPUHours: hoursOf(hours), Nodes: sets.List(nodes),
		})
	}
	slices.SortStableFunc(merged, func(a, b Gap) int { return a.Start.Compare(b.Start) })
	return merged
}

func (sums *accumulator) unpricedModels() []Unpriced {
	hours, nodes := map[string]float64{}, map[string][]string{}
	for _, key := range slices.SortedFunc(maps.Keys(sums.unpriced), func(a, b nodeModel) int { return cmp.Compare(a.node, b.node) }) {
		hours[key.model] += sums.unpriced[key]
		nodes[key.model] = append(nodes[key.model], key.node)
	}
	all := []Unpriced{}
	for _, model := range slices.Sorted(maps.Keys(hours)) {
		all = append(all, Unpriced{model, hoursOf(hours[model]), nodes[model]})
	}
	return all
}

// LargestGaps returns at most some, in the order of time.
func (r *Report) LargestGaps(most int) []Gap {
	largest := slices.SortedStableFunc(slices.Values(r.Gaps), func(a, b Gap) int { return cmp.Compare(b.GPUHours, a.GPUHours) })
	largest = largest[:min(most, len(largest))]
	slices.SortStableFunc(largest, func(a, b Gap) int { return a.Start.Compare(b.Start) })
	return largest
}

// uncounted says that a moment is in a gap, and in a step in which no GPU has a sample.
func (r *Report) uncounted(t time.Time) (lost bool) {
	i, _ := slices.BinarySearchFunc(r.Timeline, t, func(p Point, t time.Time) int { return p.Time.Compare(t) })
	if len(r.Timeline) == 0 || r.Timeline[min(i, len(r.Timeline)-1)].TotalGPUs != nil {
		return false
	}
	for _, g := range r.Gaps {
		if t.After(g.Start) && !t.After(g.End) {
			if g.Kind == Bridged {
				return false
			}
			lost = true
		}
	}
	return lost
}
