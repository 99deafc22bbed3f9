// Package slicecache keeps the scheduler's cache of ResourceSlices small. Nearly all
// nodes publish the same devices, so it holds one copy of each.
package slicecache

import (
	"crypto/sha256"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/lru"
)

// remembered is how many distinct devices and maps a table holds: those of some
// twenty kinds of node. What it forgets stays valid, and is merely not shared further.
const remembered = 1 << 13

// Table shares what the slices of one driver have in common.
type Table struct {
	driver string
	// parts holds a *resourceapi.Device by the hash of its encoding.
	parts *lru.Cache
}

// NewTable returns a table that leaves the slices of other drivers alone.
func NewTable(driver string) *Table {
	return &Table{driver: driver, parts: lru.New(remembered)}
}

// Transform is a cache.TransformFunc. Like all that an informer holds, its results are
// read-only. They have aliases for UUIDs: see Reveal and DynamicResources.
func (t *Table) Transform(object any) (any, error) {
	slice, ok := object.(*resourceapi.ResourceSlice)
	if !ok || slice.Spec.Driver != t.driver {
		return object, nil
	}
	if node := nodeOf(slice); node != "" {
		l := openLedger(node)
		if slice.Spec.NodeName == &l.node {
			// A watch-list transforms each slice twice.
			return slice, nil
		}
		slice.Spec.NodeName = &l.node
		for i := range slice.Spec.Devices {
			l.conceal(slice.Spec.Devices[i].Attributes)
		}
	}
	// Decoding leaves spare capacity.
	devices := append([]resourceapi.Device(nil), slice.Spec.Devices...)
	for i := range devices {
		devices[i] = t.device(devices[i])
	}
	slice.Spec.Devices = devices
	for i := range slice.Spec.SharedCounters {
		set := &slice.Spec.SharedCounters[i]
		set.Counters = t.counters(set.Counters)
	}
	return slice, nil
}

func (t *Table) device(device resourceapi.Device) resourceapi.Device {
	var own map[resourceapi.QualifiedName]resourceapi.DeviceCapacity
	if hasPolicy(device) {
		// A policy points to quantities, which even a comparison may rewrite, and nodes are filtered in parallel.
		own, device.Capacity = device.Capacity, nil
	}
	shared := t.first(device, func(unseen *resourceapi.Device) {
		unseen.Capacity = t.first(resourceapi.Device{Capacity: unseen.Capacity}, nil).Capacity
		unseen.ConsumesCounters = append([]resourceapi.DeviceCounterConsumption(nil), unseen.ConsumesCounters...)
		for i := range unseen.ConsumesCounters {
			consumption := &unseen.ConsumesCounters[i]
			consumption.Counters = t.counters(consumption.Counters)
		}
	})
	if own != nil {
		shared.Capacity = own
	}
	return shared
}

func hasPolicy(device resourceapi.Device) bool {
	for _, capacity := range device.Capacity {
		if capacity.RequestPolicy != nil {
			return true
		}
	}
	return false
}

func (t *Table) counters(counters map[string]resourceapi.Counter) map[string]resourceapi.Counter {
	part := resourceapi.Device{ConsumesCounters: []resourceapi.DeviceCounterConsumption{{Counters: counters}}}
	return t.first(part, nil).ConsumesCounters[0].Counters
}

// first returns the earliest device that equals part. If there is none, it
// keeps part, once shrink has had its turn.
func (t *Table) first(part resourceapi.Device, shrink func(*resourceapi.Device)) resourceapi.Device {
	encoded, err := part.Marshal()
	if err != nil {
		return part
	}
	key := sha256.Sum256(encoded)
	if known, ok := t.parts.Get(key); ok {
		return *known.(*resourceapi.Device)
	}
	if shrink != nil {
		shrink(&part)
	}
	t.parts.Add(key, &part)
	return part
}
