package driver

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/internal/sim/boards"
)

// nodePIDs finds the owners of marks under the PIDs that the node gives them,
// even from a container with a PID namespace of its own.
type nodePIDs struct {
	root string

	mu sync.Mutex
	// known spares the kernel's list of locks, which takes milliseconds to read.
	known [boards.MaxGPUs]map[int64]int
}

// owners maps a GPU's marks to PIDs. The result is shared.
func (n *nodePIDs) owners(gpu int, marks []int64) (map[int64]int, error) {
	n.mu.Lock()
	known := n.known[gpu]
	n.mu.Unlock()
	if !slices.ContainsFunc(marks, func(mark int64) bool { return known[mark] == 0 }) {
		return known, nil
	}
	locks, err := os.ReadFile(filepath.Join(nodeProc(n.root), "locks"))
	if err != nil {
		return nil, err
	}
	owners := map[int64]int{}
	for _, mark := range marks {
		owners[mark] = known[mark]
	}
	for line := range strings.Lines(string(locks)) {
		var (
			number, file string
			pid          int
			mark         int64
		)
		if _, err := fmt.Sscanf(line, "%s POSIX ADVISORY READ %d %s %d", &number, &pid, &file, &mark); err == nil && slices.Contains(marks, mark) {
			owners[mark] = pid
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.known[gpu] = owners
	return owners, nil
}

// nodeProc returns the real proc nearest above a driver root. For a root that
// is seen through a mount of the node's files, that is the node's.
func nodeProc(root string) string {
	for dir := root; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		var fs unix.Statfs_t
		if proc := filepath.Join(dir, "proc"); unix.Statfs(proc, &fs) == nil && fs.Type == unix.PROC_SUPER_MAGIC {
			return proc
		}
	}
	return "/proc"
}
