package prepare

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/mps"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/node/state"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

const (
	driver = "gpu.nvidia.com"
	pool   = "node"
)

func TestMain(m *testing.M) { simtest.Main(m) }

// node is a Preparer on simulated GPUs and a disk that outlives its restarts.
type node struct {
	*Preparer
	*simtest.Machine
	t          *testing.T
	dir        string
	api        *fake.Clientset
	driverRoot string
	mpsDir     mps.Directory
	// deadline is long, so that a busy machine is not taken for a hung GPU.
	deadline time.Duration
	repairs  []string
	stop     func()
}

func newNode(t *testing.T, boards string) *node {
	t.Helper()
	return newNodeOf(t, simtest.New(t, boards))
}

func newNodeOf(t *testing.T, machine *simtest.Machine) *node {
	t.Helper()
	n := &node{Machine: machine, t: t, dir: t.TempDir(), api: fake.NewClientset(), deadline: time.Minute}
	n.driverRoot, n.mpsDir = n.Root, mps.Directory(t.TempDir())
	n.start()
	t.Cleanup(func() {
		n.Must(n.ClearFaults())
		n.stop()
	})
	return n
}

type nobody struct{}

func (nobody) Prepared(record.Claim, error) {}
func (nobody) Releasing(record.Claim)       {}

func (n *node) path(elements ...string) string {
	return filepath.Join(n.dir, filepath.Join(elements...))
}

func (n *node) start() {
	n.t.Helper()
	specs, err := claimspec.Open(n.path("cdi"), driver)
	n.Must(err)
	stored, err := state.Open(n.path("state"), specs.Backups())
	n.Must(err)
	monitor, _, err := health.Open(n.path("faults"), health.Rules{Quiet: time.Hour})
	n.Must(err)
	gpus := inventory.New(inventory.Config{
		HostRoot: "/", DriverRoot: n.driverRoot, HookPath: "/hook", Journal: stored.Journal, Health: monitor,
		Want:    func(g *gpu.GPU) carve.Want { return carve.Want{Held: stored.Reservations.Held(g.UUID), Profiles: true} },
		Changed: func() {}, Interval: 100 * time.Millisecond, Deadline: n.deadline,
	})
	n.repairs = stored.Repairs
	n.Preparer = &Preparer{
		Driver: driver, Pool: pool, Inventory: gpus, Reservations: stored.Reservations, Specs: specs, MPS: n.mpsDir,
		Claims: n.api.ResourceV1(), Core: n.api.CoreV1(), Proc: "/proc", Patience: time.Second, Observer: nobody{},
		Occupied: func(*inventory.ManagedGPU, gpu.Device) string { return "" },
	}
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), klog.Logger{}))
	ended := make(chan error, 1)
	go func() { ended <- gpus.Run(ctx) }()
	n.stop = func() {
		cancel()
		n.Must(<-ended)
	}
	n.eventually("the first scan", func() bool { return gpus.Snapshot().Scanned })
}

// restart stops the plugin, lets something happen, and starts it again.
func (n *node) restart(meanwhile func()) {
	n.t.Helper()
	n.stop()
	meanwhile()
	n.start()
}

func (n *node) eventually(what string, done func() bool) {
	n.t.Helper()
	err := wait.PollUntilContextTimeout(n.t.Context(), 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		n.t.Fatalf("waiting for %s: %v; the GPUs are %q", what, err, n.hardware())
	}
}

// claim allocates devices such as "0/gpu", "1/shared" and "0/1g.10gb@6", one
// for each of the requests r0, r1 and so on.
func (n *node) claim(name string, devices ...string) *resourceapi.ResourceClaim {
	n.t.Helper()
	claim := &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID("uid-" + name)},
		Status:     resourceapi.ResourceClaimStatus{Allocation: &resourceapi.AllocationResult{}},
	}
	for i, device := range devices {
		claim.Status.Allocation.Devices.Results = append(claim.Status.Allocation.Devices.Results,
			resourceapi.DeviceRequestAllocationResult{Request: fmt.Sprint("r", i), Driver: driver, Pool: pool, Device: n.deviceName(device)})
	}
	n.Must(n.api.Tracker().Add(claim))
	return claim
}

func (n *node) deviceName(device string) string {
	n.t.Helper()
	managed, ok := n.Inventory.ByUUID(n.GPU(int(device[0] - '0')).UUID)
	if !ok {
		n.t.Fatalf("the GPU of %s was not found", device)
	}
	for _, p := range managed.GPU().Partitions() {
		if device[2:] == fmt.Sprintf("%s@%d", p.Profile, p.Start) {
			return managed.GPU().DeviceName(gpu.Device{Form: gpu.MIG, Partition: p})
		}
	}
	return managed.GPU().DeviceName(gpu.Device{Form: gpu.Form(device[2:])})
}

func configured(claim *resourceapi.ResourceClaim, source resourceapi.AllocationConfigSource, kind, sharing string, requests ...string) *resourceapi.ResourceClaim {
	raw := `{"apiVersion":"resource.nvidia.com/v1beta1","kind":"` + kind + `","sharing":` + sharing + `}`
	claim.Status.Allocation.Devices.Config = append(claim.Status.Allocation.Devices.Config, resourceapi.DeviceAllocationConfiguration{
		Source: source, Requests: requests,
		DeviceConfiguration: resourceapi.DeviceConfiguration{Opaque: &resourceapi.OpaqueDeviceConfiguration{
			Driver: driver, Parameters: runtime.RawExtension{Raw: json.RawMessage(raw)},
		}},
	})
	return claim
}

func interval(name string) string {
	return `{"strategy":"TimeSlicing","timeSlicingConfig":{"interval":"` + name + `"}}`
}

func withInterval(claim *resourceapi.ResourceClaim, name string) *resourceapi.ResourceClaim {
	return configured(claim, resourceapi.AllocationConfigSourceClaim, "GpuConfig", interval(name))
}

func (n *node) prepare(claims ...*resourceapi.ResourceClaim) {
	n.t.Helper()
	for _, claim := range claims {
		if _, err := n.Prepare(n.t.Context(), claim); err != nil {
			n.t.Fatalf("Prepare %s: %v", claim.Name, err)
		}
	}
}

func (n *node) refuses(claim *resourceapi.ResourceClaim, mentions ...string) {
	n.t.Helper()
	_, err := n.Prepare(n.t.Context(), claim)
	for _, want := range mentions {
		if err == nil || !strings.Contains(err.Error(), want) {
			n.t.Fatalf("Prepare %s: got %v, want an error with %q", claim.Name, err, want)
		}
	}
}

func (n *node) unprepare(claims ...*resourceapi.ResourceClaim) {
	n.t.Helper()
	for _, claim := range claims {
		n.Must(n.Unprepare(n.t.Context(), string(claim.UID)))
	}
}

// hardware describes each GPU from the simulator's own state, as "off",
// "off Long" or "on 1g.10gb@6 3g.40gb@0(bare)".
func (n *node) hardware() []string {
	var gpus []string
	for _, g := range n.State().GPUs {
		words := []string{"off"}
		if g.MIG {
			words[0] = "on"
		}
		if g.PendingMIG != g.MIG {
			words = append(words, "pending")
		}
		if g.TimeSlice != 0 {
			words = append(words, g.TimeSlice.String())
		}
		if g.ComputeMode != 0 {
			words = append(words, g.ComputeMode.String())
		}
		var instances []string
		for _, instance := range g.Instances {
			text := fmt.Sprintf("%s@%d", instance.Profile, instance.Start)
			if len(instance.Compute) == 0 {
				text += "(bare)"
			}
			instances = append(instances, text)
		}
		slices.Sort(instances)
		gpus = append(gpus, strings.Join(append(words, instances...), " "))
	}
	return gpus
}

func (n *node) expect(want ...string) {
	n.t.Helper()
	if diff := cmp.Diff(want, n.hardware()); diff != "" {
		n.t.Fatalf("the GPUs differ:\n%s", diff)
	}
}

func (n *node) await(want ...string) {
	n.t.Helper()
	n.eventually(fmt.Sprintf("%q", want), func() bool { return slices.Equal(want, n.hardware()) })
}

// expectClean waits for the GPUs to be as given, and checks that no file of a claim is left.
func (n *node) expectClean(want ...string) {
	n.t.Helper()
	n.await(want...)
	for _, g := range n.State().GPUs {
		if managed, ok := n.Inventory.ByUUID(g.UUID); ok {
			_, err := managed.Sync(n.t.Context())
			n.Must(err)
		}
	}
	var left []string
	n.Must(filepath.WalkDir(n.dir, func(path string, entry fs.DirEntry, err error) error {
		aboutHardware := slices.Contains([]string{n.path("state", "links"), n.path("state", "profiles")}, filepath.Dir(path))
		if err == nil && !entry.IsDir() && !strings.HasSuffix(path, ".damaged") && !aboutHardware {
			left = append(left, path)
		}
		return err
	}))
	if diff := cmp.Diff([]string{}, left, cmpopts.EquateEmpty()); diff != "" {
		n.t.Errorf("files are left:\n%s", diff)
	}
}
