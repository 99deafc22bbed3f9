// Package supply turns GPUs into the devices of ResourceSlices. The plugin publishes
// those of its node, and the controller works out those of a node that it may ask for.
package supply

import (
	"cmp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Offering is all that decides which devices a GPU publishes. Kerf's own carving
// is no part of it.
type Offering struct {
	GPU *gpu.GPU
	// MIGEnabled is the mode that the GPU rests in.
	MIGEnabled bool
	// Foreign are the partitions that Kerf did not make.
	Foreign []gpu.Instance
	Policy  gpu.Policy
	// InUse devices stay published whatever happens: the scheduler counts only
	// published devices, and would give their slices away again.
	InUse []gpu.Device
	// Lingering devices were on offer a moment ago, and may have been allocated.
	Lingering []gpu.Device
	Troubles  []Trouble
	// Terms are those of the GPU's prepared shares.
	Terms gpu.Terms
}

// Trouble taints some of a GPU's devices.
type Trouble struct {
	Key, Value string
	Blocks     func(gpu.Device) bool
}

// offer is one device to publish.
type offer struct {
	gpu.Device
	offering *Offering
	taints   []resourceapi.DeviceTaint
	// rank is the device's place in its GPU's order of preference.
	rank      int
	preferred bool
	// withdrawn says that it is published only because a claim may have it.
	withdrawn bool
}

// Available lists the devices that new claims can get, in order of preference.
func (c *Offering) Available() []gpu.Device {
	var devices []gpu.Device
	canRunWhole := len(c.Foreign) == 0 && c.GPU.CanRunWhole(c.MIGEnabled)
	for _, form := range gpu.Unpartitioned {
		if d := (gpu.Device{Form: form}); (canRunWhole || !d.Spans()) && (form != gpu.MPS || c.GPU.HasMPSShares()) {
			devices = append(devices, d)
		}
	}
	for _, instance := range c.Foreign {
		devices = append(devices, c.GPU.DevicesOf(instance)...)
	}
	if c.GPU.CanCarve(c.MIGEnabled) {
		foreign := gpu.PartitionsOf(c.Foreign)
		for _, p := range c.GPU.Partitions() {
			if c.Policy.Carves(p) && (len(foreign) == 0 || c.GPU.Fits(p, foreign)) {
				devices = append(devices, gpu.Device{Form: gpu.MIG, Partition: p})
			}
		}
	}
	return slices.DeleteFunc(devices, func(d gpu.Device) bool { return !c.Policy.Allows(d) })
}

func (c *Offering) offers(overlap bool) []offer {
	if overlap {
		return c.overlapping()
	}
	return c.disjoint()
}

// overlapping offers every form at once, for a scheduler that keeps them apart.
func (c *Offering) overlapping() []offer {
	devices := c.Available()
	available := len(devices)
	var withdrawn []gpu.Device
	for _, d := range slices.Concat(c.InUse, c.Lingering) {
		if !slices.Contains(devices, d) && !slices.Contains(withdrawn, d) {
			withdrawn = append(withdrawn, d)
		}
	}
	slices.SortFunc(withdrawn, func(a, b gpu.Device) int { return cmp.Compare(c.GPU.DeviceName(a), c.GPU.DeviceName(b)) })

	var offers []offer
	for rank, d := range append(devices, withdrawn...) {
		o := c.offer(d, rank)
		if o.withdrawn = rank >= available; o.withdrawn {
			o.taints = append(o.taints, resourceapi.DeviceTaint{Key: gpu.WithdrawnTaint, Effect: resourceapi.DeviceTaintEffectNoSchedule})
		}
		offers = append(offers, o)
	}
	return offers
}

// disjoint offers only devices that can all be held at once: the kept-ready
// partitions, then the whole GPU if it rests with MIG off, then the smallest
// partitions. Such a server may lack taints too, so a device in trouble is
// left out.
func (c *Offering) disjoint() []offer {
	candidates := c.Available()
	slices.SortStableFunc(candidates, func(a, b gpu.Device) int {
		return cmp.Or(
			compareBool(slices.Contains(c.Policy.Ready, b.Partition), slices.Contains(c.Policy.Ready, a.Partition)),
			compareBool(c.MIGEnabled && a.Spans(), c.MIGEnabled && b.Spans()),
		)
	})
	taken := slices.Clone(c.InUse)
	var offers []offer
	for rank, d := range candidates {
		if d.Form.Shareable() || !slices.Contains(taken, d) && !c.fitsBeside(d, taken) {
			continue
		}
		taken = append(taken, d)
		if len(c.taints(d)) == 0 {
			offers = append(offers, c.offer(d, rank))
		}
	}
	return offers
}

func (c *Offering) offer(d gpu.Device, rank int) offer {
	// A kept-ready partition is quick to hand out. A form that spans the GPU is
	// best given where it destroys none.
	preferred := slices.Contains(c.Policy.Ready, d.Partition) || d.Spans() && len(c.Policy.Ready) == 0
	return offer{Device: d, offering: c, rank: rank, preferred: preferred, taints: c.taints(d)}
}

func (c *Offering) fitsBeside(d gpu.Device, taken []gpu.Device) bool {
	if slices.ContainsFunc(taken, d.Conflicts) {
		return false
	}
	if d.Form != gpu.MIG || d.Split {
		return true
	}
	var others []gpu.Partition
	for _, other := range taken {
		if other.Form == gpu.MIG && !slices.Contains(others, other.Partition) {
			others = append(others, other.Partition)
		}
	}
	return c.GPU.Fits(d.Partition, others)
}

func (c *Offering) taints(d gpu.Device) []resourceapi.DeviceTaint {
	var taints []resourceapi.DeviceTaint
	for _, trouble := range c.Troubles {
		listed := slices.ContainsFunc(taints, func(t resourceapi.DeviceTaint) bool { return t.Key == trouble.Key })
		if !listed && trouble.Blocks(d) {
			taints = append(taints, resourceapi.DeviceTaint{Key: trouble.Key, Value: trouble.Value, Effect: resourceapi.DeviceTaintEffectNoSchedule})
		}
	}
	return taints
}

// compareBool puts false first.
func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}
