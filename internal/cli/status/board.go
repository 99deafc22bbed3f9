package status

import (
	"fmt"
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
	// fraction is for all of the device.
	fraction    float64
	memoryBytes int64
	withdrawn   bool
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
	a, memory := published.Attributes, published.Capacity[gpu.MemoryCapacity].Value
	d := device{form: gpu.Form(stringValue(a["type"])), fraction: 1, memoryBytes: memory.Value()}
	if d.form != gpu.MIG {
		return d
	}
	d.partition = &Partition{Profile: stringValue(a["profile"]), Start: intValue(a["placementStart"]), Size: intValue(a["placementSize"])}
	if d.partition.Size == 0 {
		// NVIDIA's driver, on a node that has not yet migrated, gives only the profile's name.
		var sevenths float64
		_, _ = fmt.Sscanf(d.partition.Profile, "%f", &sevenths) // Without a number it counts for nothing.
		return device{form: gpu.MIG, fraction: sevenths / 7}
	}
	own, whole := gpu.Slices{Memory: float64(d.partition.Size)}, gpu.Slices{Memory: float64(max(1, memorySlices))}
	var part, of int
	if _, err := fmt.Sscanf(d.partition.Profile, "%dc.%dg", &part, &of); err == nil && of > 0 {
		own.Memory *= float64(part) / float64(of)
	}
	// Boards with eight memory slices have seven of compute. On the others the two are cut alike.
	if own.Compute, whole.Compute = own.Memory, whole.Memory; memorySlices == 8 {
		own.Compute, whole.Compute = float64(intValue(a["computeSlices"])), 7
	}
	d.fraction = own.Charge(whole)
	return d
}

// fractionOf is that of one allocation of the device.
func (d device) fractionOf(result *resourceapi.DeviceRequestAllocationResult) float64 {
	if result.ShareID == nil {
		return d.fraction
	}
	compute, memory := result.ConsumedCapacity[gpu.ComputeCapacity], result.ConsumedCapacity[gpu.MemoryCapacity]
	return (&gpu.GPU{MemoryBytes: d.memoryBytes}).Share(compute.Value(), memory.Value()).Fraction()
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
			best = max(best, b.devices[i].fraction+b.bestPacking(r, g.With(i, placement.Amounts{})))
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
