package fleet

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"
)

// foreignSlices are other drivers' slices, in whole pools, by the one node that
// can use the pool. The empty name has the pools of several nodes.
type foreignSlices map[string][]*resourceapi.ResourceSlice

func foreignSlicesOf(all []*resourceapi.ResourceSlice, driver string) foreignSlices {
	type pool struct{ driver, name string }
	pools := map[pool][]*resourceapi.ResourceSlice{}
	for _, slice := range all {
		if key := (pool{slice.Spec.Driver, slice.Spec.Pool.Name}); key.driver != driver {
			pools[key] = append(pools[key], slice)
		}
	}
	foreign := foreignSlices{}
	for _, members := range pools {
		node := ptr.Deref(members[0].Spec.NodeName, "")
		if slices.ContainsFunc(members, func(s *resourceapi.ResourceSlice) bool { return ptr.Deref(s.Spec.NodeName, "") != node }) {
			node = ""
		}
		foreign[node] = append(foreign[node], members...)
	}
	return foreign
}

// show returns the slices that a site may use, and adds to held what stays allocated of them.
func (f foreignSlices) show(site Site, allocated, held *structured.AllocatedState) []*resourceapi.ResourceSlice {
	freed := NewAllocated()
	Allocate(freed, site.Freed...)
	shown := slices.Concat(f[site.Node.Name], f[""])
	for _, slice := range shown {
		for i := range slice.Spec.Devices {
			id := structured.MakeDeviceID(slice.Spec.Driver, slice.Spec.Pool.Name, slice.Spec.Devices[i].Name)
			if allocated.AllocatedDevices.Has(id) && !freed.AllocatedDevices.Has(id) {
				held.AllocatedDevices.Insert(id)
			}
			if consumed, shared := allocated.AggregatedCapacity[id]; shared {
				left := consumed.Clone()
				if left.Sub(freed.AggregatedCapacity[id]); !left.Empty() {
					held.AggregatedCapacity[id] = left
				}
			}
		}
	}
	Allocate(held, site.taken...)
	return shown
}
