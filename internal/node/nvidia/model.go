package nvidia

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// describeModel leaves empty what the GPU cannot tell. A query that fails is
// an error: a GPU is described once, and a policy that withholds it by name
// would miss it for good.
func (d *Driver) describeModel(g *gpu.GPU, handle nvml.Device) error {
	watched := &watchedDevice{Device: handle}
	dev, err := d.devices.NewDevice(watched)
	if err != nil {
		return err
	}
	optional := func(symbol string, query func() (string, error)) string {
		if d.has(symbol) {
			if value, err := query(); err == nil {
				return value
			}
		}
		return ""
	}
	g.ProductName = optional("nvmlDeviceGetName", func() (string, error) {
		name, ret := handle.GetName()
		return name, check(watched.note(ret))
	})
	g.Brand = optional("nvmlDeviceGetBrand", dev.GetBrandAsString)
	g.Architecture = optional("nvmlDeviceGetArchitecture", dev.GetArchitectureAsString)
	g.ComputeCapability = optional("nvmlDeviceGetCudaComputeCapability", dev.GetCudaComputeCapabilityAsString)
	g.AddressingMode = optional("nvmlDeviceGetAddressingMode", dev.GetAddressingModeAsString)
	return failed("read its model", watched.failure)
}

// watchedDevice keeps the return codes that go-nvlib turns into plain text.
type watchedDevice struct {
	nvml.Device
	failure nvml.Return
}

func (w *watchedDevice) note(ret nvml.Return) nvml.Return {
	if ret != nvml.SUCCESS && ret != nvml.ERROR_NO_PERMISSION && !absent(ret) {
		w.failure = ret
	}
	return ret
}

func (w *watchedDevice) GetBrand() (nvml.BrandType, nvml.Return) {
	brand, ret := w.Device.GetBrand()
	return brand, w.note(ret)
}

func (w *watchedDevice) GetArchitecture() (nvml.DeviceArchitecture, nvml.Return) {
	architecture, ret := w.Device.GetArchitecture()
	return architecture, w.note(ret)
}

func (w *watchedDevice) GetCudaComputeCapability() (int, int, nvml.Return) {
	major, minor, ret := w.Device.GetCudaComputeCapability()
	return major, minor, w.note(ret)
}

func (w *watchedDevice) GetAddressingMode() (nvml.DeviceAddressingMode, nvml.Return) {
	mode, ret := w.Device.GetAddressingMode()
	return mode, w.note(ret)
}
