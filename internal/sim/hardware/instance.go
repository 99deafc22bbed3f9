package hardware

import (
	"fmt"
	"slices"

	"github.com/kerf-gpu/kerf/internal/sim/catalog"
)

const (
	// Anywhere leaves a placement's start to the hardware.
	Anywhere = -1
	// NoInstance is the instance id that means the GPU itself.
	NoInstance = -1
)

// Instance is a GPU instance.
type Instance struct {
	ID      int    `json:"id"`
	Profile string `json:"profile"`
	Start   int    `json:"start"`
	Size    int    `json:"size"`
	// Compute is ordered by id. A GPU instance without any has no MIG device.
	Compute []ComputeInstance `json:"compute,omitempty"`
	// Serial tells the instance from an earlier one with the same id.
	Serial int `json:"serial"`
}

// Instance returns the GPU instance with an id, or nil.
func (g *GPU) Instance(id int) *Instance {
	if i := slices.IndexFunc(g.Instances, func(gi Instance) bool { return gi.ID == id }); i >= 0 {
		return &g.Instances[i]
	}
	return nil
}

// Profile returns the profile of one of the GPU's instances.
func (g *GPU) Profile(gi *Instance) *catalog.Profile { return g.Board().ProfileNamed(gi.Profile) }

// RequireMIG fails unless MIG mode is on.
func (g *GPU) RequireMIG() error {
	if !g.MIG {
		return fmt.Errorf("%w: MIG mode is off on GPU %d", ErrNotSupported, g.Index)
	}
	return nil
}

// CreateInstance makes a GPU instance with no compute instance.
func (g *GPU) CreateInstance(p *catalog.Profile, start int) (*Instance, error) {
	if err := g.RequireMIG(); err != nil {
		return nil, err
	}
	if g.Virtualization == VGPU {
		return nil, fmt.Errorf("%w: a vGPU guest cannot create GPU instances", ErrNotSupported)
	}
	starts, err := candidates(p.Starts, start)
	if err != nil {
		return nil, err
	}
	// Real hardware is not first-fit either: its first 1g takes the last slot.
	for _, start := range slices.Backward(starts) {
		if !g.fits(p, start) {
			continue
		}
		id := g.instanceID(start, p.Size)
		g.Instances = append(g.Instances, Instance{ID: id, Profile: p.Name, Start: start, Size: p.Size, Serial: g.nextSerial()})
		slices.SortFunc(g.Instances, func(a, b Instance) int { return a.ID - b.ID })
		return g.Instance(id), nil
	}
	return nil, fmt.Errorf("%w: no room for %s", ErrInsufficientResources, p.Name)
}

// instanceID numbers the nodes of the binary tree of placements, so that each
// size has a range of ids. Source: open-gpu-kernel-modules, kmigmgr_ga100.c.
// Within a range, published outputs of nvidia-smi mig -lgi differ in their
// order, and nvml.h promises an id only until its instance is destroyed.
func (g *GPU) instanceID(start, size int) int {
	id := g.Board().Whole().Size/size - 1
	if !g.Quirks.ReuseInstanceIDs {
		id += start / size
	}
	for g.Instance(id) != nil {
		id++
	}
	return id
}

// CreateDevice makes a GPU instance and the compute instance that fills it.
func (g *GPU) CreateDevice(p *catalog.Profile, start int) (*Instance, error) {
	gi, err := g.CreateInstance(p, start)
	if err != nil {
		return nil, err
	}
	profiles := g.Board().ComputeProfiles(p)
	_, err = g.CreateCompute(gi, profiles[len(profiles)-1], Anywhere)
	return gi, err
}

// DestroyInstance removes an empty, unused GPU instance.
func (g *GPU) DestroyInstance(gi *Instance) error {
	id := gi.ID
	switch {
	case g.Virtualization == VGPU:
		return fmt.Errorf("%w: a vGPU guest cannot destroy GPU instances", ErrNotSupported)
	case len(gi.Compute) > 0:
		return fmt.Errorf("%w: GPU instance %d has compute instances", ErrInUse, id)
	case slices.ContainsFunc(g.Processes, func(p Process) bool { return p.Instance == id }):
		return fmt.Errorf("%w: a process holds GPU instance %d", ErrInUse, id)
	}
	g.Instances = slices.DeleteFunc(g.Instances, func(other Instance) bool { return other.ID == id })
	g.probeFabric()
	return nil
}

// Room returns how many more instances of a profile the GPU can hold.
func (g *GPU) Room(p *catalog.Profile) int {
	trial := GPU{Model: g.Model, Instances: slices.Clone(g.Instances)}
	for _, start := range p.Starts {
		if trial.fits(p, start) {
			trial.Instances = append(trial.Instances, Instance{Profile: p.Name, Start: start, Size: p.Size})
		}
	}
	return len(trial.Instances) - len(g.Instances)
}

func (g *GPU) fits(p *catalog.Profile, start int) bool {
	count, computeSlices, engines := 1, p.Slices(), p.Engines
	for _, gi := range g.Instances {
		if overlap(start, p.Size, gi.Start, gi.Size) {
			return false
		}
		other := g.Profile(&gi)
		if other.ID == p.ID {
			count++
		}
		computeSlices += other.Slices()
		engines = engines.Plus(other.Engines)
	}
	whole := g.Board().Whole()
	return count <= p.Instances && computeSlices <= whole.Slices() && engines.Within(whole.Engines)
}

// candidates narrows the possible starts to the one asked for.
func candidates(possible []int, start int) ([]int, error) {
	switch {
	case start == Anywhere:
		return possible, nil
	case slices.Contains(possible, start):
		return []int{start}, nil
	}
	return nil, fmt.Errorf("%w: the profile starts at one of %v, not at %d", ErrInvalidArgument, possible, start)
}

func overlap(startA, sizeA, startB, sizeB int) bool {
	return startA < startB+sizeB && startB < startA+sizeA
}
