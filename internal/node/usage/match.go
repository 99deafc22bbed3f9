package usage

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// A match is how well a holding fits a process.
type match int

const (
	noMatch match = iota
	byPod
	// byMarker alone can be forged, but finds a pod that the claim does not name.
	byMarker
	byMarkerAndPod
	byHardware
)

// match goes by the hardware where a device has one claim. Among shares it goes
// by the claims of the process's container, and by its pod's.
func (a *attribution) match(h *holding, p int) match {
	process, o := &a.sample.Processes[p], a.owners[p]
	switch gpu.Form(h.hold.Form) {
	case gpu.Whole:
		return byHardware
	case gpu.MIG:
		instance, compute, ok := a.layout.Find(h.hold.Use().Device)
		if ok && a.sample.MIG && instance.ID == process.InstanceID && (!h.hold.Split || compute.ID == process.ComputeID) {
			return byHardware
		}
		return noMatch
	default:
		return h.matchShare(o)
	}
}

func (h *holding) matchShare(o owner) match {
	switch marked, named := slices.Contains(o.claims, h.claimUID), h.podOf(o) >= 0; {
	case marked && named:
		return byMarkerAndPod
	case marked:
		return byMarker
	case named:
		return byPod
	}
	return noMatch
}

// assign gives a process to the first holding that fits best. Its work keeps any
// other that it may as well be using from being idle.
func (a *attribution) assign(p int, matches []match) {
	best := noMatch
	for i := range a.holdings {
		matches[i] = a.match(&a.holdings[i], p)
		best = max(best, matches[i])
	}
	if best == noMatch {
		return
	}
	first := slices.Index(matches, best)
	a.members[first] = append(a.members[first], p)
	if a.mayHaveWorked(p) {
		for i, m := range matches {
			// A PodGroup's claim names no pods, and so can fit no better.
			a.worked[i] = a.worked[i] || m == best || m == byMarker && len(a.holdings[i].pods) == 0
		}
	}
}

// mayHaveWorked also holds for a process whose figure is spoilt, or missing on a busy GPU.
func (a *attribution) mayHaveWorked(p int) bool {
	if own := a.sample.Processes[p].Utilization; own.Known {
		return own.Value > 0
	}
	return a.sample.Idle.Utilization.Known || a.sample.Utilization.Value > 0
}

func (h *holding) podOf(o owner) int {
	for _, uid := range o.pods {
		if i := h.pod(uid); i >= 0 {
			return i
		}
	}
	return -1
}
