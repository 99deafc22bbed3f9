package sim_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/cli"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

func playWorker(args string) int {
	cmd := cli.New()
	cmd.SetArgs(strings.Fields(args))
	if err := cmd.Execute(); err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

// work starts kerf-sim work in a PID namespace of its own, and checks its first line.
func (r rig) work(args, want string) *exec.Cmd {
	r.t.Helper()
	cmd := r.client("work", "work --root "+r.Root+" "+args)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	stdout := must(cmd.StdoutPipe())
	cmd.Stderr = os.Stderr
	r.Must(cmd.Start())
	r.t.Cleanup(func() { _ = cmd.Wait() })
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); !strings.Contains(line, want) {
		r.t.Fatalf("work %s: printed %q, want %q", args, line, want)
	}
	return cmd
}

func busyByPID(device nvml.Device) map[int]int {
	busy := map[int]int{}
	for _, sample := range get(device.GetProcessUtilization(0)) {
		busy[int(sample.Pid)] = int(sample.SmUtil)
	}
	return busy
}

func TestWorkersShareAGPUUntilTheyDie(t *testing.T) {
	r := newRig(t, "L4:2")
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	r.Must(free.Close())
	on, address := "--device "+r.GPU(1).UUID, free.Addr().String()
	a := r.work(on+" --busy 10 --memory-busy 7 --memory 20000 --listen "+address, "Working")
	b := r.work(on+" --busy 30 --memory 1000", "Working")
	r.work(on+" --memory 3000", "1778 MiB free")
	r.work(on+" --busy 101", "from 0 to 100")
	device := get(r.DeviceGetHandleByIndex(1))
	is(t, fmt.Sprint(busyByPID(device)), fmt.Sprint(map[int]int{a.Process.Pid: 10, b.Process.Pid: 30}))
	is(t, get(device.GetUtilizationRates()), nvml.Utilization{Gpu: 40, Memory: 7})
	is(t, get(device.GetTemperature(nvml.TEMPERATURE_GPU)), 50)
	is(t, len(r.GPU(0).Processes), 0)

	for _, step := range []struct {
		form   string
		status int
	}{{"busy=90&waiting=4&memory=21700", 200}, {"busy=5&memory=23000", 400}, {"bsuy=5", 400}, {"kv-cache=50", 400}} {
		response, err := http.Post("http://"+address+"/load?"+step.form, "", nil)
		r.Must(err)
		r.Must(response.Body.Close())
		is(t, response.StatusCode, step.status)
	}
	is(t, fmt.Sprint(busyByPID(device)), fmt.Sprint(map[int]int{a.Process.Pid: 75, b.Process.Pid: 25}))
	response, err := http.Get("http://" + address + "/metrics")
	r.Must(err)
	defer response.Body.Close()
	is(t, strings.Contains(string(must(io.ReadAll(response.Body))), `model_name="kerf-sim"} 4`), true)

	r.Must(a.Process.Kill())
	_ = a.Wait()
	is(t, get(device.GetMemoryInfo_v2()).Used, 1000<<20)
}

func TestAWorkerBlocksADestroyWhileItLives(t *testing.T) {
	r := newRig(t, "H100-80GB:1+mig")
	gi := must(r.CreateInstance(0, "1g.10gb", 6))
	worker := r.work("--busy 50", "Working on MIG-")
	is(t, hardware.Code(r.DestroyInstance(0, gi.ID)), hardware.ErrInUse)
	// This stores the process in the state, which must not keep it alive.
	must(r.CreateInstance(0, "1g.10gb", 0))
	r.Must(worker.Process.Kill())
	_ = worker.Wait()
	r.Must(r.DestroyInstance(0, gi.ID))
}

func TestAWorkerEndsWithAReset(t *testing.T) {
	r := newRig(t, "L4:1")
	worker := r.work("--busy 50", "Working")
	r.Must(r.ResetGPU(0))
	is(t, worker.Wait() != nil, true)
}

func TestMPSClientsHaveMemoryAndTheirServerHasTheirWork(t *testing.T) {
	r := newRig(t, "L4:1")
	r.Must(r.SetComputeMode(0, hardware.ComputeExclusiveProcess))
	client := sim.Process{PID: 2, MPS: sim.MPSClient, Utilization: 20, EncoderUtilization: 5, MemoryMiB: 100}
	is(t, hardware.Code(r.Hold(0, sim.WholeGPU, client)), hardware.ErrNotFound)
	r.Must(r.Hold(0, sim.WholeGPU, sim.Process{PID: 1, MPS: sim.MPSServer}))
	r.Must(r.Hold(0, sim.WholeGPU, client))
	device := get(r.DeviceGetHandleByIndex(0))
	is(t, fmt.Sprint(busyByPID(device)), "map[1:20]")
	is(t, len(get(device.GetComputeRunningProcesses())), 2)
	is(t, get(device.GetMPSComputeRunningProcesses())[0].UsedGpuMemory, 100<<20)
	encoder, _, ret := device.GetEncoderUtilization()
	is(t, get(encoder, ret), 5)
	is(t, get(device.GetClockInfo(nvml.CLOCK_SM)), 1410)
}
