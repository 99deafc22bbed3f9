package slicecache

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestAllocatorSeesUUIDsAndWritesNothing(t *testing.T) {
	dedup := NewDeduplicator(driver)
	all := slices.Concat(cached(t, dedup, published(t, "a")), cached(t, dedup, published(t, "b")))
	var before []*resourceapi.ResourceSlice
	for _, slice := range all {
		before = append(before, slice.DeepCopy())
	}
	s := newSliceCopies(driver, all)
	features := structured.Features{PartitionableDevices: true, ConsumableCapacity: true}
	allocator, err := structured.NewAllocator(t.Context(), features, *fleet.NewAllocated(), fleet.Classes{"any": {}}, s.copies, cel.NewCache(1, cel.Features{}))
	must(t, err)
	claim := &resourceapi.ResourceClaim{}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "gpu", Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: "any", AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1,
		Selectors: []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: `device.attributes["gpu.nvidia.com"].uuid == "bgpu-1"`}}},
	}}}
	for name, want := range map[string]string{"a": "", "b": "gpu-1-whole"} {
		node, got := &corev1.Node{}, ""
		node.Name = name
		done := s.restore(name)
		allocations, err := allocator.Allocate(t.Context(), node, []*resourceapi.ResourceClaim{claim})
		done()
		must(t, err)
		if len(allocations) > 0 {
			got = allocations[0].Devices.Results[0].Device
		}
		if got != want {
			t.Errorf("node %s gives %q, want %q", name, got, want)
		}
	}
	if !reflect.DeepEqual(all, before) || !reflect.DeepEqual(s.copies, before) {
		t.Error("the cached slices have changed, or the copies still have UUIDs")
	}
}

func TestFleetSeesUUIDs(t *testing.T) {
	dedup, f := NewDeduplicator(driver), fleet.New(driver, structured.Features{PartitionableDevices: true, ConsumableCapacity: true})
	f.Reveal = Reveal
	f.Update(slices.Concat(cached(t, dedup, published(t, "a")), cached(t, dedup, published(t, "b"))), fleet.NewAllocated())
	for _, node := range []string{"a", "b"} {
		if got := *f.Machine(node).Device(1, 0).Attributes["uuid"].StringValue; got != node+"gpu-1" {
			t.Errorf("the second GPU of node %s is %s", node, got)
		}
	}
}

func TestUUIDTableIsBounded(t *testing.T) {
	table := ensureUUIDTable("changing")
	for i := range 2 * maxAliases {
		uuid := fmt.Sprint("GPU-", i)
		all := attributes{"uuid": {StringValue: &uuid}}
		table.replaceWithAliases(all)
		if got := *Reveal("changing", all)["uuid"].StringValue; got != uuid {
			t.Fatalf("%s came back as %s", uuid, got)
		}
	}
	if len(table.uuids) > maxAliases {
		t.Errorf("the table has %d UUIDs", len(table.uuids))
	}
}

func TestUUIDTableLastsAsLongAsItsSlices(t *testing.T) {
	dedup := NewDeduplicator(driver)
	slice := cached(t, dedup, published(t, "leaving"))[1]
	runtime.GC()
	if uuidTableOf("leaving") == nil {
		t.Error("the table went before its slice")
	}
	runtime.KeepAlive(slice)
	testcheck.Eventually(t, func() error {
		runtime.GC()
		if _, kept := uuidTables.Load("leaving"); kept {
			return fmt.Errorf("the table outlives its slices, beside %d parts", dedup.parts.Len())
		}
		return nil
	})
}
