package fleet

import (
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// GPUs returns the machine's GPUs, in the order of their addresses.
func (m *Machine) GPUs() []placement.GPUState { return m.gpus }

// Device returns a device as it was published. It shares maps with others.
func (m *Machine) Device(gpu, index int) resourceapi.Device {
	p := m.published[gpu]
	device := *p.board.devices[index]
	device.Name, device.Attributes = p.names[index], p.attributesOf(index)
	return device
}
