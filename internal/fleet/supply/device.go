package supply

import (
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

type capacities = map[resourceapi.QualifiedName]resourceapi.DeviceCapacity

func (o offer) device(overlap bool) resourceapi.Device {
	g := o.offering.GPU
	device := resourceapi.Device{
		Name:       g.DeviceName(o.Device),
		Attributes: o.attributes(),
		Capacity:   o.capacities(),
		Taints:     o.taints,
	}
	if o.Form.Shareable() {
		device.AllowMultipleAllocations = new(true)
	}
	if o.Form == gpu.MIG && o.offering.Policy.BindingConditions {
		device.BindingConditions = []string{v1alpha1.DeviceCarved}
		device.BindingFailureConditions = []string{v1alpha1.DeviceCarveFailed}
	}
	// The parts of a split partition cannot each pay for it. They need not:
	// nothing that overlaps a foreign partition is on offer.
	if overlap && !o.Split && o.Form != gpu.Monitor {
		cost := g.Counters()
		if o.Form == gpu.MIG {
			cost = g.Cost(o.Partition)
		}
		device.ConsumesCounters = []resourceapi.DeviceCounterConsumption{{CounterSet: g.Name(), Counters: counters(cost)}}
	}
	return device
}

// Whole returns a GPU's device of type gpu, whether or not it is on offer.
// Policies select by it, so it shows nothing of a policy's.
func (c *Offering) Whole() resourceapi.Device {
	return offer{Device: gpu.Device{Form: gpu.Whole}, offering: &Offering{GPU: c.GPU, MIGEnabled: c.MIGEnabled}}.device(false)
}

func (o offer) capacities() capacities {
	memory := o.offering.GPU.MemoryBytes
	switch {
	case o.Form.Shareable():
		mebibytes, shares := memory/gpu.MiB, o.offering.Policy.SharesOf(o.Form)
		return capacities{
			gpu.SharesCapacity:  o.shares(shares),
			gpu.MemoryCapacity:  divisible(func(n int64) resource.Quantity { return bytes(n * gpu.MiB) }, mebibytes, mebibytes/shares),
			gpu.ComputeCapacity: divisible(count, gpu.WholeCompute, gpu.WholeCompute/shares),
		}
	case o.Form == gpu.MIG:
		profile := o.profile()
		// Even a compute instance that fills its partition may have fewer than the profile.
		if compute, ok := o.foreignCompute(); ok {
			profile.Multiprocessors = compute.Multiprocessors
		}
		return capacities{
			gpu.MemoryCapacity: {Value: bytes(profile.MemoryBytes)},
			"multiprocessors":  {Value: count(profile.Multiprocessors)},
			"copyEngines":      {Value: count(profile.CopyEngines)},
			"decoders":         {Value: count(profile.Decoders)},
			"encoders":         {Value: count(profile.Encoders)},
			"jpegEngines":      {Value: count(profile.JPEGEngines)},
			"ofaEngines":       {Value: count(profile.OFAEngines)},
		}
	default:
		return capacities{gpu.MemoryCapacity: {Value: bytes(memory)}}
	}
}

// shares makes a new claim need all the shares of a withdrawn device. None can
// then join its holders, whatever it tolerates. A single share has no room for
// a step, and the API server refuses such a range.
func (o offer) shares(total int64) resourceapi.DeviceCapacity {
	if !o.withdrawn && total > 1 {
		return divisible(count, total, 1)
	}
	all := count(total)
	return resourceapi.DeviceCapacity{Value: all, RequestPolicy: &resourceapi.CapacityRequestPolicy{
		Default: &all, ValidRange: &resourceapi.CapacityRequestPolicyRange{Min: &all},
	}}
}

// divisible is a capacity that claims take in whole units. One that a claim
// does not mention costs it the given default, and not all there is.
func divisible(units func(int64) resource.Quantity, total, byDefault int64) resourceapi.DeviceCapacity {
	if byDefault == 0 {
		// A board with unified memory reports none, and a range must fit the total.
		return resourceapi.DeviceCapacity{Value: units(total)}
	}
	return resourceapi.DeviceCapacity{
		Value: units(total),
		RequestPolicy: &resourceapi.CapacityRequestPolicy{
			Default:    new(units(byDefault)),
			ValidRange: &resourceapi.CapacityRequestPolicyRange{Min: new(units(1)), Step: new(units(1))},
		},
	}
}

func counters(amounts gpu.Counters) map[string]resourceapi.Counter {
	converted := make(map[string]resourceapi.Counter, len(amounts))
	for counter, amount := range amounts {
		value := count(amount)
		if counter == gpu.Memory {
			value = bytes(amount)
		}
		converted[string(counter)] = resourceapi.Counter{Value: value}
	}
	return converted
}

func count(n int64) resource.Quantity {
	return *resource.NewQuantity(n, resource.DecimalSI)
}

func bytes(n int64) resource.Quantity {
	return *resource.NewQuantity(n, resource.BinarySI)
}
