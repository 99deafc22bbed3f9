// Package gpunode is kerf-plugin's end of the node's GPUNode: it follows the spec
// that the controller writes, and writes the status. It also labels the Node while
// its pods need the plugin, so that the plugin stays there, and with its NVLink domain.
package gpunode

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/lru"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// releasedClaims is far more than a node releases while one stale spec lasts.
const releasedClaims = 1024

// Plan is the node's copy of its GPUNode's spec: a policy for each GPU, and the allocations.
type Plan struct {
	// released holds the allocations that the node is done with, although the
	// spec may list them for a while yet.
	released *lru.Cache

	mu sync.Mutex
	// gpus outlive their entries in the spec, so that a deleted GPUNode
	// disturbs nothing.
	gpus        map[string]*entry
	allocations []v1alpha1.Allocation
}

type entry struct {
	v1alpha1.GPUPlan
	// ready caches the placements of KeepReady beside the foreign partitions.
	ready, foreign []gpu.Partition
	arranged       bool
}

type allocationKey struct {
	uid         string
	allocatedAt int64
}

// New returns a plan that knows nothing.
func New() *Plan {
	return &Plan{released: lru.New(releasedClaims), gpus: map[string]*entry{}}
}

func (p *Plan) setSpec(spec v1alpha1.GPUNodeSpec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.allocations = spec.Allocations
	for _, planned := range spec.GPUs {
		if old := p.gpus[planned.UUID]; old == nil || !equality.Semantic.DeepEqual(old.GPUPlan, planned) {
			p.gpus[planned.UUID] = &entry{GPUPlan: planned}
		}
	}
}

// unplanned returns those of the GPUs that have no plan.
func (p *Plan) unplanned(uuids []string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(uuids), func(uuid string) bool { return p.gpus[uuid] != nil })
}

// setDefault gives GPUs that have no plan the default one.
func (p *Plan) setDefault(uuids []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, uuid := range uuids {
		if p.gpus[uuid] == nil {
			p.gpus[uuid] = &entry{}
		}
	}
}

// EffectivePolicy is the plan for one GPU, fitted to its hardware.
type EffectivePolicy struct {
	gpu.Policy
	// Planned is false until the GPU's policy is known. It is withheld till then.
	Planned bool
	// Shortfall says which part of the policy the GPU cannot meet.
	Shortfall string
}

// For returns a GPU's policy. The partitions to keep ready are placed around the
// foreign ones, and there are none unless Kerf can carve on the GPU.
func (p *Plan) For(g *gpu.GPU, canCarve bool, foreign []gpu.Partition) EffectivePolicy {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.gpus[g.UUID]
	if e == nil {
		return EffectivePolicy{Policy: gpu.Policy{Withheld: true}}
	}
	policy := EffectivePolicy{Planned: true, Policy: supply.PolicyOf(e.GPUSettings)}
	wanted := supply.ReadyProfiles(e.GPUSettings, g)
	if len(wanted) == 0 || !canCarve {
		return policy
	}
	if !e.arranged || !slices.Equal(e.foreign, foreign) {
		e.ready, e.foreign, e.arranged = g.Arrange(wanted, foreign), foreign, true
	}
	if policy.Ready = e.ready; len(e.ready) < len(wanted) {
		policy.Shortfall = fmt.Sprintf("only %d of the %d partitions that policy %s keeps ready fit; shorten its keepReady", len(e.ready), len(wanted), e.Policy)
	}
	return policy
}

// MemoryLimits says how a GPU's shares are held to their memory. It is empty until the GPU's policy is known.
func (p *Plan) MemoryLimits(uuid string) v1alpha1.MemoryLimits {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e := p.gpus[uuid]; e != nil {
		return cmp.Or(e.MemoryLimits, v1alpha1.MemoryLimitsEnforce)
	}
	return ""
}

// Allocation is one device that the scheduler has given to a claim.
type Allocation struct {
	Claim       v1alpha1.ClaimReference
	AllocatedAt int64
	Device      gpu.Device
	// Released says that the node is done with it: it is not to be carved again.
	Released bool
}

// Allocations returns the allocated devices of one GPU.
func (p *Plan) Allocations(g *gpu.GPU) []Allocation {
	p.mu.Lock()
	all := p.allocations
	p.mu.Unlock()
	var allocations []Allocation
	for _, listed := range all {
		for _, name := range listed.Devices {
			if !g.Owns(name) {
				continue
			}
			device, ok := g.Device(name)
			if !ok {
				continue
			}
			allocation := Allocation{Claim: listed.ClaimReference, Device: device}
			if listed.AllocatedAt != nil {
				allocation.AllocatedAt = listed.AllocatedAt.Unix()
			}
			_, allocation.Released = p.released.Get(allocationKey{string(listed.UID), allocation.AllocatedAt})
			allocations = append(allocations, allocation)
		}
	}
	return allocations
}

// Release marks one allocation of a claim as done with, so that nothing is carved ahead for it.
func (p *Plan) Release(uid string, allocatedAt int64) {
	p.released.Add(allocationKey{uid, allocatedAt}, struct{}{})
}
