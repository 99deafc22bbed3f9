package placement

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	// Whole is the room of a GPU, in thousandths. Placement never counts what a device is charged: see gpu.Slices.
	Whole = gpu.WholeRoom
	// MaxDevices is the most devices that a board can have.
	MaxDevices = 64
)

// DeviceSet holds devices of one board, by index.
type DeviceSet uint64

// Has says whether a device is in the set.
func (s DeviceSet) Has(device int) bool { return s&(1<<device) != 0 }

// With adds a device.
func (s DeviceSet) With(device int) DeviceSet { return s | 1<<device }

// All yields the devices in order.
func (s DeviceSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for s != 0 && yield(bits.TrailingZeros64(uint64(s))) {
			s &= s - 1
		}
	}
}

// Amounts are the capacities of a shareable device, or what a share takes of them.
type Amounts [termSum + 1]int64

// Device is one thing on a GPU that a request can get.
type Device struct {
	// Size is the room that the device takes, out of Whole.
	Size int
	// Bulk is the device's absolute size, from BulkOf, by which devices of different
	// boards compare. It is 0 for a shareable device, where the share's amounts count.
	Bulk int64
	// Cost is what it takes of each of the board's counters.
	Cost []int64
	// Capacity is set on a device that requests share. Such a device must
	// exclude the board's other shareable devices through the counters.
	Capacity Amounts
}

// Board is a kind of GPU: its devices, and the counters that keep them apart.
type Board struct {
	// Slices is the number of memory slices, or 0 for a GPU without partitions.
	Slices    int
	devices   []Device
	counters  []int64
	shareable DeviceSet
	layouts   map[DeviceSet]*layout
}

// NewBoard takes at most MaxDevices devices. Of two that are equally good,
// a request gets the earlier.
func NewBoard(slices int, counters []int64, devices []Device) *Board {
	b := &Board{Slices: slices, devices: devices, counters: counters, layouts: map[DeviceSet]*layout{}}
	for i, device := range devices {
		if device.Capacity != (Amounts{}) {
			b.shareable = b.shareable.With(i)
		}
	}
	return b
}

// Device returns a device by its index.
func (b *Board) Device(index int) Device { return b.devices[index] }

// BulkOf is the bulk of a device with so much memory and compute. Memory comes
// in whole MiB, so compute only decides between equals.
func BulkOf(memoryBytes, compute int64) int64 { return memoryBytes + compute }

// bulk is that of a device, or of a share of it, whose amounts are its memory and compute.
func (b *Board) bulk(device int, amounts Amounts) int64 {
	bulk := b.devices[device].Bulk
	for _, amount := range amounts[:Capacities] {
		bulk += amount
	}
	return bulk
}

// layout caches what is left of a board while a certain set of its devices is held.
type layout struct {
	held DeviceSet
	// open are the devices that the counters still admit.
	open DeviceSet
	free int
	// shared is the capacity of the shareable device that is held, if one is.
	shared Amounts
	// fenced caches this layout with no device open, for Node.Fenced.
	fenced *layout
}

func (b *Board) layout(held DeviceSet) *layout {
	if l, known := b.layouts[held]; known {
		return l
	}
	l := &layout{held: held, free: Whole}
	b.layouts[held] = l
	left := slices.Clone(b.counters)
	for i := range held.All() {
		device := b.devices[i]
		l.free = max(0, l.free-device.Size)
		if b.shareable.Has(i) {
			l.shared = device.Capacity
		}
		for counter, amount := range device.Cost {
			left[counter] -= amount
		}
	}
	// Two schedulers can overbook a GPU. It then takes no more.
	if slices.ContainsFunc(left, func(amount int64) bool { return amount < 0 }) {
		l.free, l.shared = 0, Amounts{}
		return l
	}
	l.open = held & b.shareable
	for i, device := range b.devices {
		if !held.Has(i) && covers(left, device.Cost) {
			l.open = l.open.With(i)
		}
	}
	return l
}

func covers(supply, demand []int64) bool {
	for i, amount := range demand {
		if amount > supply[i] {
			return false
		}
	}
	return true
}
