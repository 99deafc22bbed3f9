package slicecache

import (
	"fmt"
	"reflect"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const driver = "gpu.nvidia.com"

var must = testcheck.Must

// published returns, as an informer decodes them, a slice of counters and one
// for each of two linked GPUs. Each offers itself whole, shared, and in halves.
func published(t *testing.T, node string) (pool []*resourceapi.ResourceSlice) {
	add := func(spec resourceapi.ResourceSliceSpec) {
		spec.Driver, spec.NodeName, spec.Pool = driver, &node, resourceapi.ResourcePool{Name: node, ResourceSliceCount: 3}
		slice := &resourceapi.ResourceSlice{Spec: spec}
		slice.Name = fmt.Sprint(len(pool), "-", node)
		encoded, err := slice.Marshal()
		must(t, err)
		pool = append(pool, &resourceapi.ResourceSlice{})
		must(t, pool[len(pool)-1].Unmarshal(encoded))
	}
	memory := func(amount string) map[string]resourceapi.Counter {
		return map[string]resourceapi.Counter{"memory": {Value: resource.MustParse(amount)}}
	}
	add(resourceapi.ResourceSliceSpec{SharedCounters: []resourceapi.CounterSet{{Name: "gpu-0", Counters: memory("80Gi")}, {Name: "gpu-1", Counters: memory("80Gi")}}})
	for _, gpu := range []string{"gpu-0", "gpu-1"} {
		device := func(form, uuid, amount string) resourceapi.Device {
			return resourceapi.Device{
				Name: gpu + "-" + form,
				Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{
					"type": {StringValue: &form}, "uuid": {StringValue: &uuid},
					"parentUUID": {StringValue: new(node + gpu)}, "nvlinkGroup": {StringValue: new(node + "gpu-0")},
				},
				Capacity:         map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{"memory": {Value: resource.MustParse(amount)}},
				ConsumesCounters: []resourceapi.DeviceCounterConsumption{{CounterSet: gpu, Counters: memory(amount)}},
			}
		}
		shared := device("shared", node+gpu, "80Gi")
		shared.AllowMultipleAllocations = new(true)
		shared.Capacity["memory"] = resourceapi.DeviceCapacity{
			Value: resource.MustParse("80Gi"), RequestPolicy: &resourceapi.CapacityRequestPolicy{Default: new(resource.MustParse("1Gi"))},
		}
		add(resourceapi.ResourceSliceSpec{Devices: []resourceapi.Device{
			device("whole", node+gpu, "80Gi"), shared, device("left", "", "40Gi"), device("right", "", "40Gi"),
		}})
	}
	return pool
}

// cached transforms each slice twice, as a watch-list does.
func cached(t *testing.T, dedup *Deduplicator, pool []*resourceapi.ResourceSlice) []*resourceapi.ResourceSlice {
	for range 2 {
		for i, slice := range pool {
			object, err := dedup.Transform(slice)
			must(t, err)
			pool[i] = object.(*resourceapi.ResourceSlice)
		}
	}
	return pool
}

func same[M ~map[K]V, K comparable, V any](a, b M) bool {
	return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
}

func TestSlicesLoseNothing(t *testing.T) {
	dedup := NewDeduplicator(driver)
	for _, node := range []string{"a", "b", "a"} {
		s := newSliceCopies(driver, cached(t, dedup, published(t, node)))
		done := s.restore(node)
		if want := published(t, node); !reflect.DeepEqual(s.copies, want) {
			t.Errorf("got %v, want %v", s.copies, want)
		}
		done()
	}
}

func TestNodesShareAllButPolicies(t *testing.T) {
	dedup := NewDeduplicator(driver)
	a, b := cached(t, dedup, published(t, "a")), cached(t, dedup, published(t, "b"))
	if !same(a[0].Spec.SharedCounters[0].Counters, b[0].Spec.SharedCounters[1].Counters) {
		t.Error("equal counter sets are kept twice")
	}
	for i, x := range a[2].Spec.Devices {
		y := b[2].Spec.Devices[i]
		if !same(x.Attributes, y.Attributes) || !same(x.ConsumesCounters[0].Counters, y.ConsumesCounters[0].Counters) {
			t.Errorf("%s is kept twice", x.Name)
		}
		if shared := same(x.Capacity, y.Capacity); shared == hasPolicy(x) {
			t.Errorf("%s: that its capacity is shared is %t", x.Name, shared)
		}
	}
}

func TestDeduplicatorIsBounded(t *testing.T) {
	dedup := NewDeduplicator(driver)
	for i := range 2 * maxParts {
		dedup.device(resourceapi.Device{Name: fmt.Sprint(i)})
	}
	if dedup.parts.Len() > maxParts {
		t.Errorf("the table holds %d parts", dedup.parts.Len())
	}
}
