package startcheck

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Patience is how long a container's start waits for the driver.
const Patience = 10 * time.Second

// RunChild runs a check's process until ctx ends, and returns its refusal. A
// call into a hung driver may not end even when its process is killed, and the
// runtime would wait for a hook that had made it.
func RunChild(ctx context.Context, command *exec.Cmd) error {
	var output strings.Builder
	command.Stdout, command.Stderr, command.SysProcAttr = &output, &output, &syscall.SysProcAttr{Setpgid: true}
	if err := command.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	select {
	case err := <-ended:
		if err != nil && output.Len() > 0 {
			return errors.New(strings.TrimSpace(output.String()))
		}
		return err
	case <-ctx.Done():
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		return fmt.Errorf("the GPU driver does not answer: %w; check nvidia-smi on the node", context.Cause(ctx))
	}
}
