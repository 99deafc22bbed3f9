package supervisor

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/kerf-gpu/kerf/internal/mps"
	"github.com/kerf-gpu/kerf/internal/nvidia"
)

const controlProgram = "nvidia-cuda-mps-control"

// control is NVIDIA's program, set up for one daemon. With -f it is the
// daemon, and with no argument it passes commands to it.
type control struct {
	program string
	env     []string
}

// findControl looks for the driver anew each time, since it may arrive late or be replaced.
func findControl(config Config, home mps.Home, daemon mps.Daemon) (control, error) {
	root, err := nvidia.FindRoot(config.HostRoot, config.DriverRoot)
	if err != nil {
		return control{}, err
	}
	program, err := root.Binary(controlProgram)
	if err != nil {
		return control{}, err
	}
	if err := root.LinkLibraries(libraries(home)); err != nil {
		return control{}, fmt.Errorf("link the driver's libraries: %w", err)
	}
	uuids := make([]string, len(daemon.Devices))
	for i, device := range daemon.Devices {
		uuids[i] = device.UUID
	}
	return control{program: program, env: []string{
		// The daemon starts nvidia-cuda-mps-server, which lies beside it.
		"PATH=" + filepath.Dir(program),
		"LD_LIBRARY_PATH=" + libraries(home),
		"CUDA_VISIBLE_DEVICES=" + strings.Join(uuids, ","),
		"CUDA_MPS_PIPE_DIRECTORY=" + home.Pipes(),
		"CUDA_MPS_LOG_DIRECTORY=" + logs(home),
	}}, nil
}

func (c control) daemon(ctx context.Context, multiUser bool) *exec.Cmd {
	if multiUser {
		return c.command(ctx, "-f", "-M")
	}
	return c.command(ctx, "-f")
}

func (c control) ping(ctx context.Context) error {
	return c.send(ctx, "get_server_list")
}

// setLimits reaches only servers that start afterwards, as the first client connects.
func (c control) setLimits(ctx context.Context, daemon mps.Daemon) error {
	var lines []string
	if daemon.ThreadPercentage > 0 {
		lines = append(lines, fmt.Sprintf("set_default_active_thread_percentage %d", daemon.ThreadPercentage))
	}
	for _, device := range daemon.Devices {
		if device.Memory > 0 {
			lines = append(lines, fmt.Sprintf("set_default_device_pinned_mem_limit %s %s", device.UUID, device.Memory))
		}
	}
	for _, line := range lines {
		if err := c.send(ctx, line); err != nil {
			return err
		}
	}
	return nil
}

func (c control) quit(ctx context.Context, grace time.Duration) error {
	return c.send(ctx, fmt.Sprintf("quit -t %d", grace/time.Second))
}

func (c control) send(ctx context.Context, line string) error {
	command := c.command(ctx)
	command.Stdin = strings.NewReader(line + "\n")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", line, err, bytes.TrimSpace(output))
	}
	return nil
}

func (c control) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, c.program, args...)
	command.Env = c.env
	return command
}
