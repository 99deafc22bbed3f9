package usage

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/mps"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/prepare"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/node/state"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

const driver = "gpu.nvidia.com"

func TestMain(m *testing.M) { simtest.Main(m) }

// node is a Tracker behind a real Preparer on simulated GPUs. Its processes
// exist only in the simulator and in a proc tree of its own.
type node struct {
	*simtest.Machine
	t        *testing.T
	dir      string
	api      *fake.Clientset
	tracker  *Tracker
	preparer *prepare.Preparer
	stop     func()
	lastPID  int
}

func newNode(t *testing.T, boards string) *node {
	t.Helper()
	n := &node{Machine: simtest.New(t, boards), t: t, dir: t.TempDir(), api: fake.NewClientset()}
	n.start()
	t.Cleanup(func() {
		n.Must(n.ClearFaults())
		n.stop()
	})
	return n
}

func (n *node) start() {
	n.t.Helper()
	specs, err := claimspec.Open(filepath.Join(n.dir, "cdi"), driver)
	n.Must(err)
	stored, err := state.Open(filepath.Join(n.dir, "state"), specs.Backups())
	n.Must(err)
	monitor, _, err := health.Open(filepath.Join(n.dir, "faults"), health.Rules{Quiet: time.Hour})
	n.Must(err)
	tracker := NewTracker(Config{Interval: 120 * time.Millisecond, HostRoot: n.dir, DCGM: true, Clock: clock.RealClock{}}, stored.Reservations.Claims())
	gpus := inventory.New(inventory.Config{
		HostRoot: "/", DriverRoot: n.Root, HookPath: "/hook", Journal: stored.Journal, Health: monitor,
		Want: func(g *gpu.GPU) carve.Want { return carve.Want{Held: stored.Reservations.Held(g.UUID)} },
		Sample: func(ctx context.Context, g func() *gpu.GPU, meter *nvidia.Meter, layout func() gpu.Layout) {
			tracker.Watch(ctx, g, meter, layout)
		},
		Changed: func() {}, Interval: 50 * time.Millisecond, Deadline: time.Minute,
	})
	n.tracker, n.preparer = tracker, &prepare.Preparer{
		Driver: driver, Pool: "node", Inventory: gpus, Reservations: stored.Reservations, Specs: specs, MPS: mps.Directory(n.dir),
		Claims: n.api.ResourceV1(), Proc: "/proc", Patience: time.Second, Observer: n,
		Occupied: func(*inventory.ManagedGPU, gpu.Device) string { return "" },
	}
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), klog.Logger{}))
	ended := make(chan error, 1)
	go func() { ended <- gpus.Run(ctx) }()
	n.stop = func() {
		cancel()
		n.Must(<-ended)
	}
	n.eventually(func() error {
		if !gpus.Snapshot().Scanned {
			return errors.New("no scan")
		}
		return nil
	})
}

func (n *node) Prepared(claim record.Claim, _ error) {
	held, _ := n.preparer.Reservations.Claim(claim.UID)
	n.tracker.Hold(held)
}

func (n *node) Releasing(claim record.Claim) { n.tracker.Release(claim.UID) }

func (n *node) eventually(check func() error) {
	n.t.Helper()
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(start) > 30*time.Second {
			n.t.Fatal(err)
		}
	}
}

func uidOf(name string) string {
	return fmt.Sprintf("%08x-0000-4000-8000-0123456789ab", crc32.ChecksumIEEE([]byte(name)))
}

// device finds one such as "0/gpu", "1/shared" or "0/1g.10gb@6".
func (n *node) device(name string) (*gpu.GPU, gpu.Device) {
	offering, _ := n.preparer.Inventory.ByUUID(n.GPU(int(name[0] - '0')).UUID)
	for _, p := range offering.GPU().Partitions() {
		if name[2:] == fmt.Sprintf("%s@%d", p.Profile, p.Start) {
			return offering.GPU(), gpu.Device{Form: gpu.MIG, Partition: p}
		}
	}
	return offering.GPU(), gpu.Device{Form: gpu.Form(name[2:])}
}

// prepare gives a claim a device. A share is a quarter of the compute and 10 GiB.
func (n *node) prepare(name, device string, pods ...string) *resourceapi.ResourceClaim {
	n.t.Helper()
	g, d := n.device(device)
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(uidOf(name))}}
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{{
		Request: "r", Driver: driver, Pool: "node", Device: g.DeviceName(d),
		ConsumedCapacity: map[resourceapi.QualifiedName]resource.Quantity{"compute": resource.MustParse("250"), "memory": resource.MustParse("10Gi")},
	}}}}
	reserve(claim, pods...)
	_, err := n.preparer.Prepare(n.t.Context(), claim)
	n.Must(err)
	return claim
}

func reserve(claim *resourceapi.ResourceClaim, pods ...string) {
	claim.Status.ReservedFor = nil
	for _, pod := range pods {
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourceapi.ResourceClaimConsumerReference{Resource: "pods", Name: pod, UID: types.UID(uidOf(pod))})
	}
}

func (n *node) unprepare(name string) {
	n.t.Helper()
	n.Must(n.preparer.Unprepare(n.t.Context(), uidOf(name)))
}

func (n *node) write(path, content string) {
	n.t.Helper()
	path = filepath.Join(n.dir, path)
	n.Must(os.MkdirAll(filepath.Dir(path), 0o755))
	n.Must(os.WriteFile(path, []byte(content), 0o644))
}

// run starts a process of a pod, in a container that was given the claims, and returns its PID.
func (n *node) run(pod, device string, process sim.Process, claims ...string) int {
	n.t.Helper()
	n.lastPID++
	process.PID = n.lastPID
	id := fmt.Sprintf("%064x", process.PID)
	n.write(fmt.Sprintf("proc/%d/cgroup", process.PID), "0::/kubepods/burstable/pod"+uidOf(pod)+"/"+id+"\n")
	n.write("var/log/containers/"+pod+"_team_main-"+id+".log", "")
	var mounts strings.Builder
	for _, claim := range claims {
		fmt.Fprintf(&mounts, "9 8 0:5 /null /dev/kerf/%s ro,nosuid - tmpfs tmpfs rw\n", uidOf(claim))
	}
	n.write(fmt.Sprintf("proc/%d/mountinfo", process.PID), mounts.String())
	index, instance := int(device[0]-'0'), sim.WholeGPU
	for _, gi := range n.GPU(index).Instances {
		if device[2:] == fmt.Sprintf("%s@%d", gi.Profile, gi.Start) {
			instance = gi.ID
		}
	}
	n.Must(n.Hold(index, instance, process))
	return process.PID
}

func (n *node) conditions() map[string]Condition {
	conditions := map[string]Condition{}
	for _, seen := range n.preparer.Inventory.Snapshot().GPUs {
		offering := supply.Offering{GPU: seen.GPU, MIGEnabled: seen.Own.RestingMIG(seen.Layout), Foreign: seen.Own.Foreign(seen.Layout)}
		conditions[seen.GPU.UUID] = Condition{Healthy: true, Offered: offering.Available(), Layout: seen.Layout}
	}
	return conditions
}

// absent is the value of a selector that matches no series.
var absent = math.Inf(-1)

// gather returns a function that adds up the series matching "NAME LABEL=VALUE ...".
func gather(t *testing.T, collector Collector) func(selector string) float64 {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	return func(selector string) float64 {
		words, sum := strings.Fields(selector), absent
		for _, family := range families {
			if family.GetName() != words[0] {
				continue
			}
			for _, metric := range family.GetMetric() {
				has := map[string]string{}
				for _, label := range metric.GetLabel() {
					has[label.GetName()] = label.GetValue()
				}
				matches := true
				for _, word := range words[1:] {
					name, value, _ := strings.Cut(word, "=")
					matches = matches && has[name] == value
				}
				if matches {
					sum = max(sum, 0) + metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
				}
			}
		}
		return sum
	}
}

func (n *node) scrape() func(string) float64 {
	n.t.Helper()
	return gather(n.t, Collector{Tracker: n.tracker, Node: "node", Conditions: n.conditions})
}

type values map[string]float64

// await waits for one scrape that has all the values, each within half a point.
func (n *node) await(want values) {
	n.t.Helper()
	n.eventually(func() error {
		sum := n.scrape()
		for selector, value := range want {
			if got := sum(selector); got != value && math.Abs(got-value) > 0.005 {
				return fmt.Errorf("%s is %v, want %v", selector, got, value)
			}
		}
		return nil
	})
}
