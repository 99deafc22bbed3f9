package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const pollInterval = 50 * time.Millisecond

// ErrNotRunning is returned by operations that need a running machine.
var ErrNotRunning = errors.New("machine is not running")

// Machine is a handle on the machine kept in a directory. It holds no state of
// its own, so any process can use a machine that another one started.
type Machine struct {
	// Dir is an absolute path.
	Dir string
}

func (m Machine) disk() string       { return filepath.Join(m.Dir, "disk") }
func (m Machine) lockFile() string   { return filepath.Join(m.Dir, "init.lock") }
func (m Machine) cgroupFile() string { return filepath.Join(m.Dir, "cgroups.json") }

// PID returns the host's ID for the machine's first process. It asks the kernel
// who holds the machine's lock, so the answer is never stale.
func (m Machine) PID() (int, error) {
	fd, err := unix.Open(m.lockFile(), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, ErrNotRunning
	} else if err != nil {
		return 0, fmt.Errorf("open %s: %w", m.lockFile(), err)
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if err := errors.Join(unix.FcntlFlock(uintptr(fd), unix.F_GETLK, &lock), unix.Close(fd)); err != nil {
		return 0, fmt.Errorf("query %s: %w", m.lockFile(), err)
	}
	if lock.Type == unix.F_UNLCK {
		return 0, ErrNotRunning
	}
	return int(lock.Pid), nil
}

// HostPath returns where the host finds the machine's file at path. Files under
// /run exist only while the machine runs, and move when it reboots.
func (m Machine) HostPath(path string) string {
	inMemory := strings.HasPrefix(strings.TrimPrefix(path, "/var")+"/", "/run/")
	if pid, err := m.PID(); inMemory && err == nil {
		return filepath.Join("/proc", strconv.Itoa(pid), "root", path)
	}
	return filepath.Join(m.disk(), path)
}

// WriteFile puts a file that only root can read on the machine.
func (m Machine) WriteFile(path string, data []byte) error {
	return writeFile(m.HostPath(path), data, 0o600)
}

// Command prepares a program to run in all the machine's namespaces.
func (m Machine) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	pid, err := m.PID()
	enter := []string{"--target", strconv.Itoa(pid), "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--", program}
	cmd := exec.CommandContext(ctx, "nsenter", append(enter, args...)...)
	cmd.Env = []string{searchPath}
	// Cancelling kills nsenter alone, and its child may keep the pipes open.
	cmd.WaitDelay = time.Second
	cmd.Err = errors.Join(cmd.Err, err)
	return cmd
}

// Restart asks a service to exit, and returns once its successor has started.
func (m Machine) Restart(ctx context.Context, program string) error {
	const script = `pid=$(cat "$0") && kill "$pid" && while [ "$(cat "$0")" = "$pid" ]; do sleep 0.1; done`
	if out, err := m.Command(ctx, "sh", "-c", script, pidFile(program)).CombinedOutput(); err != nil {
		return fmt.Errorf("restart %s: %w: %s", program, err, out)
	}
	return nil
}

// Stop pulls the plug: it kills every process and removes the machine's cgroups,
// but keeps its disk. It succeeds on a machine that has died or never ran.
func (m Machine) Stop(ctx context.Context) error {
	pid, err := m.PID()
	if err == nil {
		err = kill(ctx, pid)
	}
	if err != nil && !errors.Is(err, ErrNotRunning) {
		return fmt.Errorf("stop %s: %w", m.Dir, err)
	}
	return removeCgroups(ctx, m.cgroupFile())
}

// kill returns when the process has exited. For the first process of a PID
// namespace, that is after all the others have.
func kill(ctx context.Context, pid int) (err error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil
	} else if err != nil {
		return fmt.Errorf("open process %d: %w", pid, err)
	}
	defer func() { err = errors.Join(err, unix.Close(fd)) }()

	if err := unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("kill process %d: %w", pid, err)
	}
	for ctx.Err() == nil {
		exited, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(pollInterval.Milliseconds()))
		if exited > 0 {
			return nil
		} else if err != nil && !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("wait for process %d: %w", pid, err)
		}
	}
	return ctx.Err()
}

func writeFile(path string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, mode)
}
