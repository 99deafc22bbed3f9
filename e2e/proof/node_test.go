package proof

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/rig"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

var patience = flag.Duration("patience", time.Minute, "how long to wait for what must happen; only a failing test waits that long")

// node is a rig together with what must be true of it.
type node struct {
	*rig.Rig
	t        *testing.T
	tripwire *tripwire
	plugin   *rig.Plugin
	kill     func()

	boards []*board
	claims []*claim

	mu      sync.Mutex
	history []string
}

// board is what the test expects of one GPU.
type board struct {
	// GPU is the state in which its operator keeps it.
	sim.GPU
	// modes and intervals are those in which Kerf may leave it. Each has one
	// member, until something other than Kerf makes the old value unknowable.
	modes     sets.Set[bool]
	intervals sets.Set[hardware.TimeSlice]
	foreign   []sim.Instance
	// troubled excuses refusals: the GPU is lost, busy or returns errors.
	troubled bool
}

func newBoard(g sim.GPU) *board {
	return &board{GPU: g, modes: sets.New(g.MIG), intervals: sets.New(g.TimeSlice), foreign: g.Instances}
}

func (b *board) partition(profile string, start int) device {
	return device{b.Index, partition, profile, start, b.Board().ProfileNamed(profile).Size}
}

// newNode takes the GPUs as the operator leaves them, and starts no plugin.
func newNode(t *testing.T, gpus string, operator func(*rig.Rig)) *node {
	r := rig.New(t, gpus)
	operator(r)
	n := &node{Rig: r, t: t, tripwire: &tripwire{t: t, rig: r}, kill: func() {}}
	for _, g := range r.GPUs() {
		n.boards = append(n.boards, newBoard(g))
	}
	r.Kubectl("label", "namespace", rig.Namespace, resourceapi.DRAAdminNamespaceLabelKey+"=true")
	n.SetSpec(n.plainSpec())
	n.Must(os.MkdirAll(n.podsDir(), 0o750))
	t.Cleanup(func() {
		n.kill()
		if t.Failed() {
			n.explain()
		}
	})
	return n
}

// plainSpec is the plan of a controller that has nothing to hint at.
func (n *node) plainSpec() (spec v1alpha1.GPUNodeSpec) {
	for _, b := range n.boards {
		spec.GPUs = append(spec.GPUs, v1alpha1.GPUPlan{UUID: b.UUID})
	}
	return spec
}

func (n *node) start(flags ...string) {
	n.note("start %v", flags)
	// The search for rivals would look at the machine that runs the test.
	command := n.Command(append([]string{"--preflight=false", "--scan-interval=250ms"}, flags...)...)
	n.plugin, n.kill = n.tripwire.launch(command)
	n.Register(n.plugin, n.KubeletDir())
}

// startFirst waits until the plugin has learned and published its partitions,
// as a scheduler would, and has undone the switch of mode that learning takes.
func (n *node) startFirst() {
	n.start()
	n.Kubectl("wait", "--for=condition=Ready", "--timeout="+patience.String(), "gpunode/"+rig.Node)
	n.awaitRest(nil)
}

// stop kills the plugin if it still lives, and checks what it leaves behind.
func (n *node) stop() {
	n.kill()
	n.tripwire.set(nil)
	n.Must(n.Machine.KillAfter(0))
	n.check()
	gpus := n.GPUs()
	for _, c := range n.in(running) {
		n.Must(n.checkSpec(c, gpus))
	}
}

// allocate plays the scheduler, without its regard for other claims.
func (n *node) allocate(interval *hardware.TimeSlice, devices ...device) *claim {
	var configs []resourceapi.DeviceAllocationConfiguration
	if interval != nil {
		configs = append(configs, resourceapi.DeviceAllocationConfiguration{
			Source: resourceapi.AllocationConfigSourceClaim,
			DeviceConfiguration: resourceapi.DeviceConfiguration{Opaque: &resourceapi.OpaqueDeviceConfiguration{
				Driver: rig.Driver,
				Parameters: runtime.RawExtension{Raw: fmt.Appendf(nil, `{"apiVersion": "resource.nvidia.com/v1beta1", "kind": "GpuConfig",
					"sharing": {"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": %q}}}`, *interval)},
			}},
		})
	}
	c := &claim{object: n.Allocate(n.names(devices), configs...), devices: devices, interval: interval, phase: idle}
	n.claims = append(n.claims, c)
	return c
}

// assign makes a claim's allocation that of its devices and its share.
func (n *node) assign(c *claim) {
	names := n.names(c.devices)
	n.Reallocate(c.object, func(i int, result *resourceapi.DeviceRequestAllocationResult) {
		result.Device, result.ShareID, result.ConsumedCapacity = names[i], nil, nil
		if d := c.devices[i]; d.form == shared {
			result.ShareID = new(uuid.NewUUID())
			result.ConsumedCapacity = map[resourceapi.QualifiedName]resource.Quantity{
				"compute": *resource.NewQuantity(c.share.compute, resource.DecimalSI),
				"memory":  *resource.NewQuantity(int64(n.boards[d.gpu].Board().MemoryMiB)*c.share.memory/1000<<20, resource.BinarySI),
			}
		}
	})
}

// podsDir is the kubelet's, as the plugin finds it under the node's root.
func (n *node) podsDir() string { return filepath.Join(n.Dir, n.KubeletDir(), "pods") }

func (n *node) names(devices []device) (names []string) {
	for _, d := range devices {
		names = append(names, rig.DeviceName(n.boards[d.gpu].GPU, d.name()))
	}
	return names
}

func (n *node) in(phases ...phase) (claims []*claim) {
	for _, c := range n.claims {
		if slices.Contains(phases, c.phase) {
			claims = append(claims, c)
		}
	}
	return claims
}

// prepare returns the call's error. A wrong answer fails the test. Calls for
// different claims may run at once.
func (n *node) prepare(c *claim) error {
	ctx, cancel := context.WithTimeout(n.t.Context(), *patience)
	defer cancel()
	err := n.plugin.Prepare(ctx, c.object)
	n.note("Prepare %s, %s: %v", c, c.phase, err)
	switch {
	case err == nil:
		if err := n.grant(c); err != nil {
			n.t.Errorf("%s was prepared, but %v", c, err)
		}
	case c.phase != idle:
	case !refused(err):
		c.enter(unsure)
	default:
		n.checkNoTrace(c)
	}
	return err
}

// unprepare is like prepare. Nothing excuses a refusal.
func (n *node) unprepare(c *claim) error {
	ctx, cancel := context.WithTimeout(n.t.Context(), *patience)
	defer cancel()
	c.enter(unsure)
	err := n.plugin.Unprepare(ctx, c.object)
	n.note("Unprepare %s: %v", c, err)
	switch {
	case err == nil:
		c.enter(idle)
		n.checkNoTrace(c)
	case refused(err):
		n.t.Errorf("Unprepare refused %s: %v", c, err)
	}
	return err
}

func refused(err error) bool {
	_, ok := errors.AsType[rig.RefusedError](err)
	return ok
}

func (n *node) eventually(check func() error) {
	n.t.Helper()
	deadline := time.Now().Add(*patience)
	for err := check(); err != nil; err = check() {
		if n.t.Failed() || time.Now().After(deadline) {
			n.t.Fatal(err)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (n *node) claimRecord(c *claim) string {
	return filepath.Join(n.StateDir(), "claims", string(c.object.UID)+".json")
}

func (n *node) gpuRecord(b *board) string {
	return filepath.Join(n.StateDir(), "gpus", b.UUID+".json")
}

func (n *node) spec(c *claim) string {
	return filepath.Join(n.CDIDir(), fmt.Sprintf("%s-claim_%s.json", rig.Driver, c.object.UID))
}

// note keeps the latest steps, for explain.
func (n *node) note(format string, args ...any) {
	const kept = 200
	n.mu.Lock()
	defer n.mu.Unlock()
	n.history = append(n.history[max(0, len(n.history)-kept):], fmt.Sprintf(format, args...))
}

func (n *node) explain() {
	log, _ := os.ReadFile(n.LogPath())
	n.t.Logf("The plugin's log ends:\n%s", log[max(0, len(log)-3000):])
	n.t.Logf("The last steps:\n%s", strings.Join(n.history, "\n"))
	for _, g := range n.GPUs() {
		record, _ := os.ReadFile(n.gpuRecord(n.boards[g.Index]))
		n.t.Logf("GPU %d: MIG %t, pending %t, interval %s, %v, record %s", g.Index, g.MIG, g.PendingMIG, g.TimeSlice, devicesOn(g), record)
	}
}

func devicesOn(g sim.GPU) (devices []device) {
	for _, instance := range g.Instances {
		devices = append(devices, deviceOf(g.Index, instance))
	}
	return devices
}
