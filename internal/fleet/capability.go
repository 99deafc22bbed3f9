package fleet

import (
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// Capability is what a workload may have come to rely on in a device, whatever
// it asked for. A share has that of its GPU, all of which it may reach.
type Capability struct {
	form    gpu.Form
	product string
	// major and minor are those of the CUDA compute capability.
	major, minor string
	// multiprocessors are published only for a GPU that offers partitions.
	memory, multiprocessors int64
}

func (b *board) capability(index int) Capability {
	device := b.devices[index]
	memory := device.Capacity["memory"].Value
	c := Capability{form: formOf(device), product: text(device, "productName"), memory: memory.Value()}
	c.major, c.minor, _ = strings.Cut(ptr.Deref(device.Attributes["cudaComputeCapability"].VersionValue, ""), ".")
	for _, part := range b.devices {
		if count := part.Capacity["multiprocessors"].Value; part == device || c.form != gpu.MIG {
			c.multiprocessors = max(c.multiprocessors, count.Value())
		}
	}
	return c
}

// Covers says whether what ran on the other device is known to run as well on this one.
func (c Capability) Covers(other Capability) bool {
	// Drivers differ by this much, in percent, in the memory that they report for one device.
	const slack = 2
	switch {
	case c.form != other.form:
		return false
	case c.product == other.product:
		return c.memory*100 >= other.memory*(100-slack) && (c.form != gpu.MIG || c.multiprocessors >= other.multiprocessors)
	}
	// A compiled kernel runs only within its major version, and on no earlier minor one.
	return c.major == other.major && c.minor >= other.minor &&
		c.memory >= other.memory && other.multiprocessors > 0 && c.multiprocessors >= other.multiprocessors
}

// Capabilities returns those of the named devices that the machine has, each once.
func (m *Machine) Capabilities(devices ...string) (found []Capability) {
	for _, p := range m.published {
		for index, name := range p.names {
			if slices.Contains(devices, name) {
				found = appendNew(found, p.board.capabilities[index])
			}
		}
	}
	return found
}

// atLeast is a value, so that like needs stay equal.
type atLeast struct {
	*selector
	floor Capability
}

// AtLeast narrows one of the fleet's needs to devices that cover a floor. The
// result is for placement only, not for Describe or Pinned.
func AtLeast(need placement.Need, floor Capability) placement.Need {
	return placement.Need{Selector: atLeast{need.Selector.(*selector), floor}, Count: need.Count}
}

func (s atLeast) Offer(hardware *placement.Hardware) placement.Offer {
	offer := s.selector.Offer(hardware)
	for device := range offer.Devices.All() {
		if !s.fleet.published[hardware].board.capabilities[device].Covers(s.floor) {
			offer.Devices &^= placement.DeviceSet(0).With(device)
		}
	}
	return offer
}

type among struct {
	placement.Selector
	devices *map[*placement.Hardware]placement.DeviceSet
}

func (s among) Offer(hardware *placement.Hardware) placement.Offer {
	offer := s.Selector.Offer(hardware)
	offer.Devices &= (*s.devices)[hardware]
	return offer
}

// Among narrows a request to the devices of some picks on the machine. Like
// that of AtLeast, the result is for placement only.
func (m *Machine) Among(r *placement.Request, picks []placement.Pick) *placement.Request {
	devices := map[*placement.Hardware]placement.DeviceSet{}
	for _, pick := range picks {
		hardware := m.published[pick.GPU].Hardware
		devices[hardware] = devices[hardware].With(pick.Device)
	}
	narrowed := *r
	narrowed.Needs = nil
	for _, need := range r.Needs {
		narrowed.Needs = append(narrowed.Needs, placement.Need{Selector: among{need.Selector, &devices}, Count: need.Count})
	}
	return &narrowed
}

// Book writes picks as a move's booking: the devices that kerf-scheduler keeps for a moved pod.
func (m *Machine) Book(picks []placement.Pick) (devices []v1alpha1.BookedDevice) {
	for _, pick := range picks {
		p := m.published[pick.GPU]
		device := v1alpha1.BookedDevice{Name: p.names[pick.Device]}
		if pick.Amounts != (placement.Amounts{}) {
			device.Share = p.board.consumed(pick)
		}
		devices = append(devices, device)
	}
	return devices
}

// Booked undoes Book, for the devices that the machine still has.
func (m *Machine) Booked(devices []v1alpha1.BookedDevice) []placement.Pick {
	if len(m.published) == 0 {
		return nil
	}
	results := make([]resourceapi.DeviceRequestAllocationResult, len(devices))
	for i, device := range devices {
		results[i] = resourceapi.DeviceRequestAllocationResult{Driver: m.slice.Spec.Driver, Pool: m.slice.Spec.Pool.Name, Device: device.Name, ConsumedCapacity: device.Share}
		if device.Share != nil {
			results[i].ShareID = new(types.UID)
		}
	}
	return m.Picks(results)
}
