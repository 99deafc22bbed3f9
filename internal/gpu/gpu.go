// Package gpu describes a GPU and the forms in which it can be claimed: whole, as
// MIG partitions, or shared by time-slicing or MPS. It also has the names of the
// devices, capacities and taints that Kerf publishes. Every program uses it, and
// it imports neither Kubernetes nor NVML.
package gpu

import (
	"errors"
	"strconv"
	"strings"
)

// DefaultDriver is the name of the DRA driver, unless the chart is given another.
const DefaultDriver = "gpu.nvidia.com"

// MiB is the unit in which NVML sizes partitions.
const MiB = 1 << 20

var (
	// ErrImpossible marks a failure that trying again cannot cure.
	ErrImpossible = errors.New("not possible")
	// ErrLost marks a GPU that the driver can no longer reach.
	ErrLost = errors.New("the GPU is lost")
)

// GPU is what stays the same about a physical GPU while its driver is loaded.
type GPU struct {
	UUID     string
	Index    int
	PCIBusID string
	// PCIeRoot is empty, and NUMANode nil, where the machine does not say.
	PCIeRoot string
	NUMANode *int64
	// NVLinkGroup is the UUID of the first GPU among those that NVLink joins
	// to this one. A GPU without links is a group of its own.
	NVLinkGroup string

	ProductName       string
	Brand             string
	Architecture      string
	ComputeCapability string
	AddressingMode    string
	DriverVersion     string
	CUDADriverVersion string
	MemoryBytes       int64

	// TimeSlicing says that the time-slice interval can be set.
	TimeSlicing bool
	MPS         MPSSupport
	MIG         MIGSupport
	Profiles    []Profile
	// ProfilesNeedMIG says that the driver tells the profiles only while MIG is on.
	ProfilesNeedMIG bool
}

// ProfilesUnknown says that the GPU has profiles, which MIG mode has yet to show.
func (g *GPU) ProfilesUnknown() bool {
	return g.ProfilesNeedMIG && len(g.Profiles) == 0
}

// MIGSupport says how much of MIG is in Kerf's hands.
type MIGSupport int

const (
	// MIGNone is a GPU without MIG.
	MIGNone MIGSupport = iota
	// MIGReadOnly is a vGPU guest: its host sets the mode and the partitions.
	MIGReadOnly
	// MIGFixedMode can be carved while MIG is on, but switching takes a reset
	// that may strand the GPU.
	MIGFixedMode
	// MIGSwitchable changes mode without a reset.
	MIGSwitchable
)

// Name identifies the GPU on its node. It comes from the PCI address because
// indexes and minor numbers move to other GPUs across reboots.
func (g *GPU) Name() string {
	return "gpu-" + label(g.PCIBusID)
}

// CanRunWhole says whether MIG is off or may be switched off.
func (g *GPU) CanRunWhole(migEnabled bool) bool {
	return !migEnabled || g.MIG == MIGSwitchable
}

// CanCarve says whether MIG is on, or may be switched on, for Kerf to use.
func (g *GPU) CanCarve(migEnabled bool) bool {
	return g.MIG == MIGSwitchable || g.MIG == MIGFixedMode && migEnabled
}

// HasMPSLimits says that MPS can limit and separate its clients, as it can
// from Volta on.
func (g *GPU) HasMPSLimits() bool {
	major, _, _ := strings.Cut(g.ComputeCapability, ".")
	generation, _ := strconv.Atoi(major)
	return generation >= 7
}

var separators = strings.NewReplacer(":", "-", ".", "-", "+", "-")

// label turns an address or a profile name into part of a DNS label.
func label(s string) string {
	return separators.Replace(strings.ToLower(s))
}
