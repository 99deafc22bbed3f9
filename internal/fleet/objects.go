package fleet

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// StoredFeatures serve a reader of the API that cannot see the scheduler's
// gates: what the API server has switched off is in no slice or claim.
var StoredFeatures = structured.Features{
	AdminAccess: true, ConsumableCapacity: true, DeviceBindingAndStatus: true, DeviceTaints: true, PartitionableDevices: true, PrioritizedList: true,
}

// Classes are DeviceClasses by name.
type Classes map[string]*resourceapi.DeviceClass

// List implements structured.DeviceClassLister.
func (c Classes) List() ([]*resourceapi.DeviceClass, error) {
	return slices.Collect(maps.Values(c)), nil
}

// Get implements structured.DeviceClassLister.
func (c Classes) Get(name string) (*resourceapi.DeviceClass, error) {
	if c[name] == nil {
		return nil, fmt.Errorf("there is no DeviceClass %s", name)
	}
	return c[name], nil
}

// ExtendedClasses are DeviceClasses by the extended resource that each serves.
type ExtendedClasses map[corev1.ResourceName]*resourceapi.DeviceClass

// GetDeviceClass implements ClassResolver.
func (e ExtendedClasses) GetDeviceClass(name corev1.ResourceName) *resourceapi.DeviceClass {
	return e[name]
}

// Extended returns the class that serves each extended resource.
func (c Classes) Extended() ExtendedClasses {
	extended := ExtendedClasses{}
	for _, className := range slices.Sorted(maps.Keys(c)) {
		class := c[className]
		extended[corev1.ResourceName(resourceapi.ResourceDeviceClassPrefix+class.Name)] = class
		if name := class.Spec.ExtendedResourceName; name != nil {
			// Of two classes with one name, the scheduler takes the newer.
			if other := extended[corev1.ResourceName(*name)]; other == nil || other.CreationTimestamp.Before(&class.CreationTimestamp) {
				extended[corev1.ResourceName(*name)] = class
			}
		}
	}
	return extended
}

// Held returns the devices of a claim that others cannot have: all but those
// of admin access. What a share consumes includes its term: see terms.go.
func Held(claim *resourceapi.ResourceClaim) (held []resourceapi.DeviceRequestAllocationResult) {
	for _, result := range ptr.Deref(claim.Status.Allocation, resourceapi.AllocationResult{}).Devices.Results {
		if ptr.Deref(result.AdminAccess, false) {
			continue
		}
		if term := termOf(claim, result); term != nil {
			maps.Copy(term, result.ConsumedCapacity)
			result.ConsumedCapacity = term
		}
		held = append(held, result)
	}
	return held
}

// HeldOf is Held for the devices of one driver.
func HeldOf(driver string, claim *resourceapi.ResourceClaim) []resourceapi.DeviceRequestAllocationResult {
	return slices.DeleteFunc(Held(claim), func(r resourceapi.DeviceRequestAllocationResult) bool { return r.Driver != driver })
}

// ResourcesOf picks the CPU and memory out of what a pod requests or a node has.
func ResourcesOf(list corev1.ResourceList) placement.Resources {
	return placement.Resources{MilliCPU: list.Cpu().MilliValue(), Memory: list.Memory().Value()}
}

// NewAllocated returns a set of allocations to which Allocate can add.
func NewAllocated() *structured.AllocatedState {
	return &structured.AllocatedState{
		AllocatedDevices:         sets.New[structured.DeviceID](),
		AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
	}
}

// Allocate adds held devices to a set of allocations.
func Allocate(allocated *structured.AllocatedState, held ...resourceapi.DeviceRequestAllocationResult) {
	for _, result := range held {
		id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
		if result.ShareID == nil {
			allocated.AllocatedDevices.Insert(id)
			continue
		}
		allocated.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
		allocated.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
	}
}

// ApplyTaintRules taints a slice's devices as the scheduler sees them.
func ApplyTaintRules(slice *resourceapi.ResourceSlice, rules []resourceapi.DeviceTaintRuleSpec) {
	admits := func(wanted *string, name string) bool { return wanted == nil || *wanted == name }
	for _, rule := range rules {
		selector := rule.DeviceSelector
		if selector == nil || !admits(selector.Driver, slice.Spec.Driver) || !admits(selector.Pool, slice.Spec.Pool.Name) {
			continue
		}
		for i := range slice.Spec.Devices {
			if device := &slice.Spec.Devices[i]; admits(selector.Device, device.Name) {
				device.Taints = append(device.Taints, rule.Taint)
			}
		}
	}
}
