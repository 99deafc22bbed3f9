package fleet

import (
	"maps"
	"reflect"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/placement"
)

type attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute

// card is one GPU as published. Its lists are in the order of the board's devices.
type card struct {
	*placement.Card
	board *board
	names []string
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
		own := attributes{}
		for name := range identity {
			if value, has := device.Attributes[name]; has {
				own[name] = value
			}
		}
		if i > 0 && reflect.DeepEqual(own, c.identities[i-1]) {
			own = c.identities[i-1]
		}
		c.identities[i] = own
	}
	c.devices, c.counterSet = nil, nil
}

func (c *card) attributesOf(device int) attributes {
	if c.devices != nil {
		return c.devices[device].Attributes
	}
	all := maps.Clone(c.board.devices[device].Attributes)
	maps.Copy(all, c.identities[device])
	return all
}
