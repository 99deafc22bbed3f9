package driver

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/internal/sim/boards"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// Linux reserves majors 120 to 127 for local use and never assigns them, so
// these nodes cannot open a real GPU.
const (
	GPUMajor  = 120
	UVMMajor  = 121
	CapsMajor = 122
)

// CapabilitiesDir is where the driver describes its capability nodes.
const CapabilitiesDir = "proc/driver/nvidia/capabilities"

// minorCount bounds the minors of GPUs, including those that follow the mode.
const minorCount = 2 * boards.MaxGPUs

// capMinor numbers the capability node of a compute instance, or with
// NoInstance that of the GPU instance.
func capMinor(g *hardware.GPU, instance, compute int) int {
	return 3 + 135*g.Minor + 9*instance + 1 + compute
}

func (d *Driver) nodePath(minor int) string {
	return filepath.Join(d.Root, "dev", "nvidia"+strconv.Itoa(minor))
}

func (d *Driver) capabilitiesPath(minor int) string {
	return filepath.Join(d.Root, CapabilitiesDir, "gpu"+strconv.Itoa(minor))
}

// capabilityDirs maps each instance's directory in /proc to its node's minor.
func (d *Driver) capabilityDirs(g *hardware.GPU) map[string]int {
	dirs := map[string]int{}
	for _, gi := range g.Instances {
		dir := filepath.Join(d.capabilitiesPath(g.Minor), "mig", "gi"+strconv.Itoa(gi.ID))
		dirs[dir] = capMinor(g, gi.ID, hardware.NoInstance)
		for _, ci := range gi.Compute {
			dirs[filepath.Join(dir, "ci"+strconv.Itoa(ci.ID))] = capMinor(g, gi.ID, ci.ID)
		}
	}
	return dirs
}

func (d *Driver) informationDir(g *hardware.GPU) string {
	return filepath.Join(d.Root, "proc/driver/nvidia/gpus", g.PCIBusID)
}

// writeInformation writes the lines that identify a GPU. Source:
// open-gpu-kernel-modules, nv_procfs_read_gpu_info.
func (d *Driver) writeInformation(g *hardware.GPU) error {
	return WriteFile(filepath.Join(d.informationDir(g), "information"),
		fmt.Sprintf("Model: \t\t %s\nGPU UUID: \t %s\nBus Location: \t %s\nDevice Minor: \t %d\n", g.Board().Product, g.UUID, g.PCIBusID, g.Minor))
}

func (d *Driver) addFiles(before, after *hardware.GPU) error {
	if after.Presence == hardware.Absent {
		return nil
	}
	had := d.capabilityDirs(before)
	if before.Presence == hardware.Absent || before.Minor != after.Minor {
		clear(had)
		if err := d.writeInformation(after); err != nil {
			return err
		}
		if err := MakeNode(d.nodePath(after.Minor), GPUMajor, after.Minor); err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Join(d.capabilitiesPath(after.Minor), "mig"), 0o755); err != nil {
			return err
		}
	}
	for dir, minor := range d.capabilityDirs(after) {
		if _, ok := had[dir]; ok {
			continue
		}
		if err := WriteCapability(filepath.Join(dir, "access"), minor); err != nil {
			return err
		}
	}
	return nil
}

func (d *Driver) removeFiles(before, after *hardware.GPU) error {
	if before.Presence != hardware.Absent && (after.Presence == hardware.Absent || before.Minor != after.Minor) {
		if err := d.removeMinor(before.Minor); err != nil {
			return err
		}
	}
	if after.Presence == hardware.Absent {
		return os.RemoveAll(d.informationDir(after))
	}
	wanted := d.capabilityDirs(after)
	// A change that only adds is the common one, and need not read the tree.
	unwanted := func(dir string) bool { _, ok := wanted[dir]; return !ok }
	if before.Presence != hardware.Absent && !slices.ContainsFunc(slices.Collect(maps.Keys(d.capabilityDirs(before))), unwanted) {
		return nil
	}
	return prune(filepath.Join(d.capabilitiesPath(after.Minor), "mig"), wanted)
}

func (d *Driver) removeMinor(minor int) error {
	return errors.Join(os.RemoveAll(d.nodePath(minor)), os.RemoveAll(d.capabilitiesPath(minor)))
}

// prune removes the directories below dir that are not wanted.
func prune(dir string, wanted map[string]int) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch _, ok := wanted[path]; {
		case !entry.IsDir():
		case !ok:
			err = errors.Join(err, os.RemoveAll(path))
		case strings.HasPrefix(entry.Name(), "gi"):
			err = errors.Join(err, prune(path, wanted))
		}
	}
	return err
}

// SyncFiles makes the device nodes and capabilities of all GPUs match the state.
func (d *Driver) SyncFiles() error {
	gpus, err := d.GPUs()
	if err != nil {
		return err
	}
	for minor := range minorCount {
		used := slices.ContainsFunc(gpus, func(g *hardware.GPU) bool { return g.Minor == minor && g.Presence != hardware.Absent })
		if !used {
			err = errors.Join(err, d.removeMinor(minor))
		}
	}
	described, _ := filepath.Glob(d.informationDir(&hardware.GPU{PCIBusID: "*"}))
	for _, dir := range described {
		if !slices.ContainsFunc(gpus, func(g *hardware.GPU) bool { return d.informationDir(g) == dir }) {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	nothing := &hardware.GPU{Presence: hardware.Absent}
	for i := range gpus {
		err = errors.Join(err, d.gpus[i].Update(func(g *hardware.GPU) error {
			return errors.Join(d.addFiles(nothing, g), d.removeFiles(nothing, g))
		}))
	}
	return err
}

// WriteCapability writes the file that names a capability's device node.
func WriteCapability(path string, minor int) error {
	return WriteFile(path, fmt.Sprintf("DeviceFileMinor: %d\nDeviceFileMode: 292\nDeviceFileModify: 1\n", minor))
}

// WriteFile makes a small file and its directories. It leaves a file that is
// already right alone, as another process may be reading it.
func WriteFile(path, content string) error {
	if old, err := os.ReadFile(path); err == nil && string(old) == content {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}

// MakeNode makes a character device that everyone may open, unless it exists.
func MakeNode(path string, major, minor int) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	err := unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(uint32(major), uint32(minor))))
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("make the device node %s, which takes root or CAP_MKNOD: %w", path, err)
	}
	return os.Chmod(path, 0o666)
}
