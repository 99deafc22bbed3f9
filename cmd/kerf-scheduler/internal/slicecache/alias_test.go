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
	table := NewTable(driver)
	all := slices.Concat(cached(t, table, published(t, "a")), cached(t, table, published(t, "b")))
	var before []*resourceapi.ResourceSlice
	for _, slice := range all {
		before = append(before, slice.DeepCopy())
	}
	s := newStage(driver, all)
	features := structured.Features{PartitionableDevices: true, ConsumableCapacity: true}
	allocator, err := structured.NewAllocator(t.Context(), features, *fleet.NewAllocated(), fleet.Classes{"any": {}}, s.shown, cel.NewCache(1, cel.Features{}))
	must(t, err)
	claim := &resourceapi.ResourceClaim{}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "gpu", Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: "any", AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1,
		Selectors: []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: `device.attributes["gpu.nvidia.com"].uuid == "bgpu-1"`}}},
	}}}
	for name, want := range map[string]string{"a": "", "b": "gpu-1-whole"} {
		node, got := &corev1.Node{}, ""
		node.Name = name
		done := s.reveal(name)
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
	if !reflect.DeepEqual(all, before) || !reflect.DeepEqual(s.shown, before) {
		t.Error("the cached slices have changed, or the stand-ins are still whole")
	}
}

func TestFleetSeesUUIDs(t *testing.T) {
	table, f := NewTable(driver), fleet.New(driver, structured.Features{PartitionableDevices: true, ConsumableCapacity: true})
	f.Reveal = Reveal
	f.Update(slices.Concat(cached(t, table, published(t, "a")), cached(t, table, published(t, "b"))), fleet.NewAllocated())
	for _, node := range []string{"a", "b"} {
		if got := *f.Machine(node).Device(1, 0).Attributes["uuid"].StringValue; got != node+"gpu-1" {
			t.Errorf("the second GPU of node %s is %s", node, got)
		}
	}
}

func TestLedgerIsBounded(t *testing.T) {
	l := openLedger("changing")
	for i := range 2 * maxAliases {
		uuid := fmt.Sprint("GPU-", i)
		all := attributes{"uuid": {StringValue: &uuid}}
		l.conceal(all)
		if got := *Reveal("changing", all)["uuid"].StringValue; got != uuid {
			t.Fatalf("%s came back as %s", uuid, got)
		}
	}
	if len(l.uuids) > maxAliases {
		t.Errorf("the ledger has %d UUIDs", len(l.uuids))
	}
}

func TestLedgerLastsAsLongAsItsSlices(t *testing.T) {
	table := NewTable(driver)
	slice := cached(t, table, published(t, "leaving"))[1]
	runtime.GC()
	if ledgerOf("leaving") == nil {
		t.Error("the ledger went before its slice")
	}
	runtime.KeepAlive(slice)
	testcheck.Eventually(t, func() error {
		runtime.GC()
		if _, kept := ledgers.Load("leaving"); kept {
			return fmt.Errorf("the ledger outlives its slices, beside %d parts", table.parts.Len())
		}
		return nil
	})
}
