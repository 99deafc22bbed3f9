package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// device has, by pod, the uses of a whole GPU or of one partition. The time without a pod is under no name.
type device map[Object]Use

func devicesOf(g GPU, ofGPU []*row, exporters map[model.LabelValue]bool) []device {
	devices := map[model.LabelValue]device{}
	for _, r := range ofGPU {
		namespace, pod := holderOf(r.labels, exporters)
		u := Use{
			Pod: pod, Node: nodeOf(r.labels), UUID: g.UUID, Board: g.Board, Form: gpu.Whole, Grant: g.Board.Whole(),
			Figures: r.Figures, Unattributed: r.labels["vgpu"] != "", source: FromDCGM, exporter: exporterOf(r.labels),
		}
		if isPartition(r) {
			u.Form, u.Profile = gpu.MIG, string(r.labels["GPU_I_PROFILE"])
			u.Grant = g.Board.Partition(u.Profile)
		}
		id, holder := r.labels["GPU_I_ID"]+"/"+r.labels["GPU_I_PROFILE"], Object{}
		if pod != "" {
			holder = Object{namespace, KindPod, pod}
		}
		if devices[id] == nil {
			devices[id] = device{}
		}
		if other, seen := devices[id][holder]; seen {
			u = u.join(other, g.Covered)
		}
		devices[id][holder] = u
	}
	var ordered []device
	for _, id := range slices.Sorted(maps.Keys(devices)) {
		ordered = append(ordered, devices[id])
	}
	return ordered
}

// join makes one use of two that a second scrape, or a new exporter, has labelled differently.
func (u Use) join(other Use, most time.Duration) Use {
	both := []Use{u, other}
	if other.Last.After(u.Last) {
		u.Node, u.exporter = other.Node, other.exporter
	}
	if !u.HasCompute {
		u.MeanCompute = other.MeanCompute
	} else if other.HasCompute && total(both) > 0 {
		u.MeanCompute = (both[0].BusyGPUHours() + other.BusyGPUHours()) / total(both).Hours()
	}
	usual, measured := (&Workload{Uses: both}).Usual()
	u.UsualCompute, u.HasCompute = usual.UsualCompute, measured
	u.PeakMemoryBytes, u.LowMemoryBytes = max(u.PeakMemoryBytes, other.PeakMemoryBytes), min(u.LowMemoryBytes, other.LowMemoryBytes)
	u.extend(other.Figures)
	u.Covered = min(most, union(both))
	u.Unattributed = u.Unattributed || other.Unattributed
	return u
}

func byLast(a, b Use) int {
	return cmp.Or(a.Last.Compare(b.Last), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.UUID, b.UUID), cmp.Compare(a.Profile, b.Profile))
}

// addDevice keeps a device's uses, and counts it in its GPU's figures.
func (f *found) addDevice(g *GPU, d device, live *Live, probeStep time.Duration) {
	var held []Use
	var namespaces []string
	for _, holder := range slices.SortedFunc(maps.Keys(d), Object.Compare) {
		if d[holder] = d[holder].ofWholeGPU(); holder.Name != "" {
			held, namespaces = append(held, d[holder]), append(namespaces, holder.Namespace)
		}
	}
	g.add(slices.Collect(maps.Values(d)))
	// Pods that follow each other seem to overlap a little.
	overlap := total(held) > g.Covered+time.Duration(len(held))*(staleness+probeStep) || alternate(held, namespaces, live, staleness+probeStep)
	divide(held, g.Covered)
	for i, u := range held {
		u.Unattributed = u.Unattributed || overlap
		g.HeldGPUHours += u.HeldGPUHours()
		f.add(namespaces[i], u)
	}
}

// add counts in all the uses of one device.
func (g *GPU) add(uses []Use) {
	slices.SortFunc(uses, byLast)
	w := Workload{Uses: uses}
	// Series of one device at one time repeat its figures.
	hours := max(g.Covered, total(uses)).Hours()
	if hours == 0 {
		return
	}
	g.PeakMemoryBytes += w.PeakMemoryBytes()
	g.LowMemoryBytes += slices.MinFunc(uses, func(a, b Use) int { return cmp.Compare(a.LowMemoryBytes, b.LowMemoryBytes) }).LowMemoryBytes
	if g.Board.MemoryBytes > 0 {
		g.PeakMemoryBytes, g.LowMemoryBytes = min(g.PeakMemoryBytes, g.Board.MemoryBytes), min(g.LowMemoryBytes, g.Board.MemoryBytes)
	}
	if usual, measured := w.Usual(); measured {
		g.HasCompute, g.UsualCompute, g.MeanCompute = true, min(1, g.UsualCompute+usual.UsualCompute), min(1, g.MeanCompute+w.BusyGPUHours()/hours)
	}
}
