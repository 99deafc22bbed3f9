package plugin

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"k8s.io/klog/v2"
)

const hookName = "nvidia-cdi-hook"

// lockNode waits until this is the node's only plugin. The kernel ends the
// lock with the process.
func lockNode(ctx context.Context, dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		klog.FromContext(ctx).Info("Waiting for another kerf-plugin on this node to end")
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	return lock, nil
}

// installHook copies nvidia-cdi-hook to the node, where the runtime runs it.
// The copy is atomic, since containers may be starting.
func installHook(source, target string) error {
	if source == "" {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		source = filepath.Join(filepath.Dir(self), hookName)
	}
	in, err := os.Open(source)
	if err != nil {
		return fmt.Errorf("%w; name the hook with --cdi-hook", err)
	}
	defer in.Close()
	// A plugin that was killed here has left its unfinished copy.
	unfinished, _ := filepath.Glob(filepath.Join(filepath.Dir(target), "."+hookName+"*"))
	for _, path := range unfinished {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	out, err := renameio.NewPendingFile(target, renameio.WithStaticPermissions(0o755), renameio.WithTempDir(filepath.Dir(target)))
	if err != nil {
		return err
	}
	defer out.Cleanup() //nolint:errcheck // It only removes the file of a failed copy.
	if _, err := io.Copy(out, in); err != nil {
		return err
	}
	return out.CloseAtomicallyReplace()
}
