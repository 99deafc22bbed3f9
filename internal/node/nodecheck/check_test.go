package nodecheck

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/preflight"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/boards"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/release"
	"github.com/kerf-gpu/kerf/internal/sim/rootfs"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func TestMain(m *testing.M) { simtest.Main(m) }

func configFor(m *simtest.Machine) Config {
	return Config{Node: preflight.Node{HostRoot: m.Root, RegistryDir: m.Root}, HookPath: "/hook", Deadline: time.Minute}
}

func lines(r *Report, statuses ...Status) (found []string) {
	for _, result := range r.Results {
		if slices.Contains(statuses, result.Status) {
			found = append(found, fmt.Sprintf("%s %s %s%s", result.Status, result.Check, gpuPrefix(result.GPUs), result.Message))
		}
	}
	return found
}

func files(m *simtest.Machine) map[string]time.Time {
	changed := map[string]time.Time{}
	m.Must(filepath.Walk(m.Root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			changed[path] = info.ModTime()
		}
		return err
	}))
	return changed
}

func TestEveryBoardPassesOnEveryGenerationAndNothingChanges(t *testing.T) {
	for _, generation := range release.Generations {
		t.Run(generation.Version, func(t *testing.T) {
			models := slices.DeleteFunc(boards.Models(), func(model string) bool { return release.Drives(generation.Version, model) != nil })
			m := simtest.NewOn(t, generation.Version, "H100-80GB:1+mig,"+strings.Join(models, ","))
			partition, err := m.CreateInstance(0, "2g.20gb", 0)
			m.Must(err)
			before := files(m)

			report := Run(t.Context(), configFor(m))
			troubles := slices.DeleteFunc(lines(report, Failed, Warned), func(line string) bool {
				// Pascal has no time slice.
				return strings.HasPrefix(line, fmt.Sprint("warning time-slice GPU ", 1+slices.Index(models, "P100"), ":"))
			})
			if !report.CanServe || len(troubles) > 0 || len(report.GPUs) != len(models)+1 || report.Driver.Version != generation.Version {
				t.Errorf("%d GPUs on %+v:\n%s", len(report.GPUs), report.Driver, strings.Join(troubles, "\n"))
			}
			if passed := strings.Join(lines(report, Passed), "\n"); !strings.Contains(passed, "7 profiles at 25 placements agree") || !strings.Contains(passed, "cdi GPU 0: valid specs for 3 devices") {
				t.Errorf("passed:\n%s", passed)
			}
			if diff := cmp.Diff(before, files(m)); diff != "" || m.Changes() != 0 {
				t.Errorf("%d changes\n%s", m.Changes(), diff)
			}
			text, err := json.Marshal(report)
			m.Must(err)
			if strings.Contains(string(text), m.GPU(0).UUID[4:]) || strings.Contains(string(text), partition.Compute[0].UUID[4:]) {
				t.Errorf("a UUID is in %s", text)
			}
		})
	}
}

func TestABrokenNodeIsExplained(t *testing.T) {
	remove := func(paths ...string) func(*simtest.Machine) error {
		return func(m *simtest.Machine) (err error) {
			for _, path := range paths {
				err = errors.Join(err, os.Remove(filepath.Join(m.Root, path)))
			}
			return err
		}
	}
	inject := func(fault sim.Fault) func(*simtest.Machine) error {
		return func(m *simtest.Machine) error { return m.Inject(fault) }
	}
	for name, c := range map[string]struct {
		damage func(*simtest.Machine) error
		want   string
	}{
		"no library":       {remove(rootfs.Library), "failed driver no NVIDIA driver found"},
		"an old driver":    {func(m *simtest.Machine) error { return m.SwapDriver("525.147.05") }, "failed driver the NVIDIA driver is 525.147.05"},
		"no kernel module": {inject(sim.Fault{Call: "InitWithFlags", Return: hardware.ErrDriverNotLoaded}), "check that the nvidia kernel module is loaded"},
		"no CUDA":          {remove("usr/lib64/libcuda.so.1", "usr/lib64/libcuda.so."+sim.DriverVersion), "failed cdi GPU 0,1: containers would get no libcuda"},
		"no capabilities":  {remove("proc/devices"), "failed cdi GPU 0,1: find a MIG capability"},
		"no node for good": {remove("dev/nvidia-uvm", rootfs.Modprobe), "failed nodes GPU 0,1: the device node /dev/nvidia-uvm is missing"},
		"no node yet":      {remove("dev/nvidia-uvm"), "warning nodes GPU 0,1:"},
		"no MPS":           {remove(rootfs.MPSControl), "warning mps Kerf would offer no MPS here"},
		"a lost GPU":       {func(m *simtest.Machine) error { return m.LoseGPU(1) }, "failed gpus GPU 1: open it: NVML: GPU is lost"},
		"a hidden GPU":     {func(m *simtest.Machine) error { return m.HideGPU(1) }, "failed gpus NVML lists 1 GPU, but the PCI bus has 2"},
		"a GPU to reset":   {func(m *simtest.Machine) error { return m.SetRecovery(0, hardware.RecoveryReset) }, "failed health GPU 0: the driver asks for a reset"},
		"a GPU to drain":   {func(m *simtest.Machine) error { return m.SetRecovery(0, hardware.RecoveryDrainAndReset) }, "failed health GPU 0: the driver asks for a reset"},
		"P2P to end":       {func(m *simtest.Machine) error { return m.SetRecovery(0, hardware.RecoveryDrainP2P) }, "failed health GPU 0: the driver asks for the end"},
		"a file for a node": {func(m *simtest.Machine) error {
			return errors.Join(remove("dev/nvidia0")(m), os.WriteFile(m.Root+"/dev/nvidia0", nil, 0o600))
		}, "failed nodes GPU 1: /dev/nvidia0 is no character device"},
		"no processes": {inject(sim.Fault{Call: "DeviceGetComputeRunningProcesses", Return: hardware.ErrNoPermission}), "warning sample GPU 0,1: NVML gives no processes"},
	} {
		t.Run(name, func(t *testing.T) {
			m := simtest.New(t, "H100-80GB:2")
			m.Must(c.damage(m))
			report := Run(t.Context(), configFor(m))
			// The next test has this root too.
			m.Must(m.RemoveDeviceNodes())
			if got := strings.Join(lines(report, Failed, Warned), "\n"); !strings.Contains(got, c.want) || report.CanServe != strings.HasPrefix(c.want, "warning") {
				t.Errorf("can serve: %v, with\n%s\nwant %q", report.CanServe, got, c.want)
			}
		})
	}
}

func TestAHungCallIsAFailure(t *testing.T) {
	stop := make(chan struct{})
	defer close(stop)
	_, err := inTime(t.Context(), time.Millisecond, func() (int, error) {
		<-stop
		return 1, nil
	})
	if !errors.Is(err, errNoAnswer) {
		t.Errorf("got %v", err)
	}
}

func TestAnErrorLosesItsUUID(t *testing.T) {
	var r Report
	r.add(Failed.of("gpus", "cannot use GPU-30a6118b-b93e-5514-b834-f1276c8f39d3:\nlost"))
	if got := r.Results[0].Message; got != "cannot use GPU-(hidden): lost" {
		t.Errorf("got %q", got)
	}
}

func TestDisagreementsWithTheDriversProfiles(t *testing.T) {
	g := &gpu.GPU{MIG: gpu.MIGSwitchable, Profiles: []gpu.Profile{
		{ID: 5, Name: "2g.12gb", MaxInstances: 2, ComputeSlices: 2, Size: 2, Starts: []int{0, 2}},
		{ID: 0, Name: "4g.24gb", MaxInstances: 1, ComputeSlices: 4, Size: 4, Starts: []int{0}},
	}}
	halves := []nvidia.Placement{{Start: 0, Size: 2}, {Start: 2, Size: 2}}
	for want, listed := range map[string]nvidia.ListedProfile{
		"ok 1 profile at 2 placements":                         {ID: 5, Name: "2g.12gb", MaxInstances: 2, Placements: halves},
		"failed Kerf would publish 2g.12gb at [0:2 2:2], but":  {ID: 5, Name: "2g.12gb", MaxInstances: 2, Placements: halves[:1]},
		"failed Kerf would allow 2 of 2g.12gb at once":         {ID: 5, Name: "2g.12gb", MaxInstances: 1, Placements: halves},
		"warning Kerf would call the driver's profile 2g.11gb": {ID: 5, Name: "2g.11gb", MaxInstances: 2, Placements: halves},
		"warning Kerf does not know the profile 2g.12gb+new":   {ID: 99, Name: "2g.12gb+new", MaxInstances: 2, Placements: halves},
	} {
		result := compareProfiles(g, gpu.Layout{}, []nvidia.ListedProfile{listed})
		if got := fmt.Sprint(result.Status, " ", result.Message); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
