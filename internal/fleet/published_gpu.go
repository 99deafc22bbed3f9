package fleet

import (
	"maps"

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
	// keeps only the identities, which are all that sets the GPU apart from its board.
	devices    []*resourceapi.Device
	counterSet *resourceapi.CounterSet
	identities []attributes
	// matches are those of the selectors that tell GPUs of one board apart.
	matches map[*selector]match
}

func (p *publishedGPU) dropDevices() {
	p.identities = make([]attributes, len(p.devices))
	for i, device := range p.devices {
		if i > 0 && sameIdentity(device.Attributes, p.identities[i-1]) {
			p.identities[i] = p.identities[i-1]
			continue
		}
		p.identities[i] = make(attributes, len(identity))
		for name := range identity {
			if value, has := device.Attributes[name]; has {
				p.identities[i][name] = value
			}
		}
	}
	p.devices, p.counterSet = nil, nil
}

// sameIdentity knows strings and numbers, and takes values of other types to differ.
func sameIdentity(a, b attributes) bool {
	for name := range identity {
		x, has := a[name]
		y, hasToo := b[name]
		plain := x.StringValue != nil || x.IntValue != nil
		if has != hasToo || has && (!plain || !ptr.Equal(x.StringValue, y.StringValue) || !ptr.Equal(x.IntValue, y.IntValue)) {
			return false
		}
	}
	return true
}

func (p *publishedGPU) attributesOf(device int) attributes {
	if p.reveal != nil && p.devices != nil {
		return p.reveal(p.node, p.devices[device].Attributes)
	}
	if p.devices != nil {
		return p.devices[device].Attributes
	}
	all := maps.Clone(p.board.devices[device].Attributes)
	maps.Copy(all, p.identities[device])
	return all
}
