package usage

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// attribution gives each process of a sample to at most one holding.
type attribution struct {
	sample   gpu.Sample
	layout   gpu.Layout
	owners   []owner
	holdings []holding
	// members has, for each holding, the indexes of its processes.
	members [][]int
	// worked says, for each holding, that a process did work since the sample before, which
	// the GPU's own utilisation may miss: that covers the last second at most.
	worked []bool
	// untraced says that a process could not be found on the node, and may be anybody's.
	untraced bool
	// scale keeps the processes' utilisations, which the driver estimates one by one, within the GPU.
	scale float64
}

func attribute(sample gpu.Sample, layout gpu.Layout, owners []owner, holdings []holding) *attribution {
	a := &attribution{sample: sample, layout: layout, owners: owners, holdings: holdings, members: make([][]int, len(holdings))}
	a.worked = make([]bool, len(holdings))
	total, matches := 0.0, make([]match, len(holdings))
	for p, process := range sample.Processes {
		total += process.Utilization.Value
		a.untraced = a.untraced || !owners[p].found
		a.assign(p, matches)
	}
	a.scale = 1 / max(1, total)
	return a
}

// loads returns what a holding uses, and each of its pods.
func (a *attribution) loads(i int) (gpu.Load, []gpu.Load) {
	h := &a.holdings[i]
	form, underMPS := gpu.Form(h.hold.Form), h.hold.MPSDaemon != ""
	pods := make([]gpu.Load, len(h.pods))
	if a.sample.MIG != (form == gpu.MIG) {
		return gpu.Load{}, pods
	}
	claim, running, others := a.sample.Idle, make([]bool, len(pods)), false
	for j := range pods {
		pods[j] = a.sample.Idle
	}
	for _, p := range a.members[i] {
		load := a.sample.Processes[p].Load
		load.Utilization = load.Utilization.Times(a.scale)
		claim = claim.Plus(load)
		if j := h.podOf(a.owners[p]); j >= 0 {
			pods[j], running[j] = pods[j].Plus(load), true
		} else if len(a.owners[p].pods) > 0 && !underMPS {
			// Under MPS the server is such a process, and works for the claim's pods.
			others = true
		}
	}
	for j := range pods {
		if a.untraced && !running[j] {
			pods[j] = gpu.Load{}
		}
		// The driver charges all clients' work to their server.
		if underMPS || form == gpu.MPS {
			pods[j] = gpu.Load{MemoryBytes: pods[j].MemoryBytes}
		}
	}

	switch {
	case form == gpu.Whole:
		claim = a.sample.Load
	case form == gpu.MIG:
		instance, _, exists := a.layout.Find(h.hold.Use().Device)
		if !exists {
			return gpu.Load{}, make([]gpu.Load, len(pods))
		}
		if activity := a.sample.Instances[instance.ID]; !h.hold.Split {
			claim.Utilization, claim.MemoryUtilization = activity.Graphics, activity.DRAM
		}
	case a.untraced && len(a.members[i]) == 0:
		return gpu.Load{}, pods
	case underMPS || form == gpu.MPS:
		return gpu.Load{MemoryBytes: claim.MemoryBytes}, pods
	default:
		return claim, pods
	}

	// The device was measured as a whole, which says more than its processes do.
	first := slices.Index(running, true)
	switch {
	case others:
	case len(pods) == 1:
		pods[0] = claim
	case first < 0 && (claim.Utilization.Value > 0 || claim.MemoryUtilization.Value > 0):
		// The process that did the work has ended, and may have been any pod's.
	case form == gpu.MIG && !a.untraced && a.sample.Idle.MemoryBytes.Known && !slices.Contains(running[first+1:], true):
		for j := range pods {
			part := 0.0
			if j == first {
				part = 1
			}
			pods[j].Utilization, pods[j].MemoryUtilization = claim.Utilization.Times(part), claim.MemoryUtilization.Times(part)
		}
	}
	return claim, pods
}

// noteOwners keeps the pods' containers, and any pod that the claim does not name.
func (a *attribution) noteOwners(i int, h *holding) {
	h.unnamedPod = ""
	for _, p := range a.members[i] {
		o := a.owners[p]
		if j := h.podOf(o); j >= 0 && h.pods[j].container == "" {
			h.pods[j].container = o.container
		} else if j < 0 {
			h.unnamedPod = max(h.unnamedPod, o.innermostPod())
		}
	}
}
