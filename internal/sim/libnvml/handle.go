package libnvml

import "C"

import "github.com/kerf-gpu/kerf/internal/sim/hardware"

// handle is NVML's opaque pointer. It spells out what it names, so the library
// keeps no table. From the top: 4 bits of kind, 16 of the machine's build, 6 of
// the GPU's index, and 38 for the object on that GPU. The kind makes it an
// impossible address, which a Go caller's garbage collector passes over.
type handle uint64

const (
	kindShift  = 60
	buildShift = 44
	gpuShift   = 38
)

// kind is a set of sorts of handle.
type kind uint64

const (
	aGPU kind = 1 << iota
	aMIGDevice
	anInstance
	aComputeInstance

	anyDevice = aGPU | aMIGDevice
)

func (h handle) kind() kind    { return kind(h >> kindShift) }
func (h handle) build() uint16 { return uint16(h >> buildShift) }
func (h handle) gpu() int      { return int(h >> gpuShift & (1<<(buildShift-gpuShift) - 1)) }

// target is what a handle names, with its ancestors. The instances are nil
// above their level.
type target struct {
	*session
	gpu *hardware.GPU
	gi  *hardware.Instance
	ci  *hardware.ComputeInstance
}

// handle returns the target's handle of one kind. That of an instance dies
// with it, while that of a MIG device comes back for the next in its place.
func (t target) handle(k kind) handle {
	object := 0
	switch k {
	case aMIGDevice:
		object = t.gi.ID<<8 | t.ci.ID
	case anInstance:
		object = t.gi.Serial
	case aComputeInstance:
		object = t.ci.Serial
	}
	return handle(k)<<kindShift | handle(uint16(t.machine.Build))<<buildShift | handle(t.gpu.Index)<<gpuShift | handle(object)
}

func (t target) with(gi *hardware.Instance, ci *hardware.ComputeInstance) target {
	t.gi, t.ci = gi, ci
	return t
}

// instanceID returns the id of the target's GPU instance, or NoInstance.
func (t target) instanceID() int {
	if t.gi == nil {
		return hardware.NoInstance
	}
	return t.gi.ID
}

func (s *session) find(h handle, accepts kind) (target, error) {
	g, err := s.GPU(h.gpu())
	if err != nil {
		return target{}, err
	}
	return s.resolve(g, h, accepts)
}

func (s *session) resolve(g *hardware.GPU, h handle, accepts kind) (target, error) {
	t := target{session: s, gpu: g}
	switch {
	case h.kind() == aMIGDevice && accepts == aGPU:
		return t, hardware.ErrNotSupported
	case h.kind()&accepts == 0, h.build() != uint16(s.machine.Build):
		return t, hardware.ErrInvalidArgument
	}
	if err := g.Reachable(); err != nil || h == t.handle(aGPU) {
		return t, err
	}
	for i := range g.Instances {
		if t = t.with(&g.Instances[i], nil); h == t.handle(anInstance) {
			return t, nil
		}
		for c := range t.gi.Compute {
			if t.ci = &t.gi.Compute[c]; h == t.handle(aComputeInstance) || h == t.handle(aMIGDevice) {
				return t, nil
			}
		}
	}
	return t, hardware.ErrInvalidArgument
}
