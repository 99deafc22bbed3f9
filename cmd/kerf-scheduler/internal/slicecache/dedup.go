// Package slicecache keeps kerf-scheduler's cache of ResourceSlices small. Nearly all nodes
// publish the same devices but for their UUIDs. So the cache replaces each UUID with an alias
// (alias.go) and keeps one copy of each device (dedup.go). Upstream's allocator gets the real
// UUIDs back, one node at a time (copies.go and upstream.go).
package slicecache

import (
	"crypto/sha256"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/lru"
)

// maxParts is how many distinct devices and maps are remembered: enough for some twenty kinds
// of node. A forgotten one stays valid, but later slices do not share it.
const maxParts = 1 << 13

// Deduplicator makes the slices of one driver share the memory of their equal parts.
type Deduplicator struct {
	driver string
	// parts holds a *resourceapi.Device by the hash of its encoding.
	parts *lru.Cache
}

// NewDeduplicator returns one that leaves the slices of other drivers alone.
func NewDeduplicator(driver string) *Deduplicator {
	return &Deduplicator{driver: driver, parts: lru.New(maxParts)}
}

// Transform is a cache.TransformFunc. Like all that an informer holds, its results are
// read-only. They have aliases for UUIDs: see Reveal and DynamicResources.
func (d *Deduplicator) Transform(object any) (any, error) {
	slice, ok := object.(*resourceapi.ResourceSlice)
	if !ok || slice.Spec.Driver != d.driver {
		return object, nil
	}
	if node := nodeOf(slice); node != "" {
		uuids := ensureUUIDTable(node)
		if slice.Spec.NodeName == &uuids.node {
			// A watch-list transforms each slice twice.
			return slice, nil
		}
		slice.Spec.NodeName = &uuids.node
		for i := range slice.Spec.Devices {
			uuids.replaceWithAliases(slice.Spec.Devices[i].Attributes)
		}
	}
	// Decoding leaves spare capacity.
	devices := append([]resourceapi.Device(nil), slice.Spec.Devices...)
	for i := range devices {
		devices[i] = d.device(devices[i])
	}
	slice.Spec.Devices = devices
	for i := range slice.Spec.SharedCounters {
		set := &slice.Spec.SharedCounters[i]
		set.Counters = d.counters(set.Counters)
	}
	return slice, nil
}

func (d *Deduplicator) device(device resourceapi.Device) resourceapi.Device {
	var own map[resourceapi.QualifiedName]resourceapi.DeviceCapacity
	if hasPolicy(device) {
		// A request policy cannot be shared: even comparing its quantities may write to them, and
		// nodes are filtered in parallel.
		own, device.Capacity = device.Capacity, nil
	}
	shared := d.intern(device, func(unseen *resourceapi.Device) {
		unseen.Capacity = d.intern(resourceapi.Device{Capacity: unseen.Capacity}, nil).Capacity
		unseen.ConsumesCounters = append([]resourceapi.DeviceCounterConsumption(nil), unseen.ConsumesCounters...)
		for i := range unseen.ConsumesCounters {
			consumption := &unseen.ConsumesCounters[i]
			consumption.Counters = d.counters(consumption.Counters)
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

func (d *Deduplicator) counters(counters map[string]resourceapi.Counter) map[string]resourceapi.Counter {
	part := resourceapi.Device{ConsumesCounters: []resourceapi.DeviceCounterConsumption{{Counters: counters}}}
	return d.intern(part, nil).ConsumesCounters[0].Counters
}

// intern returns the first device seen that equals part. If there is none, it calls shrink on
// part and remembers the result.
func (d *Deduplicator) intern(part resourceapi.Device, shrink func(*resourceapi.Device)) resourceapi.Device {
	encoded, err := part.Marshal()
	if err != nil {
		return part
	}
	key := sha256.Sum256(encoded)
	if known, ok := d.parts.Get(key); ok {
		return *known.(*resourceapi.Device)
	}
	if shrink != nil {
		shrink(&part)
	}
	d.parts.Add(key, &part)
	return part
}
