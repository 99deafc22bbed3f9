package sim_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/driver"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

func TestSMICommands(t *testing.T) {
	r := newRig(t, "L4,P100,A30+mig,T4")
	uuid := r.GPU(0).UUID
	must(r.CreateInstance(2, "1g.6gb", 0))
	r.Must(r.Hold(3, sim.WholeGPU, sim.Process{PID: 1}))
	for _, step := range []struct {
		args, output string
		status       int
	}{
		{"-L", "GPU 0: NVIDIA L4 (UUID: " + uuid + ")\n", 0},
		{"-L", "\n  MIG 1g.6gb      Device  0: (UUID: MIG-", 0},
		{"compute-policy -i " + uuid + " --set-timeslice 3", "Long", 0},
		{"compute-policy -i " + uuid + " -l", "|   0   Timeslice       Long          |\n", 0},
		{"compute-policy -i 1 --set-timeslice=0", "Failed to set timeslice policy with value Default for GPU 1 : Not Supported\n", 3},
		{"compute-policy -i 2 --set-timeslice 1", "Not Supported", 3},
		{"compute-policy -i 0 --set-timeslice 4", "invalid time slice", 2},
		{"mig -i 2 -lgi", "|   2  MIG 1g.6gb          14        3          0:1     |\n", 0},
		{"mig -i 0 -lgi", "No MIG-enabled devices found.", 6},
		{"-i 9 -L", "No devices were found", 6},
		{"-i 0 -c EXCLUSIVE_PROCESS", "Set compute mode to EXCLUSIVE_PROCESS for GPU 00000000:1A:00.0.", 0},
		{"-i 3 -r", "In use by another client", 255},
		{"-i 2 -r", "successfully reset", 0},
		{"--query-gpu=name", "It supports", 2},
	} {
		if out, status := r.smi(strings.Fields(step.args)...); status != step.status || !strings.Contains(out, step.output) {
			t.Errorf("nvidia-smi %s: status %d and %q, want %d and %q", step.args, status, out, step.status, step.output)
		}
	}
	is(t, r.GPU(0).TimeSlice, hardware.TimeSliceLong)
	is(t, r.GPU(0).ComputeMode, hardware.ComputeExclusiveProcess)
	is(t, len(r.GPU(2).Instances), 0)
	is(t, r.Changes(), 3)

	r.Must(r.Inject(sim.Fault{Call: sim.SMICall, GPUs: []int{0}, Return: hardware.ErrGPULost}))
	out, status := r.smi("-L")
	is(t, [2]int{strings.Count(out, "(UUID: GPU-"), status}, [2]int{3, 15})
}

// container holds only what the container toolkit would give it.
type container struct {
	rig
	dir string
}

func (r rig) container(gpu int) container {
	r.t.Helper()
	c := container{r, r.t.TempDir()}
	r.Must(os.Chmod(c.dir, 0o755))
	cdi := must(nvcdi.New(
		nvcdi.WithNvmlLib(r.Interface), nvcdi.WithDeviceLib(device.New(r.Interface)), nvcdi.WithMode("nvml"),
		nvcdi.WithDriverRoot(r.Root), nvcdi.WithDevRoot(r.Root), nvcdi.WithLogger(quiet{}),
		nvcdi.WithFeatureFlags(nvcdi.FeatureDisableNvsandboxUtils)))
	common, own := must(cdi.GetCommonEdits()), must(cdi.GetDeviceSpecsByID(r.GPU(gpu).UUID))[0].ContainerEdits
	give := func(from, to string) {
		r.Must(os.MkdirAll(filepath.Dir(filepath.Join(c.dir, to)), 0o755))
		r.Must(os.Link(from, filepath.Join(c.dir, to)))
	}
	for _, mount := range common.Mounts {
		if mount.HostPath != os.DevNull {
			give(mount.HostPath, mount.ContainerPath)
		}
	}
	is(r.t, [2]int{len(common.DeviceNodes), len(own.DeviceNodes)}, [2]int{4, 1})
	for _, node := range append(common.DeviceNodes, own.DeviceNodes...) {
		give(node.HostPath, node.Path)
	}
	return c
}

// allow adds the node of a capability, as a GPU driver does for a MIG device.
func (c container) allow(gpu int, capability string) {
	c.t.Helper()
	path := fmt.Sprintf("%s/proc/driver/nvidia/capabilities/gpu%d/mig/%s/access", c.Root, c.GPU(gpu).Minor, capability)
	var minor int
	must(fmt.Sscanf(string(must(os.ReadFile(path))), "DeviceFileMinor: %d", &minor))
	c.Must(driver.MakeNode(fmt.Sprintf("%s/dev/nvidia-caps/nvidia-cap%d", c.dir, minor), driver.CapsMajor, minor))
}

// smi runs nvidia-smi as nobody, with no C library and no /proc.
func (c container) smi(args ...string) (string, int) {
	c.t.Helper()
	cmd := exec.Command("/usr/bin/nvidia-smi", args...)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: c.dir, Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	return run(c.t, cmd)
}

func TestAContainerSeesWhatItsNodesAllow(t *testing.T) {
	r := newRig(t, "H100-80GB:2+mig,L4")
	c := r.container(1)
	gpuLine := "GPU 0: NVIDIA H100 80GB HBM3 (UUID: " + r.GPU(1).UUID + ")\n"
	list := func() string {
		out, status := c.smi("-L")
		is(t, fmt.Sprint(status, out), fmt.Sprint(0, out))
		return out
	}

	must(r.CreateInstance(1, "3g.40gb", 0))
	own := must(r.CreateInstance(1, "1g.10gb", 4))
	c.allow(1, "gi11")
	is(t, list(), gpuLine)
	c.allow(1, "gi11/ci0")
	is(t, list(), gpuLine+"  MIG 1g.10gb     Device  0: (UUID: "+own.Compute[0].UUID+")\n")
	r.Must(r.DestroyInstance(1, own.ID))
	is(t, list(), gpuLine)

	client := r.client("count", filepath.Join(c.dir, "usr/lib64/libnvidia-ml.so."+sim.DriverVersion))
	is(t, string(must(client.Output())), "ready\n1\n")

	_, status := c.smi("-r")
	is(t, status, int(hardware.ErrNoPermission))
}

// quiet drops the toolkit's warnings about the optional files that a root lacks.
type quiet struct{}

func (quiet) Debugf(string, ...any)   {}
func (quiet) Errorf(string, ...any)   {}
func (quiet) Infof(string, ...any)    {}
func (quiet) Warningf(string, ...any) {}
func (quiet) Tracef(string, ...any)   {}
