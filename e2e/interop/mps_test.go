//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kerf-gpu/kerf/internal/node/mps"
)

const mpsClaim = "claim"

// mpsRig is the built kerf-mps on NVIDIA's own programs.
type mpsRig struct {
	t       *testing.T
	control string
	dir     mps.Directory
	logFile string
}

func mpsStart(t *testing.T, branch string) *mpsRig {
	t.Helper()
	r := &mpsRig{t: t}
	repo, err := filepath.Abs("../..")
	r.must(err)
	driverRoot, err := filepath.EvalSymlinks(filepath.Join(repo, ".local/tools/nvidia-"+branch))
	if err != nil {
		t.Fatalf("%v; tools/nvidia-packages.sh unpacks it from Debian's non-free component", err)
	}
	r.control = filepath.Join(driverRoot, "usr/bin/nvidia-cuda-mps-control")

	dir, err := os.MkdirTemp("", "kerf-mps-") //nolint:usetesting // The path of t.TempDir is too long for the daemon's sockets.
	r.must(err)
	t.Cleanup(func() { r.must(os.RemoveAll(dir)) })
	r.dir, r.logFile = mps.Directory(dir), filepath.Join(dir, "log")
	log, err := os.Create(r.logFile)
	r.must(err)
	defer log.Close()
	supervisor := exec.Command(filepath.Join(repo, "bin/kerf-mps"), "--mps-dir", dir, "--driver-root", driverRoot)
	supervisor.Stderr = log
	if err := supervisor.Start(); err != nil {
		t.Fatalf("%v; make build builds it", err)
	}
	t.Cleanup(func() {
		err := errors.Join(r.dir.Stop(context.Background(), mpsClaim), supervisor.Process.Signal(syscall.SIGTERM), supervisor.Wait())
		if err != nil || t.Failed() {
			t.Errorf("kerf-mps ended with %v, and logged:\n%s", err, r.log())
		}
	})
	r.await("kerf-mps", func() bool { return r.dir.Available(t.Context()) == nil })
	return r
}

func (r *mpsRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *mpsRig) await(what string, done func() bool) {
	r.t.Helper()
	if wait.PollUntilContextTimeout(r.t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil }) != nil {
		r.t.Fatalf("waited in vain for %s", what)
	}
}

func (r *mpsRig) log() string {
	text, err := os.ReadFile(r.logFile)
	r.must(err)
	return string(text)
}

// request asks for a daemon with one device for each memory limit.
func (r *mpsRig) request(daemon mps.Daemon, memory ...mps.MiB) error {
	daemon.Name = mpsClaim
	for i, limit := range memory {
		daemon.Devices = append(daemon.Devices, mps.Device{UUID: fmt.Sprintf("GPU-00000000-0000-0000-0000-%012d", i), Memory: limit})
	}
	return r.dir.Start(r.t.Context(), mpsClaim, mps.Request{Daemons: []mps.Daemon{daemon}})
}

// ask goes through the directory that containers have.
func (r *mpsRig) ask(line string) (string, error) {
	command := exec.CommandContext(r.t.Context(), r.control)
	command.Env, command.Stdin = []string{"CUDA_MPS_PIPE_DIRECTORY=" + r.dir.Home(mpsClaim).Pipes()}, strings.NewReader(line+"\n")
	output, err := command.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (r *mpsRig) expect(answers map[string]string) {
	r.t.Helper()
	for line, want := range answers {
		if got, err := r.ask(line); got != want || err != nil {
			r.t.Errorf("%s: got %q and %v, want %q", line, got, err, want)
		}
	}
}

func mpsOnEachDriver(t *testing.T, test func(*testing.T, *mpsRig)) {
	for _, branch := range []string{"535", "550"} {
		t.Run(branch, func(t *testing.T) { test(t, mpsStart(t, branch)) })
	}
}

func TestNVIDIAsMPSDaemonHasItsLimitsWheneverItCanBeReached(t *testing.T) {
	mpsOnEachDriver(t, func(t *testing.T, r *mpsRig) {
		const lastLimit = "get_default_device_pinned_mem_limit 3"
		limits := map[string]string{
			"get_default_active_thread_percentage":  "30.0",
			"get_default_device_pinned_mem_limit 0": "700M",
			"get_default_device_pinned_mem_limit 1": "",
			"get_default_device_pinned_mem_limit 2": "1G",
			lastLimit:                               "10G",
		}
		r.must(r.request(mps.Daemon{ThreadPercentage: 30}, 700, 0, 1500, 10<<10))
		r.expect(limits)

		r.expect(map[string]string{"quit": ""})
		r.await("a new daemon", func() bool {
			answer, err := r.ask(lastLimit)
			if err == nil && answer != limits[lastLimit] {
				t.Fatalf("the new daemon was reached with the limit %q", answer)
			}
			return err == nil
		})
		r.expect(limits)

		r.must(r.dir.Stop(t.Context(), mpsClaim))
		if _, err := os.Stat(string(r.dir.Home(mpsClaim))); err == nil || strings.Contains(r.log(), "Killing") {
			t.Error("the daemon did not end cleanly")
		}
	})
}

func TestNVIDIAsMPSDaemonFindsItsServer(t *testing.T) {
	mpsOnEachDriver(t, func(t *testing.T, r *mpsRig) {
		r.must(r.request(mps.Daemon{}, 0))
		r.expect(map[string]string{"start_server -uid 0": ""})
		// Without a GPU, the server gets as far as greeting the daemon's log.
		r.await("the server", func() bool { return strings.Contains(r.log(), "exited with status") })
		if log := r.log(); !strings.Contains(log, "Connecting to control daemon") {
			t.Error("the server did not run")
		}
	})
}

func TestWhatNVIDIAsMPSDaemonCannotDoIsRefused(t *testing.T) {
	mpsOnEachDriver(t, func(t *testing.T, r *mpsRig) {
		// The daemon keeps the limits of 32 devices, and drops others in silence.
		for want, err := range map[string]error{
			"has no multi-user mode": r.request(mps.Daemon{MultiUser: true}, 0),
			"did not take a limit":   r.request(mps.Daemon{}, append(make([]mps.MiB, 32), 100)...),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}
