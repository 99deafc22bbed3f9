// Package driver plays NVIDIA's kernel driver. It keeps the hardware's state
// under a driver root, mirrors it into /dev and /proc, and injects faults. The
// NVML library, nvidia-smi and the steering API are its clients.
package driver

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kerf-gpu/kerf/internal/sim/boards"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/store"
)

// Paths within a driver root.
const (
	// StateDir marks a directory as a simulator's root.
	StateDir  = ".kerf-sim"
	StateFile = StateDir + "/state"
	// FirmwareDir has a directory for the driver version, holding FirmwareFile.
	FirmwareDir = "lib/firmware/nvidia"
	// FirmwareFile is a hard link to StateFile. The container toolkit mounts
	// firmware into containers, which is how the state gets there.
	FirmwareFile = "gsp_kerf_sim.bin"
)

// The cells of the state file.
const (
	machineCell = iota
	faultsCell
	firstGPUCell
)

// Driver is an open driver root. It is safe for concurrent use.
type Driver struct {
	*store.File
	Root    string
	Machine *store.Cell[hardware.Machine]
	Faults  *store.Cell[Faults]

	gpus [boards.MaxGPUs]*store.Cell[hardware.GPU]
	// confined is set in a container, whose device nodes decide what it sees.
	confined bool
	pids     *nodePIDs
}

// Open opens a whole driver root, or the part of one that a container was given.
func Open(root string) (*Driver, error) {
	d := &Driver{Root: root, pids: &nodePIDs{root: root}}
	var err error
	d.File, err = store.Open(filepath.Join(root, StateFile))
	if errors.Is(err, fs.ErrNotExist) {
		d.confined = true
		d.File, err = openFirmware(root)
	}
	if err != nil {
		return nil, err
	}
	d.Machine = store.NewCell[hardware.Machine](d.File, machineCell)
	d.Faults = store.NewCell[Faults](d.File, faultsCell)
	for i := range d.gpus {
		d.gpus[i] = store.NewCell[hardware.GPU](d.File, firstGPUCell+i)
	}
	return d, nil
}

func openFirmware(root string) (*store.File, error) {
	matches, err := fs.Glob(os.DirFS(root), FirmwareDir+"/*/"+FirmwareFile)
	if err != nil {
		return nil, err
	}
	if len(matches) == 0 {
		return nil, fmt.Errorf("%w: %s is not a simulator's root; make one with kerf-sim init", hardware.ErrDriverNotLoaded, root)
	}
	return store.Open(filepath.Join(root, matches[0]))
}

// GPUTopic lets Wait listen for one GPU.
func (d *Driver) GPUTopic(index int) store.Topics { return d.gpus[index].Topic() }

// Find opens the driver root that a file lies in.
func Find(file string) (*Driver, error) {
	path, err := filepath.EvalSymlinks(file)
	if errors.Is(err, fs.ErrNotExist) {
		// A library stays loaded when a swap of drivers removes its file.
		path, err = filepath.EvalSymlinks(filepath.Dir(file))
		path = filepath.Join(path, filepath.Base(file))
	}
	if err != nil {
		return nil, err
	}
	for path != filepath.Dir(path) {
		path = filepath.Dir(path)
		if d, err := Open(path); !errors.Is(err, hardware.ErrDriverNotLoaded) {
			return d, err
		}
	}
	return nil, fmt.Errorf("%w: %s is not inside a simulator's root", hardware.ErrDriverNotLoaded, file)
}

// FindOwn opens the driver root that the running program lies in.
func FindOwn() (*Driver, error) {
	program, err := os.Executable()
	if err != nil {
		// A chroot may lack /proc, and then it is the driver root itself.
		return Open("/")
	}
	return Find(program)
}

// GPU returns a GPU's state, which is shared and must not be modified.
func (d *Driver) GPU(index int) (*hardware.GPU, error) {
	if err := d.checkIndex(index); err != nil {
		return nil, err
	}
	return d.gpus[index].Load()
}

// CopyGPU returns a private copy of a GPU's state.
func (d *Driver) CopyGPU(index int) (*hardware.GPU, error) {
	if err := d.checkIndex(index); err != nil {
		return nil, err
	}
	g, err := d.gpus[index].Copy()
	if err != nil {
		return nil, err
	}
	return g, d.refresh(g)
}

// GPUs returns what GPU does for every GPU, absent ones included.
func (d *Driver) GPUs() ([]*hardware.GPU, error) {
	machine, err := d.Machine.Load()
	if err != nil {
		return nil, err
	}
	gpus := make([]*hardware.GPU, machine.GPUCount)
	for i := range gpus {
		if gpus[i], err = d.gpus[i].Load(); err != nil {
			return nil, err
		}
	}
	return gpus, nil
}

// Update changes one GPU, or nothing if change fails. Files are added before
// the commit and removed after it, so a process killed in between can leave a
// spare file until the next update, but never an instance without its files.
func (d *Driver) Update(index int, change func(*hardware.GPU) error) error {
	if err := d.checkIndex(index); err != nil {
		return err
	}
	var before *hardware.GPU
	err := d.gpus[index].Update(func(g *hardware.GPU) (err error) {
		if before, err = d.gpus[index].Load(); err != nil {
			return err
		}
		if err := d.refresh(g); err != nil {
			return err
		}
		if err := change(g); err != nil {
			return err
		}
		if g.Starts != before.Starts {
			g.StartedAt = Uptime()
		}
		return d.addFiles(before, g)
	}, func(g *hardware.GPU) error {
		return d.removeFiles(before, g)
	})
	if errors.Is(err, store.ErrReadOnly) {
		return fmt.Errorf("%w: %w", hardware.ErrNoPermission, err)
	}
	return err
}

// Install replaces the hardware and forgets every fault. The machine is empty
// until the last step, so an interrupted Install is repeated by the next init.
func (d *Driver) Install(machine hardware.Machine, gpus []hardware.GPU) error {
	if err := d.Machine.Update(func(m *hardware.Machine) error {
		*m = hardware.Machine{Build: m.Build + 1, DriverVersion: machine.DriverVersion}
		return nil
	}); err != nil {
		return err
	}
	if err := d.Faults.Update(func(f *Faults) error {
		*f = Faults{LastID: f.LastID}
		return nil
	}); err != nil {
		return err
	}
	for i, gpu := range gpus {
		if err := d.gpus[i].Update(func(g *hardware.GPU) error {
			*g = gpu
			return nil
		}); err != nil {
			return err
		}
	}
	return d.Machine.Update(func(m *hardware.Machine) error {
		machine.Build, machine.GPUCount = m.Build, len(gpus)
		*m = machine
		return nil
	})
}

func (d *Driver) checkIndex(index int) error {
	machine, err := d.Machine.Load()
	if err != nil {
		return err
	}
	if index < 0 || index >= machine.GPUCount {
		return fmt.Errorf("%w: there is no GPU %d among this machine's %d", hardware.ErrInvalidArgument, index, machine.GPUCount)
	}
	return nil
}
