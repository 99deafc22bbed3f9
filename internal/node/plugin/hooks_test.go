package plugin

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/internal/node/startcheck"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestHooksWaitForRoomOnTheDiskAndNeedNoneTheSecondTime(t *testing.T) {
	h := &hooks{beside: t.TempDir(), dir: t.TempDir()}
	testcheck.Must(t, syscall.Mount("tmpfs", h.dir, "tmpfs", 0, "size=256k"))
	t.Cleanup(func() { testcheck.Must(t, syscall.Unmount(h.dir, 0)) })
	release := func(version string) {
		for _, name := range []string{hookName, startcheck.HookName} {
			testcheck.Must(t, os.WriteFile(filepath.Join(h.beside, name), []byte(name+version), 0o600))
		}
	}
	ballast := filepath.Join(h.dir, "ballast")
	for _, version := range []string{"1", "2"} {
		release(version)
		if err := os.WriteFile(ballast, make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk gave %v", err)
		}
		if h.install(); !errors.Is(h.Err(), syscall.ENOSPC) || !strings.Contains(h.Err().Error(), "check the node's disk") {
			t.Fatalf("version %s on a full disk: got %v", version, h.Err())
		}
		testcheck.Must(t, os.Remove(ballast))
		announced := false
		h.keepTrying(t.Context(), time.Millisecond, func() { announced = true })
		installed, err := os.ReadFile(filepath.Join(h.dir, hookName))
		if err := errors.Join(err, h.Err()); err != nil || !announced || string(installed) != hookName+version {
			t.Fatalf("with room again: got %q and %v, announced %t", installed, err, announced)
		}
	}
	_ = os.WriteFile(ballast, make([]byte, 1<<20), 0o600)
	if !h.install() {
		t.Errorf("a restart on a full disk: %v", h.Err())
	}
}
