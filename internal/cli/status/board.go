package status

import (
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// board is what GPUs that are published alike have in common.
type board struct {
	devices      []device
	memorySlices int
	// open is what claims can get through the devices without a taint, and all through every device.
	open, all reach
	taints    []string
	faulty    bool
}

// reach is what claims can get through some of a board's devices.
type reach struct {
	// offer is the least that a claim can take of each.
	offer placement.Offer
	// packings remembers bestPacking.
	packings map[placement.DeviceSet]float64
}

type device struct {
	form      gpu.Form
	partition *Partition
	fleet.Tariff
	withdrawn bool
}

func boardOf(machine *fleet.Machine, index int) *board {
	g := machine.GPUs()[index]
	b := &board{memorySlices: g.Board.Slices, taints: []string{}}
	b.open.packings, b.all.packings = map[placement.DeviceSet]float64{}, map[placement.DeviceSet]float64{}
	for i := range machine.DeviceNames(index) {
		published := machine.Device(index, i)
		b.devices = append(b.devices, deviceOf(&published, b.memorySlices))
		b.devices[i].withdrawn = slices.ContainsFunc(published.Taints, func(t resourceapi.DeviceTaint) bool { return t.Key == gpu.WithdrawnTaint })
		var least placement.Amounts
		for capacity, total := range g.Board.Device(i).Capacity {
			least[capacity] = min(1, total)
		}
		b.all.offer.Amounts = append(b.all.offer.Amounts, least)
		open := b.addTaints(published.Taints)
		if b.devices[i].form == gpu.Monitor {
			continue
		}
		if b.all.offer.Devices = b.all.offer.Devices.With(i); open {
			b.open.offer.Devices = b.open.offer.Devices.With(i)
		}
	}
	if b.open.offer.Amounts = b.all.offer.Amounts; len(b.taints) == 0 {
		b.open = b.all
	}
	slices.Sort(b.taints)
	b.taints = slices.Compact(b.taints)
	return b
}

func (b *board) addTaints(taints []resourceapi.DeviceTaint) (open bool) {
	open = true
	for _, taint := range taints {
		if taint.Effect != resourceapi.DeviceTaintEffectNoSchedule && taint.Effect != resourceapi.DeviceTaintEffectNoExecute {
			continue
		}
		open, b.faulty = false, b.faulty || gpu.IsFault(taint.Key)
		b.taints = append(b.taints, strings.TrimSuffix(taint.Key+"="+taint.Value, "="))
	}
	return open
}

func deviceOf(published *resourceapi.Device, memorySlices int) device {
	a := published.Attributes
	d := device{form: gpu.Form(stringValue(a["type"])), Tariff: fleet.TariffOf(published, memorySlices)}
	// NVIDIA's driver gives no placement.
	if size := intValue(a["placementSize"]); d.form == gpu.MIG && size > 0 {
		d.partition = &Partition{Profile: stringValue(a["profile"]), Start: intValue(a["placementStart"]), Size: size}
	}
	return d
}

// divide says what becomes of the part of a GPU that is not allocated.
func (b *board) divide(g *GPUSummary, state placement.GPUState) {
	if b.open.offer.Devices == 0 {
		g.markRestUnavailable()
		return
	}
	g.Free, g.StrandedSlices = round(b.takeable(b.open, state, g.Allocated)), b.slicesBeyond(b.all, state)
	if len(b.taints) > 0 {
		g.Unavailable = round(b.takeable(b.all, state, g.Allocated) - b.takeable(b.open, state, g.Allocated))
		g.UnavailableSlices = slices.DeleteFunc(b.slicesBeyond(b.open, state), func(slice int) bool { return slices.Contains(g.StrandedSlices, slice) })
	}
	// Three roundings may leave a millionth.
	if rest := round(1 - g.Allocated - g.Free - g.Unavailable); rest > 2e-6 {
		g.Stranded = rest
	}
}

// takeable is the largest fraction of a GPU that further claims could get.
func (b *board) takeable(r reach, g placement.GPUState, allocated float64) float64 {
	for i := range g.Usable(r.offer).All() {
		if b.devices[i].form != gpu.MIG {
			return 1 - allocated
		}
	}
	return min(1-allocated, b.bestPacking(r, g))
}

func (b *board) bestPacking(r reach, g placement.GPUState) float64 {
	best, known := r.packings[g.Held()]
	if known {
		return best
	}
	for i := range g.Usable(r.offer).All() {
		if b.devices[i].form == gpu.MIG {
			best = max(best, b.devices[i].Fraction+b.bestPacking(r, g.With(i, placement.Amounts{})))
		}
	}
	r.packings[g.Held()] = best
	return best
}

// slicesBeyond lists the memory slices in no device that is held or can be had.
func (b *board) slicesBeyond(r reach, g placement.GPUState) []int {
	beyond := make([]int, b.memorySlices)
	for i := range beyond {
		beyond[i] = i
	}
	for i := range (g.Usable(r.offer) | g.Held()).All() {
		if d := b.devices[i]; d.form != gpu.Monitor {
			beyond = slices.DeleteFunc(beyond, d.partition.covers)
		}
	}
	return beyond
}

func stringValue(a resourceapi.DeviceAttribute) string { return ptr.Deref(a.StringValue, "") }
func intValue(a resourceapi.DeviceAttribute) int       { return int(ptr.Deref(a.IntValue, 0)) }
