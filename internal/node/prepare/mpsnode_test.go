package prepare

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/mps/supervisor"
	"github.com/kerf-gpu/kerf/internal/sim"
	simmps "github.com/kerf-gpu/kerf/internal/sim/mps"
	"github.com/kerf-gpu/kerf/internal/sim/rootfs"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

// mpsNode is a node that also runs kerf-mps.
type mpsNode struct {
	*node
	stopSupervisor func()
}

func newMPSNode(t *testing.T, boards string) *mpsNode {
	t.Helper()
	return newMPSNodeOn(t, sim.DriverVersion, boards)
}

func newMPSNodeOn(t *testing.T, driver, boards string) *mpsNode {
	t.Helper()
	n := &mpsNode{node: newNodeOf(t, simtest.NewOn(t, driver, boards))}
	n.startSupervisor()
	t.Cleanup(func() {
		n.stopSupervisor()
		for _, home := range n.homes() {
			n.Must(syscall.Unmount(string(n.mpsDir.Home(home)), syscall.MNT_DETACH))
		}
	})
	return n
}

func (n *mpsNode) startSupervisor() {
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), klog.Logger{}))
	ended := make(chan error, 1)
	go func() {
		ended <- supervisor.Run(ctx, supervisor.Config{Dir: n.mpsDir, HostRoot: n.Root, Hook: "/bin/true"})
	}()
	n.stopSupervisor = sync.OnceFunc(func() {
		cancel()
		n.Must(<-ended)
	})
	n.eventually("the supervisor", func() bool { return n.mpsDir.Available(ctx) == nil })
}

// share makes a claim whose first request states, and consumes, some capacities.
func (n *node) share(name, device, memory, compute string) *resourceapi.ResourceClaim {
	claim := n.claim(name, device)
	stated := map[resourceapi.QualifiedName]resource.Quantity{}
	consumed := map[resourceapi.QualifiedName]resource.Quantity{"memory": resource.MustParse("512Mi"), "compute": resource.MustParse("20")}
	for capacity, amount := range map[resourceapi.QualifiedName]string{"memory": memory, "compute": compute} {
		if amount != "" {
			stated[capacity], consumed[capacity] = resource.MustParse(amount), resource.MustParse(amount)
		}
	}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "r0", Exactly: &resourceapi.ExactDeviceRequest{Capacity: &resourceapi.CapacityRequirements{Requests: stated}}}}
	claim.Status.Allocation.Devices.Results[0].ConsumedCapacity = consumed
	return claim
}

func withMPS(claim *resourceapi.ResourceClaim, kind, mpsConfig string, requests ...string) *resourceapi.ResourceClaim {
	return configured(claim, resourceapi.AllocationConfigSourceClaim, kind, `{"strategy":"MPS","mpsConfig":{`+mpsConfig+`}}`, requests...)
}

// connect runs a client with the mounts and variables of one of a prepared claim's devices.
func (n *mpsNode) connect(claim *resourceapi.ResourceClaim, device int) (limits simmps.Limits, err error) {
	spec := n.container([]string{fmt.Sprintf("%s/claim=%s-%d", driver, claim.UID, device)})
	sources := map[string]string{}
	for _, mount := range spec.Mounts {
		sources[mount.Destination] = mount.Source
	}
	client := exec.Command("sh", "-c", `mount --bind "$0" /dev/shm && exec "$1" client 2>&1`, sources["/dev/shm"], filepath.Join(n.Root, rootfs.MPSControl))
	client.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	for _, variable := range spec.Process.Env {
		if name, value, _ := strings.Cut(variable, "="); sources[value] != "" {
			variable = name + "=" + sources[value]
		}
		client.Env = append(client.Env, variable)
	}
	output, err := client.CombinedOutput()
	if err != nil {
		return limits, fmt.Errorf("%w: %s", err, output)
	}
	return limits, json.Unmarshal(output, &limits)
}

// expectLimits checks a client's thread percentage, and its MiB on each device.
func (n *mpsNode) expectLimits(claim *resourceapi.ResourceClaim, device int, percentage float64, memory ...int) {
	n.t.Helper()
	limits, err := n.connect(claim, device)
	n.Must(err)
	var got []int
	for _, device := range limits.Devices {
		got = append(got, device.MemoryMiB)
	}
	if limits.ThreadPercentage != percentage || !slices.Equal(got, memory) {
		n.t.Fatalf("a client of %s has %g%% and %v MiB, want %g%% and %v MiB", claim.Name, limits.ThreadPercentage, got, percentage, memory)
	}
}

// awaitDaemon waits until a server other than the given one holds GPU 0 and has its limits.
func (n *mpsNode) awaitDaemon(claim *resourceapi.ResourceClaim, old []int) {
	n.t.Helper()
	n.eventually("a new server", func() bool {
		now := n.servers()
		return len(now) == 1 && !slices.Equal(now, old)
	})
	n.prepare(claim)
}

// servers returns the PIDs of the processes on the GPUs.
func (n *mpsNode) servers() (pids []int) {
	for _, g := range n.State().GPUs {
		for _, process := range g.Processes {
			pids = append(pids, process.PID)
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

func (n *mpsNode) homes() (names []string) {
	entries, err := os.ReadDir(n.mpsDir.Homes())
	n.Must(err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (n *mpsNode) killDaemon() {
	text, err := os.ReadFile(filepath.Join(n.mpsDir.Home(n.homes()[0]).Pipes(), "nvidia-cuda-mps-control.pid"))
	n.Must(err)
	pid, err := strconv.Atoi(string(text))
	n.Must(err)
	n.Must(syscall.Kill(pid, syscall.SIGKILL))
}

// expectNoMPS does not wait: daemons must be gone by the time a release returns.
func (n *mpsNode) expectNoMPS(gpus ...string) {
	n.t.Helper()
	requests, err := n.mpsDir.Claims()
	n.Must(err)
	if len(requests)+len(n.homes())+len(n.servers()) > 0 {
		n.t.Fatalf("left are the requests %v, the homes %v and the servers %v", requests, n.homes(), n.servers())
	}
	n.expectClean(gpus...)
}

func (n *mpsNode) expectServers(want []int) {
	n.t.Helper()
	if diff := cmp.Diff(want, n.servers()); diff != "" {
		n.t.Fatalf("the servers differ:\n%s", diff)
	}
}
