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
	// untraced says that a process could not be found on the node, and may be anybody's.
	untraced bool
	// scale keeps the processes' utilisations, which the driver estimates one by one, within the GPU.
	scale float64
}

func attribute(sample gpu.Sample, layout gpu.Layout, owners []owner, holdings []holding) *attribution {
	a := &attribution{sample: sample, layout: layout, owners: owners, holdings: holdings, members: make([][]int, len(holdings))}
	total := 0.0
	for p, process := range sample.Processes {
		total += process.Utilization.Value
		a.untraced = a.untraced || !owners[p].found
		if h := a.holder(process, owners[p]); h >= 0 {
			a.members[h] = append(a.members[h], p)
		}
	}
	a.scale = 1 / max(1, total)
	return a
}

// holder goes by the hardware where a device has one claim. Among shares it goes
// by the claims of the process's container, and failing that by its pod's.
func (a *attribution) holder(process gpu.Process, o owner) int {
	byPod := -1
	for i := range a.holdings {
		h := &a.holdings[i]
		switch form := gpu.Form(h.hold.Form); {
		case form == gpu.MIG:
			instance, compute, ok := a.layout.Find(h.hold.Use().Device)
			if ok && a.sample.MIG && instance.ID == process.InstanceID && (!h.hold.Split || compute.ID == process.ComputeID) {
				return i
			}
		case form == gpu.Whole, slices.Contains(o.claims, h.claimUID):
			return i
		case byPod < 0 && h.podOf(o) >= 0:
			byPod = i
		}
	}
	return byPod
}

func (h *holding) podOf(o owner) int {
	for _, uid := range o.pods {
		if i := h.pod(uid); i >= 0 {
			return i
		}
	}
	return -1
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

// worked says that a holding's process did work since the sample before, which
// the GPU's own utilisation may miss: that covers the last second at most.
func (a *attribution) worked(i int) bool {
	return slices.ContainsFunc(a.members[i], func(p int) bool { return a.sample.Processes[p].Utilization.Value > 0 })
}

// noteOwners keeps the pods' containers, and any pod that the claim does not name.
func (a *attribution) noteOwners(i int, h *holding) {
	h.stranger = ""
	for _, p := range a.members[i] {
		o := a.owners[p]
		if j := h.podOf(o); j >= 0 && h.pods[j].container == "" {
			h.pods[j].container = o.container
		} else if j < 0 && len(o.pods) > 0 {
			h.stranger = max(h.stranger, o.pods[len(o.pods)-1])
		}
	}
}
