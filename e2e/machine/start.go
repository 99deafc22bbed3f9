package machine

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// Boot is what a machine needs from the host in order to start.
type Boot struct {
	// Init is the path of a program that calls [Init].
	Init string
	// Connect sets up the network of the process with the given ID, before any
	// service starts.
	Connect func(pid int) error
	// Listener, if set, is a listening socket of the host. The machine passes
	// its connections on to the address ForwardTo in its own network.
	Listener  *os.File
	ForwardTo string
}

// Start boots the machine, stopping it first if need be, and returns once its
// services have been started.
func (m Machine) Start(ctx context.Context, spec Spec, boot Boot) error {
	if err := m.Stop(ctx); err != nil {
		return err
	}
	logPath := m.HostPath("/var/log/init.log")
	if err := writeFile(logPath, nil, 0o644); err != nil {
		return err
	}
	first, err := spawn(boot, logPath)
	if err != nil {
		return fmt.Errorf("create namespaces for %s (this takes root with CAP_SYS_ADMIN): %w", spec.Hostname, err)
	}
	if err := m.boot(first, spec, boot); err != nil {
		err = errors.Join(err, kill(ctx, first.pid), m.Stop(ctx))
		log, readErr := os.ReadFile(logPath)
		return errors.Join(fmt.Errorf("boot %s: %w\n%s", spec.Hostname, err, log), readErr)
	}
	return nil
}

// initProcess is a first process that is waiting for its bootMessage.
type initProcess struct {
	pid    int
	stdin  io.Writer
	stdout io.Reader
}

func spawn(boot Boot, logPath string) (_ *initProcess, err error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()

	cmd := exec.Command(boot.Init)
	cmd.Env = []string{searchPath}
	cmd.Stderr = log
	cmd.ExtraFiles = []*os.File{boot.Listener}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true,
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET |
			syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	// Waiting reaps the process, and keeps its stdin open for as long as we live.
	go cmd.Wait() //nolint:errcheck // A machine only ever ends by being killed.
	return &initProcess{pid: cmd.Process.Pid, stdin: stdin, stdout: stdout}, nil
}

func (m Machine) boot(first *initProcess, spec Spec, boot Boot) error {
	cgroups, err := createCgroups(m.cgroupFile(), first.pid)
	if err != nil {
		return err
	}
	if err := boot.Connect(first.pid); err != nil {
		return fmt.Errorf("connect the network: %w", err)
	}
	message := bootMessage{Spec: spec, Dir: m.Dir, Cgroups: cgroups, ForwardTo: boot.ForwardTo}
	if err := json.NewEncoder(first.stdin).Encode(message); err != nil {
		return err
	}
	if _, err := bufio.NewReader(first.stdout).ReadString('\n'); err != nil {
		return errors.New("its first process exited")
	}
	return nil
}
