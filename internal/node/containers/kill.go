package containers

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Processes lists those of a container, whether or not they use a GPU.
func (h Host) Processes(m Membership) (pids []int, err error) {
	entries, err := os.ReadDir(filepath.Join(string(h), "proc"))
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && h.contains(m, pid) {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// contains compares whole cgroups, since CRI-O's monitor has one with the container's ID too.
func (h Host) contains(m Membership, pid int) bool {
	cgroups, _ := os.ReadFile(filepath.Join(h.Process(pid), "cgroup"))
	for line := range strings.Lines(string(cgroups)) {
		if rest, ok := strings.CutPrefix(line, m.cgroup); ok && m.cgroup != "" && (rest == "\n" || strings.HasPrefix(rest, "/")) {
			return true
		}
	}
	return false
}

// Kill sends SIGKILL to every process of a container, also to those that it forks meanwhile.
func (h Host) Kill(m Membership) error {
	const passes = 16
	var killed []int
	for range passes {
		pids, err := h.Processes(m)
		pids = slices.DeleteFunc(pids, func(pid int) bool { return slices.Contains(killed, pid) })
		for _, pid := range pids {
			err = errors.Join(err, h.kill(m, pid))
		}
		if err != nil || len(pids) == 0 {
			return err
		}
		killed = append(killed, pids...)
	}
	return errors.New("the container forks faster than its processes can be killed")
}

// kill checks the process after it has opened its directory, which serves as a
// pidfd. So the signal cannot reach a later process with the same PID.
func (h Host) kill(m Membership, pid int) error {
	dir, err := os.Open(h.Process(pid))
	if err == nil {
		defer dir.Close()
		if h.contains(m, pid) {
			err = unix.PidfdSendSignal(int(dir.Fd()), unix.SIGKILL, nil, 0)
		}
	}
	if errors.Is(err, unix.ENOSYS) {
		// Linux before 5.1 has no pidfd.
		err = unix.Kill(pid, unix.SIGKILL)
	}
	if err != nil && !errors.Is(err, unix.ESRCH) && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("kill process %d: %w", pid, err)
	}
	return nil
}
