// Package hardware is the state of simulated GPUs and the rules that change
// it. It touches no file and no clock.
package hardware

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/sim/catalog"
)

// Presence says whether the driver can reach a GPU.
type Presence string

// A lost GPU is counted but fails every call. An absent one is only on the PCI bus.
const (
	Present Presence = "present"
	Lost    Presence = "lost"
	Absent  Presence = "absent"
)

// Virtualization is how the machine got a GPU, numbered as NVML numbers it.
type Virtualization int

// The virtualization modes.
const (
	BareMetal Virtualization = iota
	Passthrough
	VGPU
)

// ComputeMode limits who may use a device, numbered as NVML numbers it.
type ComputeMode int

// The compute modes.
const (
	ComputeDefault          ComputeMode = 0
	ComputeProhibited       ComputeMode = 2
	ComputeExclusiveProcess ComputeMode = 3
)

// TimeSlice is the scheduling interval, numbered as nvidia-smi numbers it.
type TimeSlice int

// The time-slice intervals.
const (
	TimeSliceDefault TimeSlice = iota
	TimeSliceShort
	TimeSliceMedium
	TimeSliceLong
)

// Quirks switch on behaviour that NVML allows and a client must tolerate.
type Quirks struct {
	// MinorFollowsMode changes the minor number at each change of MIG mode.
	MinorFollowsMode bool `json:"minorFollowsMode,omitempty"`
	// FreshMIGUUIDs gives a recreated instance a UUID of its own.
	FreshMIGUUIDs bool `json:"freshMIGUUIDs,omitempty"`
	// ReuseInstanceIDs gives a GPU instance the lowest free id of its size, wherever it lies.
	ReuseInstanceIDs bool `json:"reuseInstanceIDs,omitempty"`
	// ConstantMaxMIGCount reports the maximum MIG device count with MIG off too.
	ConstantMaxMIGCount bool `json:"constantMaxMIGCount,omitempty"`
}

// GPU is one board.
type GPU struct {
	// Index is the GPU's place in the machine. It is NVML's index too, unless
	// an earlier GPU is absent.
	Index          int            `json:"index"`
	UUID           string         `json:"uuid"`
	Model          string         `json:"model"`
	Minor          int            `json:"minor"`
	PCIBusID       string         `json:"pciBusID"`
	PCIeRoot       string         `json:"pcieRoot"`
	NUMANode       int            `json:"numaNode"`
	Virtualization Virtualization `json:"virtualization,omitempty"`
	// NVLinkPeers holds the indexes of the GPUs that NVLink reaches.
	NVLinkPeers []int `json:"nvlinkPeers,omitempty"`
	NVSwitch    bool  `json:"nvswitch,omitempty"`
	// FabricManager is the same on all GPUs, so that a change to one needs no other's state.
	FabricManager FabricManager `json:"fabricManager,omitempty"`
	Registration  Registration  `json:"registration,omitempty"`
	// NextClique is what Fabric Manager would answer now, and Clique what it has answered.
	NextClique Clique `json:"nextClique,omitzero"`
	Clique     Clique `json:"clique,omitzero"`

	Presence    Presence    `json:"presence"`
	MIG         bool        `json:"mig"`
	PendingMIG  bool        `json:"pendingMIG"`
	TimeSlice   TimeSlice   `json:"timeSlice"`
	ComputeMode ComputeMode `json:"computeMode"`
	Persistence bool        `json:"persistence,omitempty"`
	// Instances is ordered by id.
	Instances []Instance     `json:"instances,omitempty"`
	Processes []Process      `json:"processes,omitempty"`
	Events    []Event        `json:"events,omitempty"`
	Recovery  RecoveryAction `json:"recovery,omitempty"`
	Quirks    Quirks         `json:"quirks,omitzero"`
	PastWork  []PastWork     `json:"pastWork,omitempty"`

	MemoryLimits []MemoryLimit `json:"memoryLimits,omitempty"`

	// Starts counts how often the driver has started the GPU anew. StartedAt is
	// the host's uptime at the last of them.
	Starts    int           `json:"starts,omitempty"`
	StartedAt time.Duration `json:"startedAt,omitempty"`

	// Changes counts the changing calls of NVML and nvidia-smi that succeeded.
	Changes int `json:"changes"`
	// Serial is the last number given to an instance or an event.
	Serial int `json:"serial"`
}

// Board returns the GPU's figures.
func (g *GPU) Board() *catalog.Model { return catalog.Lookup(g.Model) }

// Reachable returns the error that a call on the GPU fails with, if any.
func (g *GPU) Reachable() error {
	if g.Presence != Present {
		return fmt.Errorf("%w: GPU %d is %s", ErrGPULost, g.Index, g.Presence)
	}
	return nil
}

// SetComputeMode sets the mode of a GPU with MIG off.
func (g *GPU) SetComputeMode(mode ComputeMode) error {
	if g.MIG {
		return fmt.Errorf("%w: with MIG on, each MIG device has its own compute mode", ErrNotSupported)
	}
	return g.ComputeMode.Set(mode)
}

// Set changes m to a mode that NVML accepts.
func (m *ComputeMode) Set(mode ComputeMode) error {
	if !slices.Contains([]ComputeMode{ComputeDefault, ComputeProhibited, ComputeExclusiveProcess}, mode) {
		return fmt.Errorf("%w: compute mode %d", ErrInvalidArgument, mode)
	}
	*m = mode
	return nil
}

// String returns the name that nvidia-smi uses.
func (m ComputeMode) String() string {
	return [...]string{"DEFAULT", "EXCLUSIVE_THREAD", "PROHIBITED", "EXCLUSIVE_PROCESS"}[m]
}

// HasTimeSlice reports whether the interval can be read and set.
func (g *GPU) HasTimeSlice() bool {
	return g.Board().Architecture > catalog.Pascal && !g.MIG
}

// SetTimeSlice sets the interval.
func (g *GPU) SetTimeSlice(interval TimeSlice) error {
	if interval < TimeSliceDefault || interval > TimeSliceLong {
		return fmt.Errorf("%w: time slice %d is not from 0 to 3", ErrInvalidArgument, interval)
	}
	if !g.HasTimeSlice() {
		return fmt.Errorf("%w: a time slice needs Volta or later, with MIG off", ErrNotSupported)
	}
	g.TimeSlice = interval
	return nil
}

// String returns the name that nvidia-smi uses.
func (t TimeSlice) String() string { return [...]string{"Default", "Short", "Medium", "Long"}[t] }

func (g *GPU) nextSerial() int {
	g.Serial++
	return g.Serial
}

// uuid hashes a name into a version 5 UUID. The usual library for this imports
// net, which would stop nvidia-smi from linking statically.
func uuid(name string) string {
	b := sha1.Sum([]byte(name))
	b[6] = b[6]&0x0f | 0x50
	b[8] = b[8]&0x3f | 0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[0:4], b[4:6], b[6:8], b[8:10], b[10:16])
}
