package supply

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/deviceattribute"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Attributes are a device's attributes.
type Attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute

// standardAddress is the form of the standard pciBusID. Upstream's check for it
// compiles only for Linux, and tests of the kerf command import this package.
var standardAddress = regexp.MustCompile(`^[0-9a-f]{4}(:[0-9a-f]{2}){2}\.[0-9a-f]$`)

// attributes gives every device of a form the same keys, empty where unknown:
// a selector that reads a missing key aborts its pod's scheduling.
func (o offer) attributes() Attributes {
	g := o.offering.GPU
	attributes := Attributes{
		"type":                  text(string(o.Form)),
		"uuid":                  text(g.UUID),
		"parentUUID":            text(g.UUID),
		"index":                 number(g.Index),
		"productName":           text(g.ProductName),
		"brand":                 text(g.Brand),
		"architecture":          text(g.Architecture),
		"cudaComputeCapability": semver(g.ComputeCapability),
		"driverVersion":         semver(g.DriverVersion),
		"cudaDriverVersion":     semver(g.CUDADriverVersion),
		"addressingMode":        text(g.AddressingMode),
		"nvlinkGroup":           text(g.NVLinkGroup),
		"migSupport":            text(o.offering.migSupport()),
		"mpsSupport":            text(g.MPS.String()),
		"timeSlicing":           {BoolValue: new(g.TimeSlicing && (o.Form == gpu.Whole || o.Form == gpu.Shared))},
	}
	// The standard keys are compared with other drivers' devices, where an
	// empty value would make a false match.
	if standardAddress.MatchString(g.PCIBusID) {
		attributes[deviceattribute.StandardDeviceAttributePCIBusID] = text(g.PCIBusID)
	}
	if g.PCIeRoot != "" {
		attributes[deviceattribute.StandardDeviceAttributePCIeRoot] = text(g.PCIeRoot)
	}
	if g.NUMANode != nil {
		attributes[deviceattribute.StandardDeviceAttributeNUMANode] = resourceapi.DeviceAttribute{IntValue: g.NUMANode}
	}
	if o.Form.Shareable() {
		attributes[resourceapi.QualifiedName(o.Form.TermAttribute())] = text(o.offering.Terms.On(o.Form))
	}
	if o.Form == gpu.MIG {
		name, computeSlices := o.Partition.Profile, o.profile().ComputeSlices
		compute, foreign := o.foreignCompute()
		if foreign && o.Split {
			name, computeSlices = fmt.Sprintf("%dc.%s", compute.Slices, name), compute.Slices
		}
		attributes["uuid"] = text(compute.UUID)
		attributes["profile"] = text(name)
		attributes["computeSlices"] = number(computeSlices)
		attributes["placementStart"] = number(o.Partition.Start)
		attributes["placementSize"] = number(o.Partition.Size)
	}
	// Most GPUs have no such layout, and the key would be on 26 devices of each.
	if o.offering.Policy.FixedLayout && (o.Form == gpu.MIG || o.Form == gpu.Whole) {
		attributes[gpu.FixedLayoutAttribute] = resourceapi.DeviceAttribute{BoolValue: new(true)}
	}
	return attributes
}

func (o offer) foreignCompute() (gpu.ComputeInstance, bool) {
	_, compute, ok := gpu.Layout{Instances: o.offering.Foreign}.Find(o.Device)
	return compute, ok
}

// The values of the attribute migSupport, for a GPU that has MIG.
const (
	migDynamic  = "Dynamic"
	migFixedOn  = "FixedOn"
	migFixedOff = "FixedOff"
)

func (c *Offering) migSupport() string {
	switch {
	case c.GPU.MIG == gpu.MIGNone:
		return "Unsupported"
	case c.GPU.MIG == gpu.MIGSwitchable:
		return migDynamic
	case c.MIGEnabled:
		return migFixedOn
	default:
		return migFixedOff
	}
}

func text(s string) resourceapi.DeviceAttribute {
	s = strings.ToValidUTF8(s[:min(len(s), resourceapi.DeviceAttributeMaxValueLength)], "")
	return resourceapi.DeviceAttribute{StringValue: &s}
}

func number(n int) resourceapi.DeviceAttribute {
	return resourceapi.DeviceAttribute{IntValue: new(int64(n))}
}

// semver reads 550.163.01 as 550.163.1, 9.0 as 9.0.0, and nothing as 0.0.0.
func semver(version string) resourceapi.DeviceAttribute {
	var numbers [3]uint64
	parts := strings.FieldsFunc(version, func(r rune) bool { return r < '0' || r > '9' })
	for i, part := range parts[:min(len(parts), len(numbers))] {
		numbers[i], _ = strconv.ParseUint(part, 10, 32)
	}
	return resourceapi.DeviceAttribute{VersionValue: new(fmt.Sprintf("%d.%d.%d", numbers[0], numbers[1], numbers[2]))}
}
