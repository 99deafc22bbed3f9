package fleet

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/placement"
)

type attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute

// publishedGPU is one GPU as its ResourceSlices describe it. Its lists are in the order of the board's devices.
type publishedGPU struct {
	*placement.Hardware
	board *board
	names []string
	// node and reveal are for Fleet.Reveal.
	node   string
	reveal func(string, attributes) attributes
	// devices and counterSet point into the slices. dropDevices lets go of those, and
	// keeps only the identity, which is all that sets the GPU apart from its board.
	devices    []*resourceapi.Device
	counterSet *resourceapi.CounterSet
	identity   []identityValue
	// matches are those of the selectors that tell GPUs of one board apart.
	matches map[*selector]match
}

// identityValue holds from one device on, until a later one for the same name.
// A map for each device would take ten times the memory.
type identityValue struct {
	from  int
	name  resourceapi.QualifiedName
	value resourceapi.DeviceAttribute
}

func (p *publishedGPU) dropDevices() {
	var values []identityValue
	for name := range identity {
		var last resourceapi.DeviceAttribute
		for i, device := range p.devices {
			if value, has := device.Attributes[name]; has && !sameValue(value, last) {
				values, last = append(values, identityValue{i, name, value}), value
			}
		}
	}
	p.identity, p.devices, p.counterSet = slices.Clone(values), nil, nil
}

// sameValue knows strings and numbers, and takes values of other types to differ.
func sameValue(a, b resourceapi.DeviceAttribute) bool {
	return (a.StringValue != nil || a.IntValue != nil) && ptr.Equal(a.StringValue, b.StringValue) && ptr.Equal(a.IntValue, b.IntValue)
}

func (p *publishedGPU) attributesOf(device int) attributes {
	if p.reveal != nil && p.devices != nil {
		return p.reveal(p.node, p.devices[device].Attributes)
	}
	if p.devices != nil {
		return p.devices[device].Attributes
	}
	all := maps.Clone(p.board.devices[device].Attributes)
	for _, v := range p.identity {
		if _, has := all[v.name]; has && v.from <= device {
			all[v.name] = v.value
		}
	}
	return all
}
