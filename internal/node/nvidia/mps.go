package nvidia

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// The programs of the Multi-Process Service.
const (
	MPSControl = "nvidia-cuda-mps-control"
	MPSServer  = "nvidia-cuda-mps-server"
)

// MPSMultiUserOption is spelt as NVIDIA's DRA driver spells it.
const MPSMultiUserOption = "-M"

const (
	// nowhere is a directory that cannot be made, so no daemon starts in it.
	nowhere         = "/dev/null/mps"
	mpsProbeTimeout = 20 * time.Second
)

// MPS is a driver's Multi-Process Service.
type MPS struct {
	// Control and Server are the programs' paths. Debian keeps them apart.
	Control, Server string
	// MultiUser says that a daemon can serve several user IDs at once.
	MultiUser bool
}

// MPS says how the driver can serve MPS, or why it cannot. It changes no file
// and starts no daemon.
func (r Root) MPS(ctx context.Context) (MPS, error) {
	control, noControl := r.Binary(MPSControl)
	server, noServer := r.Binary(MPSServer)
	if err := cmp.Or(noControl, noServer); err != nil {
		return MPS{}, fmt.Errorf("%w (Debian's package nvidia-cuda-mps, Ubuntu's nvidia-compute-utils)", err)
	}
	libraries := filepath.Dir(r.Library)
	if _, ok := findFile(r.Driver, []string{strings.TrimPrefix(libraries, r.Driver)}, "libcuda.so.1"); !ok {
		return MPS{}, fmt.Errorf("%s needs libcuda.so.1, which is not in %s; install it with the driver", MPSServer, libraries)
	}
	// The help lists no options. A program that knows this one gets as far with
	// it as without: to the directory. Any other stops before, in other words.
	plain, err := mpsComplaint(ctx, control, "-f")
	if err != nil {
		return MPS{}, err
	}
	multiUser, err := mpsComplaint(ctx, control, "-f", MPSMultiUserOption)
	if err != nil {
		return MPS{}, err
	}
	known := multiUser == plain || strings.Contains(multiUser, "CUDA_MPS_PIPE_DIRECTORY="+nowhere)
	return MPS{Control: control, Server: server, MultiUser: known}, nil
}

func (r Root) mpsSupport(g *gpu.GPU) gpu.MPSSupport {
	programs, err := r.MPS(context.Background())
	if err != nil {
		return gpu.MPSSupport{Problem: err.Error() + ", and restart the node's kerf-plugin pod"}
	}
	// Before Volta a daemon takes the option, but turns the other users away.
	return gpu.MPSSupport{MultiUser: programs.MultiUser && g.HasMPSLimits()}
}

// mpsComplaint returns what the control program says as it fails to start.
func mpsComplaint(ctx context.Context, control string, args ...string) (string, error) {
	// The shell's and the loader's statuses for a program that did not run start here.
	const notRun = 126
	ctx, cancel := context.WithTimeout(ctx, mpsProbeTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, control, args...)
	command.Env = []string{"CUDA_MPS_PIPE_DIRECTORY=" + nowhere, "CUDA_MPS_LOG_DIRECTORY=" + nowhere}
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	output = bytes.TrimSpace(output)
	if exit, ok := errors.AsType[*exec.ExitError](err); err == nil || ok && exit.Exited() && exit.ExitCode() < notRun {
		return string(output), nil
	}
	return "", fmt.Errorf("%s does not run: %w: %q; reinstall it with the driver", control, err, output)
}
