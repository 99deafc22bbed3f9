package driver

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// Cgroup returns the inode of a cgroup's directory. Sources: nvml.h for the
// error, and NVIDIA's MPS guide for the need of cgroup v2.
func Cgroup(path string) (uint64, error) {
	var (
		stat unix.Stat_t
		fs   unix.Statfs_t
	)
	if unix.Stat(path, &stat) != nil || unix.Statfs(path, &fs) != nil || fs.Type != unix.CGROUP2_SUPER_MAGIC {
		return 0, fmt.Errorf("%w: %s is not a cgroup v2", hardware.ErrOperatingSystem, path)
	}
	return stat.Ino, nil
}

// DropRemovedCgroups clears their limits. Source: nvml.h, nvmlSetMemoryLimits_v1_t.
func DropRemovedCgroups(g *hardware.GPU) {
	g.MemoryLimits = slices.DeleteFunc(g.MemoryLimits, func(limit hardware.MemoryLimit) bool {
		inode, err := Cgroup(limit.Path)
		return err != nil || inode != limit.Inode
	})
}

// UsedUnder returns the bytes that count against a limit, of the processes that this one can see.
func (d *Driver) UsedUnder(g *hardware.GPU, limit hardware.MemoryLimit) (bytes uint64) {
	for _, p := range g.Running(hardware.NoInstance) {
		if isUnder(filepath.Join(nodeProc(d.pids.root), strconv.Itoa(p.PID)), limit) {
			bytes += uint64(p.MemoryMiB) << 20
		}
	}
	return bytes
}

// isUnder says whether a process, by its directory in a proc tree, is in a limit's cgroup.
func isUnder(process string, limit hardware.MemoryLimit) bool {
	cgroups, _ := os.ReadFile(filepath.Join(process, "cgroup"))
	for line := range strings.Lines(string(cgroups)) {
		switch path, unified := strings.CutPrefix(strings.TrimSpace(line), "0::"); {
		case !unified:
		case path != "/":
			return strings.HasSuffix(limit.Path, path)
		default:
			// A cgroup namespace hides the path, and has the cgroup mounted as the top.
			inode, err := Cgroup("/sys/fs/cgroup")
			return err == nil && inode == limit.Inode
		}
	}
	return false
}

// checkLimits refuses this process an amount that would take its cgroup above its hard limit.
func (d *Driver) checkLimits(g *hardware.GPU, mebibytes int) error {
	for _, limit := range g.MemoryLimits {
		if isUnder("/proc/self", limit) && d.UsedUnder(g, limit)+uint64(mebibytes)<<20 > limit.Hard {
			return fmt.Errorf("%w: the cgroup's limit is %d MiB", hardware.ErrMemory, limit.Hard>>20)
		}
	}
	return nil
}
