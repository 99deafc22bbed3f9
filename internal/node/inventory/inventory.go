// Package inventory finds the node's driver and GPUs for kerf-plugin, looks for
// new ones at intervals, and runs a carve.Worker and a health.Watch for each GPU.
package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/state"
)

// Config is what an Inventory needs.
type Config struct {
	// HostRoot is where the node's / is mounted. DriverRoot, if set, and
	// HookPath are paths on the node.
	HostRoot, DriverRoot, HookPath string
	// HooksErr, if set, says why HookPath, or the start hook beside it, is not there.
	HooksErr func() error

	Journal *state.Journal
	Health  *health.Monitor
	Want    func(*gpu.GPU) carve.Want
	// Claims, if set, names in the log the claims for which a GPU was changed.
	Claims func(*gpu.GPU, []gpu.Use) []string
	// Sample, if set, runs for each GPU until the GPU or the inventory goes.
	Sample func(ctx context.Context, describe func() *gpu.GPU, meter *nvidia.Meter, layout func() gpu.Layout)
	// Changed is called whenever a Snapshot may differ. It must not block.
	Changed func()
	// Interval is the time between scans, and Deadline the time after which a
	// GPU that has not answered counts as hung.
	Interval, Deadline time.Duration
}

// Inventory is the set of GPUs found so far. A GPU that is lost stays in it.
type Inventory struct {
	config Config
	// calls counts the goroutines that may be inside the driver.
	calls sync.WaitGroup

	mu     sync.RWMutex
	gpus   map[string]*ManagedGPU
	links  map[string]string
	domain gpu.Domain
	probes map[int]error
	// onBus are the PCI addresses at which a GPU is expected.
	onBus []string
	// root is the driver's, as a path on the node.
	root    string
	problem error
	scanned bool
}

var errStarting = errors.New("the GPUs have not been discovered yet")

// New returns an inventory that stays empty until Run.
func New(config Config) *Inventory {
	return &Inventory{config: config, gpus: map[string]*ManagedGPU{}, probes: map[int]error{}, problem: errStarting}
}

// ByUUID finds a GPU.
func (i *Inventory) ByUUID(uuid string) (*ManagedGPU, bool) {
	i.mu.RLock()
	defer i.mu.RUnlock()
	managed, ok := i.gpus[uuid]
	return managed, ok
}

// ByDevice finds the GPU that a device name belongs to.
func (i *Inventory) ByDevice(name string) (*ManagedGPU, error) {
	i.mu.RLock()
	defer i.mu.RUnlock()
	for _, managed := range i.gpus {
		if managed.GPU().Owns(name) {
			return managed, nil
		}
	}
	return nil, fmt.Errorf("device %s is not on this node: %w", name,
		cmp.Or(i.problem, errors.New("NVML lists no GPU at its PCI address; check nvidia-smi")))
}

// Snapshot is the node's GPUs at one moment.
type Snapshot struct {
	// Scanned says that discovery has had its first chance at every GPU.
	Scanned bool
	// DriverRoot is a path on the node, or empty until the driver is found.
	DriverRoot string
	// Problem is why there are no GPUs. Unreadable lists single GPUs that
	// could not be described.
	Problem    error
	Unreadable []error
	// Missing counts the GPUs behind Unreadable, which may name one twice.
	Missing int
	GPUs    []Seen
	Domain  gpu.Domain
}

// Seen is a GPU and its last known state.
type Seen struct {
	GPU *gpu.GPU
	carve.Status
	Health health.State
	// Unusable is why no container could be given the GPU, or nil.
	Unusable error
}

// Snapshot lists the GPUs that have been read, by PCI address. It does not
// wait for the hardware.
func (i *Inventory) Snapshot() Snapshot {
	i.mu.RLock()
	defer i.mu.RUnlock()
	snapshot := Snapshot{Scanned: i.scanned, DriverRoot: i.root, Problem: i.problem, Domain: i.domain}
	known := map[int]bool{}
	for _, managed := range i.gpus {
		known[managed.GPU().Index] = true
	}
	for _, index := range slices.Sorted(maps.Keys(i.probes)) {
		// A GPU that has a worker is reported through its status.
		if err := i.probes[index]; err != nil && i.scanned && !known[index] {
			snapshot.Unreadable = append(snapshot.Unreadable, fmt.Errorf("GPU %d: %w", index, err))
		}
	}
	for _, managed := range i.gpus {
		switch status := managed.Status(); {
		case status.Seen:
			snapshot.GPUs = append(snapshot.GPUs, Seen{GPU: linked(managed.GPU(), i.links), Status: status, Health: managed.health.State(), Unusable: managed.unusable})
		case len(status.Refused) > 0:
			snapshot.Unreadable = append(snapshot.Unreadable, fmt.Errorf("GPU %d: %w", managed.GPU().Index, status.Refused[0]))
		}
	}
	slices.SortFunc(snapshot.GPUs, byAddress)
	unlisted := len(snapshot.Unreadable)
	if i.scanned {
		snapshot.addUndescribed(i.onBus)
	}
	snapshot.Missing = max(snapshot.Missing, unlisted)
	return snapshot
}

// addUndescribed reports the GPUs on the PCI bus that the snapshot lacks.
func (s *Snapshot) addUndescribed(onBus []string) {
	for _, address := range onBus {
		if !slices.ContainsFunc(s.GPUs, func(seen Seen) bool { return seen.GPU.PCIBusID == address }) {
			s.Unreadable = append(s.Unreadable, fmt.Errorf("the GPU at %s is on the PCI bus, but NVML has not described it; check nvidia-smi and the kernel's log", address))
			s.Missing++
		}
	}
}

// All returns every GPU, in no order.
func (i *Inventory) All() []*ManagedGPU {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return slices.Collect(maps.Values(i.gpus))
}

// BootID is that of the node now. It is empty until a GPU has been found.
func (i *Inventory) BootID() string {
	if gpus := i.All(); len(gpus) > 0 {
		return gpus[0].editor.BootID()
	}
	return ""
}

func (i *Inventory) update(change func()) {
	i.mu.Lock()
	change()
	i.mu.Unlock()
	i.config.Changed()
}

func linked(g *gpu.GPU, groups map[string]string) *gpu.GPU {
	withGroup := *g
	withGroup.NVLinkGroup = cmp.Or(groups[g.UUID], g.UUID)
	return &withGroup
}

func byAddress(a, b Seen) int {
	return cmp.Compare(a.GPU.PCIBusID, b.GPU.PCIBusID)
}
