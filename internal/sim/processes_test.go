package sim_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// roleVariable turns the test binary into another NVML client.
const roleVariable = "KERF_SIM_TEST_ROLE"

func play(role, library string) int {
	if role == "work" {
		return playWorker(library)
	}
	lib := nvml.New(nvml.WithLibraryPath(library))
	if ret := lib.Init(); ret != nvml.SUCCESS {
		return int(ret)
	}
	fmt.Println("ready")
	switch role {
	case "count":
		fmt.Println(get(lib.DeviceGetCount()))
	case "idle":
		must(io.ReadAll(os.Stdin))
	case "churn":
		for device := get(lib.DeviceGetHandleByIndex(0)); ; {
			if err := cycle(device, 0); err != nil {
				return 1
			}
		}
	case "spin":
		collectBesideABusyLoop()
	case "threads":
		endThreadsUnderSignals(lib)
	}
	return 0
}

func (r rig) client(role, library string) *exec.Cmd {
	cmd := exec.CommandContext(r.t.Context(), must(os.Executable()), library)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// start runs a client, which has initialised NVML on return. Closing its input
// ends an idle one.
func (r rig) start(role string) (*exec.Cmd, io.Closer) {
	r.t.Helper()
	cmd := r.client(role, r.Library())
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	r.Must(cmd.Start())
	is(r.t, must(bufio.NewReader(stdout).ReadString('\n')), "ready\n")
	return cmd, stdin
}

// cycle creates and destroys a 1g MIG device.
func cycle(device nvml.Device, start int) error {
	gi, ret := createAt(device, oneSlice, start)
	if ret != nvml.SUCCESS {
		return ret
	}
	ci, ret := createCompute(gi, nvml.COMPUTE_INSTANCE_PROFILE_1_SLICE)
	if ret == nvml.SUCCESS {
		ret = ci.Destroy()
	}
	if ret == nvml.SUCCESS {
		ret = gi.Destroy()
	}
	if ret != nvml.SUCCESS {
		return ret
	}
	return nil
}

func TestKillAfterEachChange(t *testing.T) {
	for n, want := range map[int][2]int{1: {1, 0}, 2: {1, 1}, 3: {1, 0}, 4: {0, 0}} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			r := newRig(t, "H100-80GB:1+mig")
			r.Must(r.KillAfter(n))
			client, _ := r.start("churn")
			is(t, fmt.Sprint(client.Wait()), "signal: killed")

			g := r.GPU(0)
			is(t, [2]int{len(g.Instances), len(g.MIGDevices())}, want)
			is(t, r.Changes(), n)
			r.Must(cycle(r.device(0), 1))
		})
	}
}

func TestStateSurvivesKillsAtAnyMoment(t *testing.T) {
	r := newRig(t, "H100-80GB:1+mig")
	device := r.device(0)
	for round := range 25 {
		client, _ := r.start("churn")
		for range round {
			r.Must(cycle(device, 3))
		}
		r.Must(client.Process.Kill())
		is(t, fmt.Sprint(client.Wait()), "signal: killed")

		for _, gi := range r.GPU(0).Instances {
			must(os.Stat(filepath.Join(r.Root, "proc/driver/nvidia/capabilities/gpu0/mig/gi7/access")))
			r.Must(r.DestroyInstance(0, gi.ID))
		}
		r.Must(cycle(device, 0))
		is(t, len(must(os.ReadDir(filepath.Join(r.Root, "proc/driver/nvidia/capabilities/gpu0/mig")))), 0)
	}
}

func TestAnotherClientBlocksTheModeOnAmpereOnly(t *testing.T) {
	r := newRig(t, "A100-40GB:1,H100-80GB:1")
	client, stdin := r.start("idle")
	is(t, get(r.device(0).SetMigMode(1)), nvml.ERROR_IN_USE)
	is(t, get(r.device(1).SetMigMode(1)), nvml.SUCCESS)

	r.Must(errors.Join(stdin.Close(), client.Wait()))
	is(t, get(r.device(0).SetMigMode(1)), nvml.SUCCESS)
}

func BenchmarkQuery(b *testing.B) {
	device := newRig(b, "H100-80GB:1").device(0)
	for b.Loop() {
		get(device.GetMinorNumber())
	}
}

func BenchmarkCreateAndDestroy(b *testing.B) {
	r := newRig(b, "H100-80GB:1+mig")
	device := r.device(0)
	for b.Loop() {
		r.Must(cycle(device, 0))
	}
}
