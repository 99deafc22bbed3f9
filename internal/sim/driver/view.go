package driver

import (
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// Confined returns a view that sees only the devices with nodes under root.
// It is for reading only.
func (d *Driver) Confined(root string) *Driver {
	view := *d
	view.Root, view.confined = root, true
	return &view
}

// VisibleGPUs lists the GPUs that this process sees, by their NVML indexes.
func (d *Driver) VisibleGPUs() ([]*hardware.GPU, error) {
	gpus, err := d.GPUs()
	return slices.DeleteFunc(gpus, func(g *hardware.GPU) bool {
		return g.Presence == hardware.Absent || d.confined && !isNode(d.nodePath(g.Minor), GPUMajor, g.Minor)
	}), err
}

// VisibleMIGDevices lists the MIG devices that this process sees, by their
// NVML indexes. A container needs the nodes of both instances to see one, or
// the monitor capability to see all.
func (d *Driver) VisibleMIGDevices(g *hardware.GPU) []hardware.MIGDevice {
	const monitorMinor = 2
	if d.hasCapability(monitorMinor) {
		return g.MIGDevices()
	}
	return slices.DeleteFunc(g.MIGDevices(), func(m hardware.MIGDevice) bool {
		return !d.hasCapability(capMinor(g, m.Instance.ID, hardware.NoInstance)) ||
			!d.hasCapability(capMinor(g, m.Instance.ID, m.Compute.ID))
	})
}

// Device is a GPU, or one of its instances.
type Device struct {
	UUID          string
	GPU, Instance int
	MemoryMiB     int
	// Starts is that of the GPU, which a reset raises.
	Starts int
}

// UsableDevices returns, by UUID, the devices on which this process could run CUDA.
func (d *Driver) UsableDevices() (map[string]Device, error) {
	gpus, err := d.VisibleGPUs()
	devices := map[string]Device{}
	for _, g := range gpus {
		if g.Reachable() != nil {
			continue
		}
		if !g.MIG {
			devices[g.UUID] = Device{g.UUID, g.Index, hardware.NoInstance, g.Board().MemoryMiB, g.Starts}
		}
		for _, m := range d.VisibleMIGDevices(g) {
			devices[m.Compute.UUID] = Device{m.Compute.UUID, g.Index, m.Instance.ID, g.Profile(m.Instance).MemoryMiB, g.Starts}
		}
	}
	return devices, err
}

func (d *Driver) hasCapability(minor int) bool {
	return !d.confined || isNode(filepath.Join(d.Root, "dev/nvidia-caps/nvidia-cap"+strconv.Itoa(minor)), CapsMajor, minor)
}

func isNode(path string, major, minor int) bool {
	var stat unix.Stat_t
	return unix.Stat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR &&
		stat.Rdev == unix.Mkdev(uint32(major), uint32(minor))
}
