package nvidia

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	modprobe = "nvidia-modprobe"

	controlNode       = "/dev/nvidiactl"
	unifiedMemoryNode = "/dev/nvidia-uvm"
)

var controlNodes = []string{controlNode, unifiedMemoryNode}

func nodePath(minor int) string {
	return fmt.Sprintf("/dev/nvidia%d", minor)
}

// MissingNodeError names a device node that containers need and the node lacks.
type MissingNodeError struct {
	Path string
	// Makeable says that the node has nvidia-modprobe.
	Makeable bool
}

func (e MissingNodeError) Error() string {
	remedy := "run nvidia-smi and nvidia-modprobe -u -c=0 on the node to create it"
	if !e.Makeable {
		remedy = "install the driver's nvidia-modprobe, with which the plugin creates it"
	}
	return fmt.Sprintf("the device node %s is missing; %s", e.Path, remedy)
}

func (r Root) missingNode(path string) MissingNodeError {
	_, err := r.Binary(modprobe)
	return MissingNodeError{Path: r.nodeOnHost(path), Makeable: err == nil}
}

// CheckNodes returns nil if the node has all that a container needs for the
// GPU with a minor number.
func (r Root) CheckNodes(minor int) error {
	for _, path := range append([]string{nodePath(minor)}, controlNodes...) {
		info, err := os.Stat(filepath.Join(r.DevRoot, path))
		if err != nil {
			return r.missingNode(path)
		}
		if info.Mode()&os.ModeCharDevice == 0 {
			return fmt.Errorf("%s is no character device; remove it, so that it can be made anew", r.nodeOnHost(path))
		}
	}
	return nil
}

func (r Root) nodeOnHost(path string) string {
	return within(r.Host, filepath.Join(r.DevRoot, path))
}

// makeNodes does what the first CUDA program on a fresh node would do: it loads
// the module for unified memory, and makes the nodes. No container may do that.
func (r Root) makeNodes(ctx context.Context, minor int) error {
	missing := r.CheckNodes(minor)
	if lack, ok := errors.AsType[MissingNodeError](missing); !ok || !lack.Makeable {
		return missing
	}
	program, err := r.Binary(modprobe)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	const controlMinor = 255
	for _, args := range [][]string{{fmt.Sprint("-c=", minor), fmt.Sprint("-c=", controlMinor)}, {"-u", "-c=0"}} {
		command := exec.CommandContext(ctx, within(r.DevRoot, program), args...)
		// It writes to /dev and runs /sbin/modprobe, which must be the driver's own.
		command.SysProcAttr, command.Dir, command.Env = &syscall.SysProcAttr{Chroot: r.DevRoot}, "/", []string{}
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%w (nvidia-modprobe %s: %w: %s)", missing, strings.Join(args, " "), err, bytes.TrimSpace(output))
		}
	}
	return r.CheckNodes(minor)
}

// within returns a path as a process rooted at root sees it.
func within(root, path string) string {
	return filepath.Join("/", strings.TrimPrefix(path, filepath.Clean(root)))
}
