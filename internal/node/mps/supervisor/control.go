package supervisor

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/kerf-gpu/kerf/internal/node/mps"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
)

// control is NVIDIA's program, set up for one daemon. With -f it is the
// daemon, and with no argument it passes commands to it.
type control struct {
	program string
	env     []string
}

// findControl looks for the driver anew each time, since it may arrive late or be replaced.
func findControl(ctx context.Context, config Config, home mps.Home, daemon mps.Daemon) (control, error) {
	root, err := nvidia.FindRoot(config.HostRoot, config.DriverRoot)
	if err != nil {
		return control{}, err
	}
	programs, err := root.MPS(ctx)
	if err != nil {
		return control{}, err
	}
	if daemon.MultiUser && !programs.MultiUser {
		return control{}, fmt.Errorf("%s has no multi-user mode; delete the claim's pods, so that they are placed anew", programs.Control)
	}
	if err := root.LinkLibraries(libraries(home)); err != nil {
		return control{}, fmt.Errorf("link the driver's libraries: %w", err)
	}
	uuids := make([]string, len(daemon.Devices))
	for i, device := range daemon.Devices {
		uuids[i] = device.UUID
	}
	return control{program: programs.Control, env: []string{
		// The daemon looks for its server here alone.
		"PATH=" + filepath.Dir(programs.Server),
		"LD_LIBRARY_PATH=" + libraries(home),
		"CUDA_VISIBLE_DEVICES=" + strings.Join(uuids, ","),
		"CUDA_MPS_PIPE_DIRECTORY=" + pipeLink(home),
		"CUDA_MPS_LOG_DIRECTORY=" + logs(home),
	}}, nil
}

func (c control) daemon(ctx context.Context, multiUser bool) *exec.Cmd {
	if multiUser {
		return c.command(ctx, "-f", nvidia.MPSMultiUserOption)
	}
	return c.command(ctx, "-f")
}

func (c control) ping(ctx context.Context) error {
	_, err := c.send(ctx, "get_server_list")
	return err
}

func (c control) quit(ctx context.Context, grace time.Duration) error {
	_, err := c.send(ctx, fmt.Sprintf("quit -t %d", grace/time.Second))
	return err
}

// send returns the daemon's answer. It fails only if the daemon is out of reach.
func (c control) send(ctx context.Context, line string) (string, error) {
	var complaint bytes.Buffer
	command := c.command(ctx)
	command.Stdin, command.Stderr = strings.NewReader(line+"\n"), &complaint
	answer, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", line, err, bytes.TrimSpace(append(answer, complaint.Bytes()...)))
	}
	return string(bytes.TrimSpace(answer)), nil
}

func (c control) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, c.program, args...)
	command.Env = c.env
	return command
}
