package assess

import (
	"cmp"
	"slices"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
)

const mostWasteful = 10

// waste ranks by money if every workload has a price, and else by GPUs.
func (a *assessment) waste() (waste []Workload) {
	for _, w := range a.workloads {
		if row, measured := a.wasteOf(w); measured && row.WastedGPUs > 0 {
			waste = append(waste, row)
		}
	}
	priced := !slices.ContainsFunc(waste, func(w Workload) bool { return w.WastedPerMonth == nil })
	slices.SortFunc(waste, func(a, b Workload) int {
		if priced && *a.WastedPerMonth != *b.WastedPerMonth {
			return cmp.Compare(*b.WastedPerMonth, *a.WastedPerMonth)
		}
		return cmp.Or(cmp.Compare(b.WastedGPUs, a.WastedGPUs), a.Compare(b.Object))
	})
	return waste[:min(len(waste), mostWasteful)]
}

// wasteOf takes what the workload holds now to be as busy as what it held in the window.
func (a *assessment) wasteOf(w *workload) (_ Workload, measured bool) {
	var held, busy float64
	for _, u := range w.Uses {
		if u.HasCompute && !u.Unattributed {
			held, busy = held+u.HeldGPUHours(), busy+u.BusyGPUHours()
		}
	}
	if held == 0 {
		return Workload{}, false
	}
	idle := max(0, 1-busy/held)
	row := Workload{
		Object: w.Object, Pods: len(w.pods), AllocatedGPUs: allocated(w.pods),
		PeakMemoryBytes: w.PeakMemoryBytes(), RightSizedGPUs: a.rightSizedGPUs(w.pods), Advice: w.advice,
	}
	row.WastedGPUs = rounded(idle * row.AllocatedGPUs)
	row.WorkingGPUs = rounded(row.AllocatedGPUs - row.WastedGPUs)
	if !slices.ContainsFunc(w.pods, func(p *pod) bool { return !a.priced[p.home.index] }) {
		row.WastedPerMonth = new(cost.Money)
		for _, p := range w.pods {
			*row.WastedPerMonth += a.monthly(p.home, idle*p.gpus)
		}
	}
	return row, true
}
