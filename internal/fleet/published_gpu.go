package fleet

import (
	"maps"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/placement"
)

type attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute

// card is one GPU as published. Its lists are in the order of the board's devices.
type card struct {
	*placement.Hardware
	board *board
	names []string
	// node and reveal are for Fleet.Reveal.
	node   string
	reveal func(string, attributes) attributes
	// devices and counterSet point into the slices. A card that has shed those
	// keeps the identities, which are all that sets it apart from its board.
	devices    []*resourceapi.Device
	counterSet *resourceapi.CounterSet
	identities []attributes
	// matches are those of the selectors that tell GPUs of one board apart.
	matches map[*selector]match
}

func (c *card) shedDevices() {
	c.identities = make([]attributes, len(c.devices))
	for i, device := range c.devices {
		if i > 0 && sameIdentity(device.Attributes, c.identities[i-1]) {
			c.identities[i] = c.identities[i-1]
			continue
		}
		c.identities[i] = make(attributes, len(identity))
		for name := range identity {
			if value, has := device.Attributes[name]; has {
				c.identities[i][name] = value
			}
		}
	}
	c.devices, c.counterSet = nil, nil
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

func (c *card) attributesOf(device int) attributes {
	if c.reveal != nil && c.devices != nil {
		return c.reveal(c.node, c.devices[device].Attributes)
	}
	if c.devices != nil {
		return c.devices[device].Attributes
	}
	all := maps.Clone(c.board.devices[device].Attributes)
	maps.Copy(all, c.identities[device])
	return all
}
