package harness

import (
	"bytes"
	"errors"
	"net"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

// FreeAddress returns a loopback address on which nothing listens.
func FreeAddress(t testing.TB) *net.TCPAddr {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().(*net.TCPAddr)
}

// Run runs a program by its path in the checkout, such as bin/kerf, and returns its standard output.
func Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	cmd := command(t, program, args)
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	must(t, err)
	return string(output)
}

func command(t testing.TB, program string, args []string) *exec.Cmd {
	t.Helper()
	root, err := cluster.RepoRoot()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), filepath.Join(root, program), args...)
	// The caller's GOGC would override the program's own, on which its budgets depend.
	cmd.Env = append(cmd.Environ(), "GOGC=")
	return cmd
}

// Process is a program that runs in the background.
type Process struct {
	t   testing.TB
	cmd *exec.Cmd
}

// Start is Run for a program that is killed when the test ends. Its standard error then goes to ended.
func Start(t testing.TB, program string, args []string, ended func(log string)) *Process {
	t.Helper()
	var log bytes.Buffer
	cmd := command(t, program, args)
	cmd.Stderr, cmd.SysProcAttr = &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // It has been killed, or waited for already.
		ended(log.String())
	})
	return &Process{t: t, cmd: cmd}
}

// Stop asks the process to exit, and waits until it has.
func (p *Process) Stop() {
	p.t.Helper()
	must(p.t, errors.Join(p.cmd.Process.Signal(syscall.SIGTERM), p.cmd.Wait()))
}

// Kill ends the process as a crash would.
func (p *Process) Kill() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Kill())
	_ = p.cmd.Wait() // It reports the signal.
}

// Frozen stops the process for a while, so that it then meets all news at once.
func (p *Process) Frozen(meanwhile func()) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	meanwhile()
	must(p.t, p.cmd.Process.Signal(syscall.SIGCONT))
}

// Exited says that the process has ended by itself.
func (p *Process) Exited() bool { return p.stat().State == "Z" }

// CPU is the time that the process has used so far, in user and kernel mode.
func (p *Process) CPU() time.Duration {
	return time.Duration(p.stat().CPUTime() * float64(time.Second))
}

// PeakMiB is the most memory that the process has had resident.
func (p *Process) PeakMiB() int {
	status, err := p.proc().NewStatus()
	must(p.t, err)
	return int(status.VmHWM >> 20)
}

func (p *Process) proc() procfs.Proc {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	must(p.t, err)
	return proc
}

func (p *Process) stat() procfs.ProcStat {
	stat, err := p.proc().Stat()
	must(p.t, err)
	return stat
}
