package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/internal/node/mps"
)

var standardNodes = []mps.Node{
	{Path: "/dev/null", Major: 1, Minor: 3},
	{Path: "/dev/zero", Major: 1, Minor: 5},
	{Path: "/dev/random", Major: 1, Minor: 8},
	{Path: "/dev/urandom", Major: 1, Minor: 9},
}

// enterPrivateDev gives this thread, and the programs that it starts, the /dev
// that the daemon's clients have. The pod's own has one shm for all daemons,
// and lacks the nodes of partitions carved since it started.
func enterPrivateDev(home mps.Home, nodes []mps.Node) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("make a mount namespace, which takes a privileged pod: %w", err)
	}
	// The node's unmounts still come in, and nothing goes out.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detach the mount namespace: %w", err)
	}
	if err := unix.Mount("tmpfs", "/dev", "tmpfs", unix.MS_NOSUID, "mode=755"); err != nil {
		return fmt.Errorf("mount /dev: %w", err)
	}
	// A new mount namespace comes with a umask of the thread's own.
	unix.Umask(0)
	defer unix.Umask(0o022)
	for _, node := range slices.Concat(standardNodes, nodes) {
		err := errors.Join(
			os.MkdirAll(filepath.Dir(node.Path), 0o755),
			unix.Mknod(node.Path, unix.S_IFCHR|0o666, int(unix.Mkdev(node.Major, node.Minor))),
		)
		if err != nil {
			return fmt.Errorf("make %s: %w", node.Path, err)
		}
	}
	if err := errors.Join(os.Mkdir("/dev/shm", 0o755), unix.Mount(home.SharedMemory(), "/dev/shm", "", unix.MS_BIND, "")); err != nil {
		return fmt.Errorf("mount /dev/shm: %w", err)
	}
	return nil
}

// onDisposableThread runs f in the background, on a thread that ends with it.
func onDisposableThread(f func()) {
	locked := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			close(locked)
			f()
			return
		}
		// The main thread never ends. Holding it makes the next try get another.
		onDisposableThread(f)
		runtime.UnlockOSThread()
		close(locked)
	}()
	<-locked
}
