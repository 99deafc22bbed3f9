package fleet

import (
	"hash/maphash"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// signature is a hash of all that a selector or the allocator can see of a GPU,
// except the values of its identity.
type signature uint64

var seed = maphash.MakeSeed()

// fact is one thing about a device. Their hashes are summed, as maps have no order.
type fact struct {
	device           int
	kind, name, text string
	number           int64
}

func signatureOf(p *publishedGPU) signature {
	var sum signature
	add := func(f fact) { sum += signature(maphash.Comparable(seed, f)) }
	addCounters := func(device int, counters map[string]resourceapi.Counter) {
		for name, counter := range counters {
			add(fact{device: device, kind: "counter", name: name, number: counter.Value.Value()})
		}
	}
	if p.counterSet != nil {
		addCounters(-1, p.counterSet.Counters)
	}
	for i, device := range p.devices {
		for name, value := range device.Attributes {
			f := fact{device: i, name: string(name)}
			switch {
			case identity.Has(name):
			case value.StringValue != nil:
				f.kind, f.text = "string", *value.StringValue
			case value.VersionValue != nil:
				f.kind, f.text = "version", *value.VersionValue
			case value.IntValue != nil:
				f.kind, f.number = "int", *value.IntValue
			default:
				f.text = value.String()
			}
			add(f)
		}
		for name, capacity := range device.Capacity {
			add(fact{device: i, kind: "capacity", name: string(name), number: capacity.Value.Value(), text: capacity.RequestPolicy.String()})
		}
		for _, consumption := range device.ConsumesCounters {
			addCounters(i, consumption.Counters)
		}
		for _, taint := range device.Taints {
			add(fact{device: i, kind: string(taint.Effect), name: taint.Key, text: taint.Value})
		}
		add(fact{device: i, kind: "binding", number: int64(len(device.BindingConditions))})
		if ptr.Deref(device.AllowMultipleAllocations, false) {
			add(fact{device: i, kind: "shareable"})
		}
	}
	return sum
}
