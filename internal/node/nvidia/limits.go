package nvidia

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Limiter holds the processes of one GPU to their memory.
type Limiter struct {
	driver *Driver
	gpu    *gpu.GPU
}

// Limiter returns one for the meter's GPU, which can be used beside the meter.
func (m *Meter) Limiter() Limiter {
	return Limiter{driver: m.driver, gpu: m.gpu}
}

// LimitsCgroups holds from driver 615 on.
func (l Limiter) LimitsCgroups() bool {
	return l.driver.limitsCgroups()
}

func (d *Driver) limitsCgroups() bool {
	return d.has("nvmlDeviceSetMemoryLimits_v1") && d.has("nvmlDeviceGetMemoryLimits_v1")
}

// LimitCgroup makes allocations fail above some bytes, or with zero lifts the limit.
func (l Limiter) LimitCgroup(dir string, bytes int64) error {
	if !l.LimitsCgroups() {
		return failed("limit a cgroup's memory", nvml.ERROR_FUNCTION_NOT_FOUND)
	}
	handle, ret := l.driver.find(l.gpu)
	if ret != nvml.SUCCESS {
		return failed("find the GPU", ret)
	}
	// The soft limit is no lower, since MPS may end a client above it.
	soft, hard := uint64(bytes), uint64(bytes)
	if bytes == 0 {
		hard = nvml.DEVICE_MEMORY_LIMIT_MAX
	}
	now, ret := handle.GetMemoryLimits_v1(dir)
	if ret == nvml.SUCCESS && now.SoftLimit == soft && now.HardLimit == hard || ret == nvml.ERROR_NOT_FOUND && bytes == 0 {
		return nil
	}
	return failed("limit a cgroup's memory", handle.SetMemoryLimits_v1(dir, soft, hard))
}

// EndMPSClients ends the GPU work of those processes that are clients of the daemon
// in a pipe directory. By NVIDIA's MPS guide, they can then be killed without harm to others.
func (l Limiter) EndMPSClients(ctx context.Context, pipes string, pids []int) error {
	program, err := l.driver.root.Binary(MPSControl)
	if err != nil {
		return err
	}
	ask := func(words ...string) ([]string, error) { return askMPS(ctx, program, pipes, strings.Join(words, " ")) }
	servers, err := ask("get_server_list")
	if err != nil {
		return err
	}
	for _, server := range servers {
		clients, err := ask("get_client_list", server)
		if err != nil {
			return err
		}
		for _, client := range clients {
			if pid, _ := strconv.Atoi(client); !slices.Contains(pids, pid) {
				continue
			}
			result, err := ask("terminate_client", server, client)
			if err != nil {
				return err
			}
			// It prints a CUresult.
			if !slices.Equal(result, []string{"0"}) {
				return fmt.Errorf("the daemon answered terminate_client for process %s with %q", client, result)
			}
		}
	}
	return nil
}

// askMPS returns the numbers that a daemon answers with. Its refusals exit 0, and are words.
func askMPS(ctx context.Context, program, pipes, line string) ([]string, error) {
	command := exec.CommandContext(ctx, program)
	// From within the directory, no path is too long for a socket.
	command.Dir, command.Env = pipes, []string{"CUDA_MPS_PIPE_DIRECTORY=/proc/self/cwd"}
	command.Stdin, command.WaitDelay = strings.NewReader(line+"\n"), time.Second
	output, err := command.CombinedOutput()
	if output = bytes.TrimSpace(output); err != nil {
		return nil, fmt.Errorf("%s: %s: %w: %s", filepath.Base(program), line, err, output)
	}
	numbers := strings.Fields(string(output))
	if slices.ContainsFunc(numbers, func(word string) bool { return strings.Trim(word, "0123456789") != "" }) {
		return nil, fmt.Errorf("the daemon answered %s with %q", line, output)
	}
	return numbers, nil
}
