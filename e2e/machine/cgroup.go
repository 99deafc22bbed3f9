package machine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroup is a machine's cgroup in one hierarchy.
type cgroup struct {
	// MountPoint is where the hierarchy is mounted, on host and machine alike.
	MountPoint string
	// Dir is the cgroup on the host, which the machine sees as the root.
	Dir string
}

// Cgroups returns the host's directories for the machine's cgroups.
func (m Machine) Cgroups() ([]string, error) {
	cgroups, err := readCgroups(m.cgroupFile())
	dirs := make([]string, len(cgroups))
	for i, c := range cgroups {
		dirs[i] = c.Dir
	}
	return dirs, err
}

// createCgroups moves a process into a new cgroup in every hierarchy. It writes
// the record first, so that no crash can leave a cgroup unaccounted for.
func createCgroups(record string, pid int) ([]cgroup, error) {
	cgroups, err := planCgroups(fmt.Sprintf("kerf-%.6x", sha256.Sum256([]byte(record))))
	if err != nil {
		return nil, fmt.Errorf("find the cgroup hierarchies: %w", err)
	}
	data, err := json.Marshal(cgroups)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.WriteFile(record+".new", data, 0o644), os.Rename(record+".new", record)); err != nil {
		return nil, err
	}
	for _, c := range cgroups {
		if err := c.create(pid); err != nil {
			return nil, fmt.Errorf("create a cgroup (%s must be writable): %w", cgroupRoot, err)
		}
	}
	return cgroups, nil
}

// planCgroups nests v1 cgroups in the caller's, so that its limits still apply.
// With v2 that cannot work, because a cgroup that holds processes cannot hand
// controllers down, so the cgroup goes at the top.
func planCgroups(name string) ([]cgroup, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return nil, err
	}
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var cgroups []cgroup
	for _, mount := range mounts {
		if mount.Mountpoint == cgroupRoot {
			return []cgroup{{MountPoint: cgroupRoot, Dir: filepath.Join(cgroupRoot, name)}}, nil
		}
		if filepath.Dir(mount.Mountpoint) == cgroupRoot {
			own := strings.TrimPrefix(ownCgroup(string(membership), mount), mount.Root)
			cgroups = append(cgroups, cgroup{MountPoint: mount.Mountpoint, Dir: filepath.Join(mount.Mountpoint, own, name)})
		}
	}
	if len(cgroups) == 0 {
		return nil, fmt.Errorf("none is mounted under %s", cgroupRoot)
	}
	return cgroups, nil
}

// ownCgroup finds a hierarchy's line, ID:CONTROLLERS:PATH, in /proc/self/cgroup.
func ownCgroup(membership string, mount *mountinfo.Info) string {
	for line := range strings.Lines(membership) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		first, _, _ := strings.Cut(controllers, ",")
		if first == "" && mount.FSType == "cgroup2" || slices.Contains(strings.Split(mount.VFSOptions, ","), first) {
			return path
		}
	}
	return mount.Root
}

func (c cgroup) create(pid int) error {
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return err
	}
	// A new v1 cpuset is empty, and admits no process until it is filled.
	if strings.Contains(c.MountPoint, "cpuset") {
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(filepath.Dir(c.Dir), file))
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(c.Dir, file), value, 0); err != nil {
				return err
			}
		}
	}
	return os.WriteFile(filepath.Join(c.Dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0)
}

// delegateControllers runs inside a machine with cgroup v2. It vacates the
// machine's root cgroup, which lets containers have that cgroup's controllers.
func delegateControllers() error {
	if err := writeFile(cgroupRoot+"/init/cgroup.procs", []byte("1"), 0); err != nil {
		return err
	}
	controllers, err := os.ReadFile(cgroupRoot + "/cgroup.controllers")
	if err != nil {
		return err
	}
	for controller := range strings.FieldsSeq(string(controllers)) {
		if err := os.WriteFile(cgroupRoot+"/cgroup.subtree_control", []byte("+"+controller), 0); err != nil {
			return err
		}
	}
	return nil
}

func readCgroups(record string) ([]cgroup, error) {
	data, err := os.ReadFile(record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var cgroups []cgroup
	if err := json.Unmarshal(data, &cgroups); err != nil {
		return nil, fmt.Errorf("read %s: %w", record, err)
	}
	return cgroups, nil
}

func removeCgroups(ctx context.Context, record string) error {
	cgroups, err := readCgroups(record)
	if err != nil {
		return err
	}
	for _, c := range cgroups {
		// A cgroup stays busy for a moment after its last process is killed.
		err := removeCgroupTree(c.Dir)
		for errors.Is(err, unix.EBUSY) && ctx.Err() == nil {
			time.Sleep(pollInterval)
			err = removeCgroupTree(c.Dir)
		}
		if err != nil {
			return fmt.Errorf("remove cgroup: %w", err)
		}
	}
	return os.RemoveAll(record)
}

// removeCgroupTree differs from os.RemoveAll in leaving files alone: those of a
// cgroup cannot be unlinked, and go with their directory.
func removeCgroupTree(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeCgroupTree(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return os.Remove(dir)
}
