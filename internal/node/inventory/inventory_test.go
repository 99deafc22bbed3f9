package inventory

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// idleGPU has nothing to change. Reading it fails with err.
type idleGPU struct {
	carve.Hardware
	described *gpu.GPU
	err       error
}

func (g idleGPU) Layout() (gpu.Layout, error) { return gpu.Layout{}, g.err }
func (g idleGPU) Description() *gpu.GPU       { return g.described }
func (idleGPU) Fabric() (gpu.Fabric, error)   { return gpu.FabricNone, nil }

// manage adds the GPU at an address, and waits until it has been read.
func (i *Inventory) manage(t *testing.T, index int, address string, readErr error) {
	t.Helper()
	g := &gpu.GPU{Index: index, UUID: "GPU-" + address, PCIBusID: address}
	carver := carve.NewCarver(g, idleGPU{described: g, err: readErr}, nil, record.Changes{}, clock.RealClock{}, carve.Log{})
	worker := carve.NewWorker(carver, carve.WorkerConfig{
		Want: func(*gpu.GPU) carve.Want { return carve.Want{} }, Changed: func() {}, Interval: time.Hour, Deadline: time.Hour,
	})
	go worker.Run(t.Context())
	if _, err := worker.Sync(t.Context()); err != nil {
		t.Fatal(err)
	}
	i.gpus[g.UUID] = &ManagedGPU{Worker: worker, health: new(health.Monitor).Watch(g.UUID, "")}
}

func TestWhatASnapshotReports(t *testing.T) {
	type result struct {
		// GPUs have their NVLink groups, and Unreadable only its subjects.
		GPUs, Unreadable []string
		Missing          int
	}
	broken, both := errors.New("broken"), []string{"a in GPU-a", "b in GPU-b"}
	for name, test := range map[string]struct {
		starting bool
		readErr  error
		probes   map[int]error
		onBus    []string
		links    map[string]string
		want     result
	}{
		"by address":                      {onBus: []string{"a", "b"}, want: result{GPUs: both}},
		"linked":                          {links: map[string]string{"GPU-b": "GPU-a"}, want: result{GPUs: []string{"a in GPU-a", "b in GPU-a"}}},
		"a failed probe":                  {probes: map[int]error{2: broken}, want: result{both, []string{"GPU 2"}, 1}},
		"a failed probe of a managed GPU": {probes: map[int]error{0: broken}, want: result{GPUs: both}},
		"only on the bus":                 {onBus: []string{"c"}, want: result{both, []string{"the GPU at c"}, 1}},
		"named twice and counted once":    {probes: map[int]error{2: broken}, onBus: []string{"c"}, want: result{both, []string{"GPU 2", "the GPU at c"}, 1}},
		"no blame during the first scan":  {starting: true, probes: map[int]error{2: broken}, onBus: []string{"c"}, want: result{GPUs: both}},
		"lost before it was read":         {readErr: gpu.ErrLost, want: result{both[:1], []string{"GPU 0"}, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			i := New(Config{})
			i.scanned, i.probes, i.onBus, i.links = !test.starting, test.probes, test.onBus, test.links
			i.manage(t, 0, "b", test.readErr)
			i.manage(t, 1, "a", nil)
			snapshot := i.Snapshot()
			got := result{Missing: snapshot.Missing}
			for _, seen := range snapshot.GPUs {
				got.GPUs = append(got.GPUs, seen.GPU.PCIBusID+" in "+seen.GPU.NVLinkGroup)
			}
			for _, err := range snapshot.Unreadable {
				subject, _, _ := strings.Cut(strings.Replace(err.Error(), " is on", ":", 1), ":")
				got.Unreadable = append(got.Unreadable, subject)
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAnUnknownDeviceIsBlamedOnTheNodesProblem(t *testing.T) {
	i := New(Config{})
	i.manage(t, 0, "a", nil)
	if managed, err := i.ByDevice("gpu-a-shared"); err != nil || managed.GPU().UUID != "GPU-a" {
		t.Errorf("a device of the node: %v", err)
	}
	if _, err := i.ByDevice("gpu-b"); !errors.Is(err, errStarting) {
		t.Errorf("a device that it lacks: %v", err)
	}
}
