// Package sim builds and steers a simulated NVIDIA driver root. It needs no cgo.
//
// Its methods act as the world outside the program under test: an operator,
// another client, failing hardware. Faults do not strike them, and they are not
// counted as changes. GPUs are named by GPU.Index, and instances by their id.
package sim

import (
	"path/filepath"

	"github.com/kerf-gpu/kerf/internal/sim/driver"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/rootfs"
)

type (
	// GPU is the state of one board.
	GPU = hardware.GPU
	// Instance is a GPU instance.
	Instance = hardware.Instance
	// Process is a client that holds a GPU or an instance.
	Process = hardware.Process
	// Fault makes calls fail, stall or hang.
	Fault = driver.Fault
)

const (
	// Anywhere leaves a placement's start to the hardware.
	Anywhere = hardware.Anywhere
	// WholeGPU is the instance id that means the GPU itself.
	WholeGPU = hardware.NoInstance
	// MPSServer is the Process.MPS that gets its clients' utilization.
	MPSServer = hardware.MPSServer
	// MPSClient is the Process.MPS that needs a server on its device.
	MPSClient = hardware.MPSClient
	// AnyCall makes a fault match every call.
	AnyCall = driver.AnyCall
	// SMICall makes a fault match what nvidia-smi does to a GPU.
	SMICall = driver.SMICall
)

// Machine is an open driver root. It is safe for concurrent use, and other
// processes may use the root at the same time.
type Machine struct {
	// Root is the driver root's absolute path.
	Root   string
	driver *driver.Driver
}

// Open opens a root that Init made.
func Open(root string) (*Machine, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	d, err := driver.Open(root)
	if err != nil {
		return nil, err
	}
	return &Machine{Root: root, driver: d}, nil
}

// Close releases the Machine. The hardware keeps its state.
func (m *Machine) Close() error { return m.driver.Close() }

// Library returns the path of libnvidia-ml.so.1.
func (m *Machine) Library() string { return filepath.Join(m.Root, rootfs.Library) }

// SMI returns the path of nvidia-smi.
func (m *Machine) SMI() string { return filepath.Join(m.Root, rootfs.SMI) }

// Snapshot is the state of a machine. Each GPU is read at one instant.
type Snapshot struct {
	hardware.Machine
	GPUs   []GPU         `json:"gpus"`
	Faults driver.Faults `json:"faults"`
}

// Snapshot returns a copy of the machine's state.
func (m *Machine) Snapshot() (Snapshot, error) {
	machine, err := m.driver.Machine.Load()
	if err != nil {
		return Snapshot{}, err
	}
	faults, err := m.driver.Faults.Copy()
	if err != nil {
		return Snapshot{}, err
	}
	snapshot := Snapshot{Machine: *machine, Faults: *faults}
	for i := range machine.GPUCount {
		g, err := m.driver.CopyGPU(i)
		if err != nil {
			return Snapshot{}, err
		}
		snapshot.GPUs = append(snapshot.GPUs, *g)
	}
	return snapshot, nil
}

// Changes counts the changing calls of NVML and nvidia-smi that have succeeded,
// even those that set a value which was already set.
func (s Snapshot) Changes() int {
	n := 0
	for i := range s.GPUs {
		n += s.GPUs[i].Changes
	}
	return n
}
