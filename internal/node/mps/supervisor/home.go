package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/internal/node/mps"
)

// containerLabel opens a directory, and what is made in it, to every container
// that has it mounted. NVIDIA's device plugin gives its pipe directory the same.
const containerLabel = "system_u:object_r:container_file_t:s0"

func logs(home mps.Home) string      { return filepath.Join(string(home), "log") }
func libraries(home mps.Home) string { return filepath.Join(string(home), "lib") }

// prepareHome readies a home for a new run of its daemon. It keeps the
// directories that are there, which containers may have mounted.
func prepareHome(home mps.Home, selinux bool) error {
	// With a file system of their own, clients cannot fill the node's /run.
	if err := mountHome(home); err != nil {
		return err
	}
	// Clients, and a server that takes its client's user ID, can be any user.
	for _, dir := range []string{home.Pipes(), staging(home), home.SharedMemory(), logs(home)} {
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, fs.ModeSticky|fs.ModePerm)); err != nil {
			return err
		}
		if !selinux {
			continue
		}
		if err := unix.Lsetxattr(dir, "security.selinux", []byte(containerLabel), 0); err != nil {
			return fmt.Errorf("give %s the SELinux label %s: %w", dir, containerLabel, err)
		}
	}
	return stagePipes(home)
}

func hasSELinux(hostRoot string) bool {
	_, err := os.Stat(filepath.Join(hostRoot, "sys/fs/selinux/enforce"))
	return err == nil
}

func removeHome(home mps.Home) error {
	err := unix.Unmount(string(home), unix.MNT_DETACH)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("unmount %s: %w", home, err)
	}
	return os.RemoveAll(string(home))
}
