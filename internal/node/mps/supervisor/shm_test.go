package supervisor

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestLeftoverFilesKeepSharedMemoryFromShrinking(t *testing.T) {
	const mib = 1 << 20
	for _, test := range []struct {
		has, holds uint64
		size       int64
		want       bool
	}{{1088, 200, 64, false}, {1088, 10, 64, true}, {64, 64, 128, true}, {64, 0, 64, false}} {
		stat := unix.Statfs_t{Bsize: mib, Blocks: test.has, Bfree: test.has - test.holds}
		if got := worthResizing(stat, test.size*mib); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
