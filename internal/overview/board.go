package overview

import (
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/publish"
)

// board is what GPUs that are published alike have in common.
type board struct {
	devices      []device
	memorySlices int
	// offer is the least that a claim can take of each device without a taint.
	offer  placement.Offer
	taints []string
	faulty bool
	// packings remembers bestPacking.
	packings map[placement.DeviceSet]float64
}

type device struct {
	form      gpu.Form
	partition *Partition
	// fraction is for all of the device.
	fraction    float64
	memoryBytes int64
}

func boardOf(machine *fleet.Machine, index int) *board {
	g := machine.GPUs()[index]
	b := &board{memorySlices: g.Board.Slices, taints: []string{}, packings: map[placement.DeviceSet]float64{}}
	for i := range machine.DeviceNames(index) {
		published := machine.Device(index, i)
		b.devices = append(b.devices, deviceOf(&published, b.memorySlices))
		var least placement.Amounts
		for capacity, total := range g.Board.Device(i).Capacity {
			least[capacity] = min(1, total)
		}
		b.offer.Amounts = append(b.offer.Amounts, least)
		if open := b.addTaints(published.Taints); open && b.devices[i].form != gpu.Monitor {
			b.offer.Devices = b.offer.Devices.With(i)
		}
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
		open, b.faulty = false, b.faulty || publish.IsFault(taint.Key)
		b.taints = append(b.taints, strings.TrimSuffix(taint.Key+"="+taint.Value, "="))
	}
	return open
}

func deviceOf(published *resourceapi.Device, memorySlices int) device {
	a, memory := published.Attributes, published.Capacity[publish.MemoryCapacity].Value
	d := device{form: gpu.Form(text(a["type"])), fraction: 1, memoryBytes: memory.Value()}
	if d.form != gpu.MIG {
		return d
	}
	d.partition = &Partition{Profile: text(a["profile"]), Start: number(a["placementStart"]), Size: number(a["placementSize"])}
	if d.partition.Size == 0 {
		// NVIDIA's driver, on a node that has not yet migrated, gives only the profile's name.
		var sevenths float64
		_, _ = fmt.Sscanf(d.partition.Profile, "%f", &sevenths) // Without a number it counts for nothing.
		return device{form: gpu.MIG, fraction: sevenths / 7}
	}
	grant := gpu.Grant{Memory: float64(d.partition.Size) / float64(max(1, memorySlices))}
	var part, of int
	if _, err := fmt.Sscanf(d.partition.Profile, "%dc.%dg", &part, &of); err == nil && of > 0 {
		grant.Memory *= float64(part) / float64(of)
	}
	// Boards with eight memory slices have seven of compute. On the others the two are cut alike.
	if grant.Compute = grant.Memory; memorySlices == 8 {
		grant.Compute = float64(number(a["computeSlices"])) / 7
	}
	d.fraction = grant.Fraction()
	return d
}

// fractionOf is that of one allocation of the device.
func (d device) fractionOf(result *resourceapi.DeviceRequestAllocationResult) float64 {
	if result.ShareID == nil {
		return d.fraction
	}
	compute, memory := result.ConsumedCapacity[publish.ComputeCapacity], result.ConsumedCapacity[publish.MemoryCapacity]
	return (&gpu.GPU{MemoryBytes: d.memoryBytes}).Share(compute.Value(), memory.Value()).Fraction()
}

// takeable is the largest fraction of a GPU that further claims could get.
func (b *board) takeable(g placement.GPU, allocated float64) float64 {
	for i := range g.Usable(b.offer).All() {
		if b.devices[i].form != gpu.MIG {
			return 1 - allocated
		}
	}
	return b.bestPacking(g)
}

func (b *board) bestPacking(g placement.GPU) float64 {
	best, known := b.packings[g.Held()]
	if known {
		return best
	}
	for i := range g.Usable(b.offer).All() {
		if b.devices[i].form == gpu.MIG {
			best = max(best, b.devices[i].fraction+b.bestPacking(g.With(i, placement.Amounts{})))
		}
	}
	b.packings[g.Held()] = best
	return best
}

// strandedSlices lists the memory slices in no device that is held or can be had.
func (b *board) strandedSlices(g placement.GPU) []int {
	stranded := make([]int, b.memorySlices)
	for i := range stranded {
		stranded[i] = i
	}
	for i := range (g.Usable(b.offer) | g.Held()).All() {
		d := b.devices[i]
		stranded = slices.DeleteFunc(stranded, func(slice int) bool {
			p := d.partition
			return d.form != gpu.Monitor && (p == nil || p.Start <= slice && slice < p.Start+p.Size)
		})
	}
	return stranded
}

func text(a resourceapi.DeviceAttribute) string { return ptr.Deref(a.StringValue, "") }
func number(a resourceapi.DeviceAttribute) int  { return int(ptr.Deref(a.IntValue, 0)) }
