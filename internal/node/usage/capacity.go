package usage

import (
	"cmp"
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Condition is a GPU's health, policy and offer, which the plugin supplies.
type Condition struct {
	Healthy bool
	Taints  []Taint
	// XID is the worst standing fault, or 0.
	XID int
	// Offered are the devices that are published and not tainted, held or not.
	Offered []gpu.Device
	Policy  gpu.Policy
	Layout  gpu.Layout
}

// Taint is one on any of a GPU's devices.
type Taint struct {
	Key, Value string
}

// claimable returns the largest fraction of a GPU that further claims could get.
func claimable(g *gpu.GPU, condition Condition, holds []gpu.Device, granted gpu.Grant) float64 {
	var (
		carved     []gpu.Partition
		candidates []gpu.Device
		split      float64
	)
	for _, d := range holds {
		if d.Form == gpu.MIG && !slices.Contains(carved, d.Partition) {
			carved = append(carved, d.Partition)
		}
	}
	for _, d := range condition.Offered {
		switch {
		case d.Form == gpu.Monitor || slices.ContainsFunc(holds, d.Conflicts):
		case d.Form == gpu.Whole:
			return 1
		case d.Form.Shareable():
			// Each share takes a place, and some of both compute and memory.
			left := g.Share(1, gpu.MiB).Plus(granted)
			if int64(len(holds)) < condition.Policy.SharesOf(d.Form) && round(left.Compute) <= 1 && round(left.Memory) <= 1 {
				return 1 - granted.Fraction()
			}
		case d.Split:
			split += g.Grant(d, condition.Layout).Fraction()
		case g.Fits(d.Partition, carved):
			candidates = append(candidates, d)
		}
	}
	return split + bestPacking(g, candidates)
}

// bestPacking returns the largest sum of fractions of partitions that do not overlap.
func bestPacking(g *gpu.GPU, partitions []gpu.Device) (best float64) {
	slices.SortFunc(partitions, func(a, b gpu.Device) int { return cmp.Compare(a.Partition.Start, b.Partition.Start) })
	// endingWith[i] is the best packing whose last partition is the i-th.
	endingWith := make([]float64, len(partitions))
	for i, d := range partitions {
		for j, before := range partitions[:i] {
			if !before.Partition.Overlaps(d.Partition) {
				endingWith[i] = max(endingWith[i], endingWith[j])
			}
		}
		endingWith[i] += g.Grant(d, gpu.Layout{}).Fraction()
		best = max(best, endingWith[i])
	}
	return best
}

func (s *gpuState) stranded(condition Condition) float64 {
	var (
		holds   []gpu.Device
		granted gpu.Grant
	)
	for i := range s.holdings {
		h := &s.holdings[i]
		for range h.shares {
			holds = append(holds, h.hold.Use().Device)
		}
		granted = granted.Plus(gpu.Grant(h.hold.Grant))
	}
	return round(max(0, 1-s.heldFraction()-claimable(s.gpu, condition, holds, granted)))
}
