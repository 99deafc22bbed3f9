package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/internal/node/mps"
)

const (
	tmpfsFlags = unix.MS_NOSUID | unix.MS_NODEV
	// startingSize is that of a home, and of its shared memory until that is sized.
	startingSize = "size=64m"
)

// mountHome leaves a mounted home as it is, since containers may have its shm.
func mountHome(home mps.Home) error {
	if mounted, err := mountinfo.Mounted(string(home)); mounted || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, dir := range []string{string(home), home.SharedMemory()} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if err := unix.Mount("kerf-mps", dir, "tmpfs", tmpfsFlags, "mode=755,"+startingSize); err != nil {
			return errors.Join(fmt.Errorf("mount a tmpfs on %s: %w", dir, err), removeHome(home))
		}
	}
	return nil
}

// sizeSharedMemory gives each daemon's clients, together, what their pods would
// have had apart. That is at most half the node's memory, as for any tmpfs.
func (s *supervisor) sizeSharedMemory() error {
	var node unix.Sysinfo_t
	if err := unix.Sysinfo(&node); err != nil {
		return os.NewSyscallError("sysinfo", err)
	}
	most := int64(node.Totalram) * int64(node.Unit) / 2

	s.mu.Lock()
	defer s.mu.Unlock()
	sizes := map[string]int64{}
	for _, request := range s.requests {
		brought := most
		if request.SharedMemory > 0 {
			brought = min(most, request.SharedMemory)
		}
		for _, daemon := range request.Daemons {
			sizes[daemon.Name] = min(most, sizes[daemon.Name]+brought)
		}
	}
	var errs []error
	for name, size := range sizes {
		errs = append(errs, resize(s.config.Dir.Home(name).SharedMemory(), size))
	}
	return errors.Join(errs...)
}

func resize(dir string, size int64) error {
	if mounted, err := mountinfo.Mounted(dir); err != nil || !mounted {
		return nil
	}
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return fmt.Errorf("measure %s: %w", dir, err)
	}
	if !worthResizing(stat, size) {
		return nil
	}
	// EINVAL says that a client has written more meanwhile. The next pass sees that.
	if err := unix.Mount("", dir, "", unix.MS_REMOUNT|tmpfsFlags, fmt.Sprint("size=", size)); err != nil && !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("resize %s: %w", dir, err)
	}
	return nil
}

// worthResizing is false while a tmpfs holds as much as the new size. The files
// of a pod that has gone would otherwise take all the room of those that stay.
func worthResizing(stat unix.Statfs_t, size int64) bool {
	return size != int64(stat.Blocks)*stat.Bsize && size > int64(stat.Blocks-stat.Bfree)*stat.Bsize
}
