package plugin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/startcheck"
)

const hookName = "nvidia-cdi-hook"

// hooks keeps the programs that CDI specs name on the node, where the runtime
// runs them. No pod needs them in order to end, so a failure stops nothing else.
type hooks struct {
	// toolkitHook is nvidia-cdi-hook, unless that lies beside this program.
	toolkitHook string
	// beside is the directory of this program, and dir the node's.
	beside, dir string
	problem     atomic.Pointer[error]
}

// installHooks makes the first attempt.
func installHooks(toolkitHook, dir string) *hooks {
	// Without it the hooks are not found, which says enough.
	self, _ := os.Executable()
	h := &hooks{toolkitHook: toolkitHook, beside: filepath.Dir(self), dir: dir}
	h.install()
	return h
}

// Err says why the node lacks a hook, and so no claim can be prepared, or is nil.
func (h *hooks) Err() error {
	return *h.problem.Load()
}

// keepTrying returns once the hooks are installed, which it announces, or ctx ends.
func (h *hooks) keepTrying(ctx context.Context, interval time.Duration, installed func()) {
	if h.Err() == nil {
		return
	}
	klog.FromContext(ctx).Error(h.Err(), "No claim can be prepared until the hooks are installed")
	if wait.PollUntilContextCancel(ctx, interval, false, func(context.Context) (bool, error) { return h.install(), nil }) == nil {
		klog.FromContext(ctx).Info("Installed the hooks")
		installed()
	}
}

func (h *hooks) install() bool {
	source := h.toolkitHook
	if source == "" {
		source = filepath.Join(h.beside, hookName)
	}
	err := installProgram(filepath.Join(h.beside, startcheck.HookName), filepath.Join(h.dir, startcheck.HookName))
	if err == nil {
		err = installProgram(source, filepath.Join(h.dir, hookName))
	}
	h.problem.Store(&err)
	return err == nil
}

// installProgram copies atomically, since containers may be starting, and
// needs no room on the disk if the program is there already.
func installProgram(source, target string) error {
	wanted, err := digest(source)
	if err != nil {
		return fmt.Errorf("install a hook: %w; it belongs beside kerf-plugin, and --cdi-hook can name another %s", err, hookName)
	}
	// A plugin that was killed here has left its unfinished copy.
	unfinished, _ := filepath.Glob(filepath.Join(filepath.Dir(target), "."+filepath.Base(target)+"*"))
	for _, path := range unfinished {
		_ = os.Remove(path)
	}
	if info, err := os.Stat(target); err == nil && info.Mode() == programMode {
		if present, err := digest(target); err == nil && present == wanted {
			return nil
		}
	}
	if err := copyProgram(source, target); err != nil {
		return fmt.Errorf("install %s: %w; check the node's disk", target, withoutPath(err))
	}
	return nil
}

const programMode = 0o755

func copyProgram(source, target string) error {
	in, err := os.Open(source)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := renameio.NewPendingFile(target, renameio.WithStaticPermissions(programMode), renameio.WithTempDir(filepath.Dir(target)))
	if err != nil {
		return err
	}
	defer out.Cleanup() //nolint:errcheck // It only removes the file of a failed copy.
	if _, err := io.Copy(out, in); err != nil {
		return err
	}
	return out.CloseAtomicallyReplace()
}

// withoutPath drops a temporary file's name, which would make each attempt's error a new one.
func withoutPath(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

func digest(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return string(hash.Sum(nil)), err
}
