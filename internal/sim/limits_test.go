package sim_test

import (
	"bufio"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/sim/driver"
)

// newCgroup makes one under cgroup v2, on a hybrid tree too.
func newCgroup(t *testing.T) string {
	root := "/sys/fs/cgroup"
	if _, err := driver.Cgroup(root); err != nil {
		root += "/unified"
	}
	dir := must(os.MkdirTemp(root, "kerf-sim-")) //nolint:usetesting // It is no temporary directory.
	t.Cleanup(func() { is(t, os.Remove(dir), nil) })
	return dir
}

func (r rig) workIn(cgroup, mebibytes, want string) {
	r.t.Helper()
	dir := must(os.Open(cgroup))
	defer dir.Close()
	cmd := r.client("work", "work --root "+r.Root+" --memory "+mebibytes)
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(dir.Fd())}
	stdout := must(cmd.StdoutPipe())
	r.Must(cmd.Start())
	r.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); !strings.Contains(line, want) {
		r.t.Fatalf("work with %s MiB printed %q, want %q", mebibytes, line, want)
	}
}

func TestACgroupsProcessesShareItsMemoryLimit(t *testing.T) {
	const limit = 3000 << 20
	r, limited, free := newRigOn(t, "615", "L4:1"), newCgroup(t), newCgroup(t)
	device := r.device(0)
	is(t, code(device.GetMemoryLimits_v1(limited)), nvml.ERROR_NOT_FOUND)
	is(t, device.SetMemoryLimits_v1(limited, limit+1, limit), nvml.ERROR_INVALID_ARGUMENT)
	is(t, device.SetMemoryLimits_v1(limited, 0, 1<<40), nvml.ERROR_INVALID_ARGUMENT)
	is(t, device.SetMemoryLimits_v1(t.TempDir(), limit, limit), nvml.ERROR_OPERATING_SYSTEM)
	is(t, device.SetMemoryLimits_v1(limited, limit, limit), nvml.SUCCESS)

	r.workIn(limited, "2000", "Working")
	r.workIn(free, "4000", "Working")
	r.workIn(limited, "1001", "limit is 3000 MiB")
	r.workIn(limited, "1000", "Working")
	is(t, get(device.GetMemoryLimits_v1(limited)), nvml.MemoryLimits_v1{NameSpace: limited, SoftLimit: limit, HardLimit: limit, CurrentUsed: limit})

	is(t, device.SetMemoryLimits_v1(limited, 0, nvml.DEVICE_MEMORY_LIMIT_MAX), nvml.SUCCESS)
	r.workIn(limited, "4000", "Working")
}
