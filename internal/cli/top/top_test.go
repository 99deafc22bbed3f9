package top

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/internal/cli/nodeusage"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

func example() *Table {
	type result = resourceapi.DeviceRequestAllocationResult
	on := func(node, device string) result { return result{Driver: "kerf", Pool: node, Device: device} }
	claim := func(name string, results ...result) *resourceapi.ResourceClaim {
		c := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name)}}
		c.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Results: results}}
		return c
	}
	pair := claim("pair", on("a", "share"), on("a", "share"), on("a", "mig"))
	pair.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: "q"}, {Resource: "podgroups", Name: "p"}}
	return join("kerf", []*resourceapi.ResourceClaim{
		claim("remade", on("a", "gpu")), pair, claim("lost", on("b", "gpu")), {},
		claim("network", result{Driver: "other", Pool: "a"}), claim("monitor", result{Driver: "kerf", Pool: "a", AdminAccess: new(true)}),
	}, nodeusage.Usage{Silent: map[string]string{"b": "down"}, Nodes: map[string]report.Node{"a": {Claims: []report.Claim{
		{UID: "pair", Device: "share", AllocatedRatio: 0.5, UtilizationRatio: new(0.0), BusyRatio: new(0.0), MemoryUsedBytes: new(int64(1)), MemoryAllocatedBytes: 10, IdleSeconds: new(7.0)},
		{UID: "pair", Device: "mig", AllocatedRatio: 0.25, MemoryUsedBytes: new(int64(2)), MemoryAllocatedBytes: 20},
		{UID: "its predecessor", Name: "remade", Device: "gpu", AllocatedRatio: 1},
	}}}})
}

func TestNothingVanishesAndUnknownIsNotZero(t *testing.T) {
	got, err := json.Marshal(example())
	want := strings.Join(strings.Fields(`{"claims":[
		{"namespace":"team","name":"lost","node":"b","device":"gpu","pods":[],"state":"noAnswer"},
		{"namespace":"team","name":"pair","node":"a","device":"mig","pods":["podgroups/p","q"],"state":"prepared",
			"allocatedGPUs":0.25,"memoryUsedBytes":2,"memoryAllocatedBytes":20},
		{"namespace":"team","name":"pair","node":"a","device":"share","pods":["podgroups/p","q"],"state":"prepared",
			"allocatedGPUs":0.5,"busyGPUs":0,"utilizationRatio":0,"memoryUsedBytes":1,"memoryAllocatedBytes":10,"idleSeconds":7},
		{"namespace":"team","name":"remade","node":"a","device":"gpu","pods":[],"state":"notPrepared"}],
		"total":{"claims":3,"devices":4,"allocatedGPUs":0.75,"busyGPUs":0,"unmeasuredDevices":3,"memoryUsedBytes":3,"memoryAllocatedBytes":30},
		"silentNodes":[{"name":"b","reason":"down"}]}`), "")
	if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestUnknownSortsAfterZero(t *testing.T) {
	for order, want := range map[string]string{
		"utilization": "pair/share lost/gpu pair/mig remade/gpu",
		"memory":      "pair/mig pair/share lost/gpu remade/gpu",
		"node":        "remade/gpu pair/mig pair/share lost/gpu",
	} {
		table := example()
		table.Sort(order)
		var got []string
		for _, row := range table.Claims {
			got = append(got, row.Name+"/"+row.Device)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("by %s: got %v, want %s", order, got, want)
		}
	}
}
