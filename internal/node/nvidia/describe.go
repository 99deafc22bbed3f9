package nvidia

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"k8s.io/dynamic-resource-allocation/deviceattribute"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Handle is one GPU of an open Driver. Its methods that read or change the
// layout are for one goroutine at a time.
type Handle struct {
	// GPU is replaced once, if its profiles become known, and never changed. It
	// has no NVLinkGroup: see Driver.NVLinkGroups.
	GPU *gpu.GPU

	driver *Driver
	device nvml.Device
	// computeProfiles is keyed by the GPU instance's profile ID.
	computeProfiles map[uint32][]nvml.ComputeInstanceProfileInfo
	uuids           *migUUIDs
}

// UUID identifies the GPU at an index, cheaply.
func (d *Driver) UUID(index int) (string, error) {
	_, uuid, err := d.identify(index)
	return uuid, err
}

func (d *Driver) identify(index int) (nvml.Device, string, error) {
	handle, ret := d.nvml.DeviceGetHandleByIndex(index)
	if ret != nvml.SUCCESS {
		return nil, "", failed("open it", ret)
	}
	uuid, ret := handle.GetUUID()
	return handle, uuid, failed("read its UUID", ret)
}

// Describe reads all about the GPU at an index and changes nothing. A GPU
// needs a UUID and a PCI address; any other query may be unsupported.
func (d *Driver) Describe(index int) (*Handle, error) {
	handle, uuid, err := d.identify(index)
	if err != nil {
		return nil, err
	}
	dev, err := d.devices.NewDevice(handle)
	if err != nil {
		return nil, err
	}
	g := &gpu.GPU{UUID: uuid, Index: index, DriverVersion: d.version, CUDADriverVersion: d.cudaVersion}
	if g.PCIBusID, err = dev.GetPCIBusID(); err != nil {
		return nil, err
	}
	// Boards with unified memory report none.
	memory, ret := handle.GetMemoryInfo()
	if ret != nvml.SUCCESS && !absent(ret) {
		return nil, failed("read its memory", ret)
	}
	g.MemoryBytes = int64(memory.Total)
	if err := d.describeModel(g, handle); err != nil {
		return nil, err
	}
	d.describeLocation(g)

	h := &Handle{
		GPU: g, driver: d, device: handle,
		uuids:           newMIGUUIDs(),
		computeProfiles: map[uint32][]nvml.ComputeInstanceProfileInfo{},
	}
	guest, err := d.isGuest(handle)
	if err != nil {
		return nil, err
	}
	if err := h.describeMIG(guest); err != nil {
		return nil, err
	}
	g.TimeSlicing = !guest && h.canSetTimeSlice()
	g.MPS = d.root.mpsSupport(g)
	return h, nil
}

func (d *Driver) describeLocation(g *gpu.GPU) {
	sysfs := deviceattribute.WithFSFromRoot(d.root.Sys)
	if root, err := deviceattribute.GetPCIeRootAttributeByPCIBusID(g.PCIBusID, sysfs); err == nil {
		g.PCIeRoot = *root.Value.StringValue
	}
	if node, err := deviceattribute.GetNUMANodeAttributeByPCIBusID(g.PCIBusID, deviceattribute.ScalarAttribute, sysfs); err == nil {
		g.NUMANode = node.Value.IntValue
	}
}

func (d *Driver) isGuest(handle nvml.Device) (bool, error) {
	if !d.has("nvmlDeviceGetVirtualizationMode") {
		return false, nil
	}
	mode, ret := handle.GetVirtualizationMode()
	if absent(ret) {
		return false, nil
	}
	return mode == nvml.GPU_VIRTUALIZATION_MODE_VGPU, failed("read its virtualization mode", ret)
}

func (h *Handle) describeMIG(guest bool) error {
	if !h.driver.has("nvmlDeviceGetMigMode") {
		return nil
	}
	switch _, _, ret := h.device.GetMigMode(); {
	case absent(ret):
		return nil
	case ret != nvml.SUCCESS:
		return failed("read its MIG mode", ret)
	}
	var err error
	if h.GPU.Profiles, err = h.readProfiles(); err != nil {
		return err
	}
	h.GPU.ProfilesNeedMIG = older(h.driver.version, firstWithOpenProfiles)
	switch switches, err := h.switchesWithoutReset(); {
	case err != nil:
		return err
	case guest:
		h.GPU.MIG = gpu.MIGReadOnly
	case switches && (len(h.GPU.Profiles) > 0 || h.GPU.ProfilesNeedMIG):
		h.GPU.MIG = gpu.MIGSwitchable
	default:
		h.GPU.MIG = gpu.MIGFixedMode
	}
	return nil
}

func (h *Handle) switchesWithoutReset() (bool, error) {
	if !h.driver.has("nvmlDeviceGetArchitecture") {
		return false, nil
	}
	architecture, ret := h.device.GetArchitecture()
	if absent(ret) {
		return false, nil
	}
	return architecture >= nvml.DEVICE_ARCH_HOPPER && architecture != nvml.DEVICE_ARCH_UNKNOWN, failed("read its architecture", ret)
}
