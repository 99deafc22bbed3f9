package assess

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/cli/history"
)

// idleBelow is the mean part of its compute under which a GPU did next to no work.
const idleBelow = 0.01

func (a *assessment) use() *Use {
	use := &Use{Start: a.History.First, End: a.History.Last, ResizedPods: len(a.resized)}
	for _, p := range a.pods {
		if _, resized := a.resized[p]; len(p.needs) > 0 && !resized {
			use.KeptPods++
		}
	}
	measured := a.measuredGPUs()
	for _, n := range a.gpuNodes() {
		// A node that was replaced under its name has had more GPUs than it has.
		gpus := slices.SortedStableFunc(slices.Values(measured[n]), func(a, b history.GPU) int { return b.Last.Compare(a.Last) })
		gpus = gpus[:min(len(gpus), n.gpus)]
		use.MeasuredGPUs, use.UnknownGPUs = use.MeasuredGPUs+len(gpus), use.UnknownGPUs+n.gpus-len(gpus)
		for _, g := range gpus {
			use.WorkingGPUs += g.MeanCompute
			if g.MeanCompute < idleBelow {
				use.IdleGPUs++
			}
		}
	}
	use.WorkingGPUs = rounded(use.WorkingGPUs)
	return use
}

func (a *assessment) measuredGPUs() map[*node][]history.GPU {
	measured := map[*node][]history.GPU{}
	for _, g := range a.History.GPUs {
		if n := a.byName[g.Node]; n != nil && g.HasCompute {
			measured[n] = append(measured[n], g)
		}
	}
	return measured
}
