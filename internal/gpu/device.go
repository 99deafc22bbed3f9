package gpu

import (
	"fmt"
	"slices"
	"strings"
)

// Form is a way in which a GPU can be claimed. It is a device's type attribute.
type Form string

const (
	// Whole is the GPU, alone.
	Whole Form = "gpu"
	// MIG is one partition.
	MIG Form = "mig"
	// Shared is a time-sliced share.
	Shared Form = "shared"
	// MPS is a share with cooperative limits on memory and compute.
	MPS Form = "mps"
	// Monitor is admin access to a GPU, whatever else it does.
	Monitor Form = "monitor"
)

// Unpartitioned lists the forms of which a GPU has one device each.
var Unpartitioned = []Form{Whole, Shared, MPS, Monitor}

// Shareable says that several claims may hold one device of this form.
func (f Form) Shareable() bool {
	return f == Shared || f == MPS
}

// Device is one thing on a GPU that a claim can hold.
type Device struct {
	Form Form
	// Partition is set for the form MIG.
	Partition Partition
	// Split marks one compute instance of a partition that somebody else
	// divided further, and ComputeID says which.
	Split     bool
	ComputeID int
}

// Conflicts says whether two claims cannot hold these devices of one GPU at once.
func (d Device) Conflicts(other Device) bool {
	switch {
	case d.Form == Monitor || other.Form == Monitor:
		return false
	case d.Form != other.Form:
		return true
	case d.Form != MIG:
		return !d.Form.Shareable()
	case d.Split && other.Split && d.Partition == other.Partition:
		return d.ComputeID == other.ComputeID
	default:
		return d.Partition.Overlaps(other.Partition)
	}
}

// Touches says whether the device uses any of a partition's memory slices.
func (d Device) Touches(p Partition) bool {
	return d.Spans() || d.Form == MIG && d.Partition.Overlaps(p)
}

// Spans says that the device takes the whole GPU, and needs MIG off.
func (d Device) Spans() bool {
	return d.Form != MIG && d.Form != Monitor
}

// DeviceName is the device's name in a ResourceSlice.
func (g *GPU) DeviceName(d Device) string {
	switch {
	case d.Form == Whole:
		return g.Name()
	case d.Form != MIG:
		return g.Name() + "-" + string(d.Form)
	}
	// The ID tells apart names that differ only in punctuation, as +me and -me do.
	p := d.Partition
	name := fmt.Sprintf("%s-mig-%s-%d-at-%d", g.Name(), label(p.Profile), p.ProfileID, p.Start)
	if d.Split {
		name += fmt.Sprintf(splitSuffix, d.ComputeID)
	}
	return name
}

const splitSuffix = "-ci-%d"

// Owns says whether a device name belongs to this GPU's PCI address.
func (g *GPU) Owns(deviceName string) bool {
	rest, ok := strings.CutPrefix(deviceName, g.Name())
	return ok && (rest == "" || rest[0] == '-')
}

// Device is the inverse of DeviceName.
func (g *GPU) Device(name string) (Device, bool) {
	var candidates []Device
	for _, form := range Unpartitioned {
		candidates = append(candidates, Device{Form: form})
	}
	partition := Device{Form: MIG}
	if i := strings.LastIndex(name, "-ci-"); i >= 0 {
		_, err := fmt.Sscanf(name[i:], splitSuffix, &partition.ComputeID)
		partition.Split = err == nil
	}
	for _, profile := range g.Profiles {
		if !strings.Contains(name, label(profile.Name)) {
			continue
		}
		for _, start := range profile.Starts {
			partition.Partition = profile.At(start)
			candidates = append(candidates, partition)
		}
	}
	i := slices.IndexFunc(candidates, func(d Device) bool { return g.DeviceName(d) == name })
	if i < 0 {
		return Device{}, false
	}
	return candidates[i], true
}

// DevicesOf returns the devices that an instance offers as it stands.
func (g *GPU) DevicesOf(instance Instance) []Device {
	profile, _ := g.Profile(instance.ProfileID)
	devices := make([]Device, len(instance.Computes))
	for i, compute := range instance.Computes {
		devices[i] = Device{Form: MIG, Partition: instance.Partition}
		if compute.Slices < profile.ComputeSlices {
			devices[i].Split, devices[i].ComputeID = true, compute.ID
		}
	}
	return devices
}
