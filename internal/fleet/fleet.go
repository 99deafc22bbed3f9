// Package fleet translates Kubernetes' objects for package placement. The scheduler,
// consolidation and the command line all read a cluster through it.
//
// ResourceSlices and allocations become a [Machine] for each node. A pod and its
// claims become a [Demand], and then [Options] or one placement.Request. Where the
// translation would not be exact, an [Unjudged] says why, and the claims are left
// to upstream, which here means Kubernetes' own allocator. [Options.Steer] makes
// that allocator arrive at the devices that placement has picked.
//
// A board is a model of GPU, with all the devices that one of them publishes. A GPU's
// identity is the attributes that differ between GPUs of a board, such as its UUID.
//
// Nothing here is safe for concurrent use.
package fleet

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/lru"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// maxSelectors is how many different requests are remembered.
const maxSelectors = 1024

// Fleet is one driver's GPUs in a cluster. It reads again only what has changed.
type Fleet struct {
	// GiveUp, if set, is asked before work on a selector. If it says yes, the error is OutOfTime.
	GiveUp func() bool
	// Reveal is for a caller that saves memory by caching slices with stand-ins for
	// UUIDs. It returns the true attributes of a node's device. Within a node, two
	// stand-ins must be equal exactly where the UUIDs are.
	Reveal func(node string, cached attributes) attributes

	driver   string
	features structured.Features
	cel      *cel.Cache

	slices    sets.Set[*resourceapi.ResourceSlice]
	allocated *structured.AllocatedState
	machines  map[string]*Machine
	foreign   foreignSlices
	// hasStraySlices says that some of the driver's devices belong to no one node.
	hasStraySlices bool
	openings       int

	boards    map[signature]*board
	published map[*placement.Hardware]*publishedGPU
	selectors *lru.Cache
	// expressions holds an *expression by its source.
	expressions *lru.Cache
}

// New returns an empty fleet. The features are those of the cluster's allocator.
func New(driver string, features structured.Features) *Fleet {
	return &Fleet{
		driver:    driver,
		features:  features,
		cel:       cel.NewCache(maxSelectors, celFeatures(features)),
		allocated: &structured.AllocatedState{},
		machines:  map[string]*Machine{},
		boards:    map[signature]*board{},
		published: map[*placement.Hardware]*publishedGPU{},
		selectors: lru.New(maxSelectors),

		expressions: lru.New(maxSelectors),
	}
}

// Update takes all slices and allocations, of any driver, and keeps them: the
// caller must not change them. A slice that is the same pointer is not read again.
func (f *Fleet) Update(all []*resourceapi.ResourceSlice, allocated *structured.AllocatedState) {
	if len(all) != f.slices.Len() || !f.slices.HasAll(all...) {
		f.readSlices(all)
	}
	f.SetAllocated(allocated)
}

// SetPool serves, in place of Update, a caller that cannot afford to keep the
// slices. It reads all of one node's and holds on to none, so that machine
// cannot Steer. Without slices of the driver's, the node is forgotten.
func (f *Fleet) SetPool(node string, onNode []*resourceapi.ResourceSlice) {
	_, replaced := f.machines[node]
	f.forget(node)
	pool := slices.DeleteFunc(slices.Clone(onNode), func(s *resourceapi.ResourceSlice) bool {
		return s.Spec.Driver != f.driver || s.Spec.Pool.Name != node
	})
	if len(pool) > 0 {
		machine := f.readPool(pool)
		machine.dropSlices()
		f.machines[node] = machine.holding(f.allocated)
	}
	if replaced {
		f.dropUnusedBoards()
	}
}

// SetAllocated takes and keeps all allocations.
func (f *Fleet) SetAllocated(allocated *structured.AllocatedState) {
	stale := f.poolsChanged(allocated)
	f.allocated = allocated
	for pool := range stale {
		if machine, known := f.machines[pool]; known {
			f.machines[pool] = machine.holding(allocated)
			if f.machines[pool].hasMoreRoomThan(machine) {
				f.openings++
			}
		}
	}
}

// Openings counts the updates that may have made room somewhere.
func (f *Fleet) Openings() int { return f.openings }

// Machine returns a node's GPUs, which may be none.
func (f *Fleet) Machine(node string) *Machine {
	if machine, known := f.machines[node]; known {
		return machine
	}
	return &Machine{}
}

func (f *Fleet) readSlices(all []*resourceapi.ResourceSlice) {
	f.openings++
	before := f.slices
	f.foreign = foreignSlicesOf(all, f.driver)
	f.slices, f.hasStraySlices = make(sets.Set[*resourceapi.ResourceSlice], len(all)), false
	pools := make(map[string][]*resourceapi.ResourceSlice, len(f.machines))
	for _, slice := range all {
		f.slices.Insert(slice)
		if spec := &slice.Spec; spec.Driver == f.driver {
			f.hasStraySlices = f.hasStraySlices || spec.NodeName == nil || *spec.NodeName != spec.Pool.Name
			pools[spec.Pool.Name] = append(pools[spec.Pool.Name], slice)
		}
	}
	for node, machine := range f.machines {
		if len(pools[node]) != machine.sliceCount || !before.HasAll(pools[node]...) {
			f.forget(node)
		}
	}
	for node, pool := range pools {
		if _, known := f.machines[node]; !known {
			f.machines[node] = f.readPool(pool).holding(f.allocated)
		}
	}
	f.dropUnusedBoards()
}

func (f *Fleet) forget(node string) {
	for _, p := range f.Machine(node).published {
		delete(f.published, p.Hardware)
	}
	delete(f.machines, node)
}

func (f *Fleet) dropUnusedBoards() {
	clear(f.boards)
	for _, p := range f.published {
		f.boards[p.board.signature] = p.board
	}
}

// poolsChanged names the pools whose allocations differ from the last update's.
func (f *Fleet) poolsChanged(now *structured.AllocatedState) sets.Set[string] {
	changed := sets.New[string]()
	for id := range now.AllocatedDevices.SymmetricDifference(f.allocated.AllocatedDevices) {
		changed.Insert(id.Pool.String())
	}
	for id, consumed := range now.AggregatedCapacity {
		if !maps.EqualFunc(consumed, f.allocated.AggregatedCapacity[id], func(a, b *resource.Quantity) bool { return a.Equal(*b) }) {
			changed.Insert(id.Pool.String())
		}
	}
	for id := range f.allocated.AggregatedCapacity {
		if _, held := now.AggregatedCapacity[id]; !held {
			changed.Insert(id.Pool.String())
		}
	}
	return changed
}
