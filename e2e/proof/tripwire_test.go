package proof

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/e2e/rig"
)

// action is a kind of lasting change that the plugin makes without NVML.
type action string

const (
	replaceFile action = "replacing"
	removeFile  action = "removing"
	setInterval action = "setting the interval of"
)

// write is one such change, to a file or to a GPU.
type write struct {
	action action
	target string
}

// fate is what becomes of the plugin at a write.
type fate string

const (
	survive   fate = ""
	dieBefore fate = "before"
	dieAfter  fate = "after"
)

// tripwire stops the plugin at each of its writes, from outside, and can kill
// it there. The simulator's KillAfter does the same for NVML's changes.
type tripwire struct {
	t   *testing.T
	rig *rig.Rig

	mu     sync.Mutex
	decide func(write) fate
}

// set names the function that hears of each write, one at a time, or nil.
func (w *tripwire) set(decide func(write) fate) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.decide = decide
}

// launch starts a plugin under the tripwire. The returned function kills it
// with its children, as the end of its container would, and waits.
func (w *tripwire) launch(command *exec.Cmd) (plugin *rig.Plugin, kill func()) {
	var pidfd int
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, PidFD: &pidfd}
	listeners, plugins, ended := make(chan listener, 1), make(chan *rig.Plugin, 1), make(chan struct{})
	go func() {
		defer close(plugins)
		// The filter cannot be taken off, so the thread must end with this goroutine.
		runtime.LockOSThread()
		l, err := stopCalls(unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_UNLINKAT, unix.SYS_EXIT_GROUP)
		if err != nil {
			w.t.Error(err)
			return
		}
		listeners <- l
		plugins <- w.rig.Launch(command)
		// The plugin dies with the thread that started it.
		<-ended
	}()
	if plugin = <-plugins; plugin == nil {
		w.t.FailNow()
	}
	go func() {
		defer close(ended)
		l := <-listeners
		defer unix.Close(int(l))
		defer unix.Close(pidfd)
		killGroup := func() { _ = unix.Kill(-plugin.Process.Pid, unix.SIGKILL) }
		defer killGroup()
		if err := l.serve(pidfd, func(call stoppedCall) { w.trip(call, killGroup) }); err != nil {
			w.t.Error(err)
		}
	}()
	return plugin, func() {
		plugin.Kill()
		<-ended
	}
}

func (w *tripwire) trip(call stoppedCall, kill func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.decide == nil {
		return
	}
	write, perform := w.recognise(call)
	if perform == nil {
		return
	}
	switch w.decide(write) {
	case survive:
		return
	case dieAfter:
		// Made on the caller's behalf, so that it runs not one instruction further.
		if err := perform(); err != nil {
			w.t.Error(err)
		}
	}
	w.decide = nil
	kill()
}

var settingInterval = regexp.MustCompile(`nvidia-smi .*(GPU-\S+) --set-timeslice`)

// recognise returns the write that a call is, and a function that does the
// same. That is nil for any other call.
func (w *tripwire) recognise(call stoppedCall) (write, func() error) {
	ours := func(path string) bool {
		return strings.HasPrefix(path, w.rig.StateDir()) || strings.HasPrefix(path, w.rig.CDIDir())
	}
	switch call.number {
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2:
		if from, to := call.path(0), call.path(2); ours(to) {
			return write{replaceFile, to}, func() error { return os.Rename(from, to) }
		}
	case unix.SYS_UNLINKAT:
		if path := call.path(0); ours(path) && exists(path) {
			return write{removeFile, path}, func() error { return os.Remove(path) }
		}
	case unix.SYS_EXIT_GROUP:
		if match := settingInterval.FindStringSubmatch(call.commandLine()); match != nil {
			return write{setInterval, match[1]}, func() error { return nil }
		}
	}
	return write{}, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
