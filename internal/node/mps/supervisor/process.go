package supervisor

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/mps"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
)

const (
	startTimeout = 20 * time.Second
	// quitGrace is how long a daemon waits for clients that are still there.
	quitGrace   = 2 * time.Second
	quitTimeout = 10 * time.Second
	killTimeout = 2 * time.Second
	// outputGrace ends the wait for a server that outlives its daemon.
	outputGrace = 200 * time.Millisecond
	startPoll   = 20 * time.Millisecond
)

// process is one run of a daemon, with its server.
type process struct {
	control control
	kill    context.CancelFunc
	// cause may be read once ended is closed.
	ended chan struct{}
	cause error
}

// start returns a daemon that accepts clients and has its limits.
func start(ctx context.Context, config Config, daemon mps.Daemon) (*process, error) {
	home := config.Dir.Home(daemon.Name)
	if err := prepareHome(home, hasSELinux(config.HostRoot)); err != nil {
		return nil, fmt.Errorf("prepare %s: %w", home, err)
	}
	if daemon.OnlyUser {
		if err := installHook(config.Hook, home); err != nil {
			return nil, fmt.Errorf("install %s: %w", mps.HookName, err)
		}
	}
	control, err := findControl(ctx, config, home, daemon)
	if err != nil {
		return nil, err
	}
	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	p := &process{control: control, kill: kill, ended: make(chan struct{})}
	onDisposableThread(func() {
		defer close(p.ended)
		defer kill()
		if p.cause = enterPrivateDev(home, daemon.Nodes); p.cause == nil {
			p.cause = runGroup(control.daemon(life, daemon.MultiUser), klog.FromContext(ctx))
		}
	})
	if err = p.configure(ctx, daemon); err == nil {
		err = exposePipes(home)
	}
	if err != nil {
		kill()
		<-p.ended
		return nil, err
	}
	return p, nil
}

// runGroup runs a command, and then kills what it left behind: a server
// without its daemon would keep the GPU.
func runGroup(command *exec.Cmd, logger klog.Logger) error {
	output := &outputLog{logger: logger}
	command.Stdout, command.Stderr, command.WaitDelay = output, output, outputGrace
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := command.Start(); err != nil {
		return err
	}
	// Only quit ends a daemon cleanly, so any end is reported with its state.
	_ = command.Wait()
	killGroup(command.Process.Pid)
	return fmt.Errorf("%s ended with %s: %s", nvidia.MPSControl, command.ProcessState, output.last)
}

// killGroup waits for the processes to go, since they hold the GPU until then.
func killGroup(leader int) {
	for deadline := time.Now().Add(killTimeout); syscall.Kill(-leader, syscall.SIGKILL) == nil && time.Now().Before(deadline); {
		time.Sleep(startPoll)
	}
}

func (p *process) configure(ctx context.Context, daemon mps.Daemon) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := p.control.ping(ctx)
		if err == nil {
			return p.control.setLimits(ctx, daemon)
		}
		select {
		case <-p.ended:
			return p.cause
		case <-ctx.Done():
			return fmt.Errorf("it does not answer: %w", err)
		case <-time.After(startPoll):
		}
	}
}

// quit ends the daemon, by force if it must.
func (p *process) quit(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, quitTimeout)
	defer cancel()
	if err := p.control.quit(ctx, quitGrace); err != nil {
		klog.FromContext(ctx).Error(err, "Killing a daemon that does not quit")
		cancel()
	}
	context.AfterFunc(ctx, p.kill)
	<-p.ended
}

// outputLog logs what a daemon prints, and keeps the end of it for an error.
type outputLog struct {
	logger klog.Logger
	last   []byte
}

func (o *outputLog) Write(text []byte) (int, error) {
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) > 0 {
			o.last = bytes.Clone(line)
			o.logger.Info(string(line))
		}
	}
	return len(text), nil
}
