package proof

import (
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

type form string

const (
	whole     form = "gpu"
	shared    form = "shared"
	monitor   form = "monitor"
	partition form = "mig"
)

// device is the test's own idea of a device. It shares no code with the plugin.
type device struct {
	gpu  int
	form form
	// The rest is for a partition.
	profile     string
	start, size int
}

func deviceOf(gpu int, instance sim.Instance) device {
	return device{gpu, partition, instance.Profile, instance.Start, instance.Size}
}

// name is the device's name within its GPU.
func (d device) name() string {
	if d.form == partition {
		return fmt.Sprintf("%s@%d", d.profile, d.start)
	}
	return string(d.form)
}

func (d device) String() string { return fmt.Sprintf("%d/%s", d.gpu, d.name()) }

func (d device) overlaps(other device) bool {
	switch {
	case d.gpu != other.gpu, d.form == monitor, other.form == monitor, d.form == shared && other.form == shared:
		return false
	case d.form == partition && other.form == partition:
		return d.start < other.start+other.size && other.start < d.start+d.size
	default:
		return true
	}
}

// competes also covers the media engines, which only one partition can have.
func (d device) competes(other device) bool {
	return d.overlaps(other) || d.gpu == other.gpu && strings.HasSuffix(d.profile, "+me") && strings.HasSuffix(other.profile, "+me")
}

// phase is what the kubelet knows of a claim.
type phase string

const (
	// idle claims must have left no trace.
	idle phase = "idle"
	// running claims were prepared, and must keep all that they were given.
	running phase = "running"
	// unsure claims had a call break, or their node reboot, and await another call.
	unsure phase = "unsure"
	// abandoned claims were deleted while running, and get no further call.
	abandoned phase = "abandoned"
)

// share is in thousandths of a GPU.
type share struct{ compute, memory int64 }

// overbooked says whether claims together take more than all of a shared device.
func overbooked(d device, claims []*claim) bool {
	var sum share
	for _, c := range claims {
		if d.form == shared && slices.Contains(c.devices, d) {
			sum = share{sum.compute + c.share.compute, sum.memory + c.share.memory}
		}
	}
	return max(sum.compute, sum.memory) > 1000
}

type claim struct {
	object  *resourceapi.ResourceClaim
	devices []device
	// interval, if set, applies to the devices that span a GPU.
	interval *hardware.TimeSlice
	// share is what the claim takes of each of its shared devices.
	share share

	phase phase
	// grants are a running claim's devices, with each partition's instance as it
	// was at Prepare. Only a reset of the GPU ends one.
	grants map[device]sim.Instance
}

func (c *claim) String() string {
	if c.interval != nil {
		return fmt.Sprintf("%s%v(%s)", c.object.Name, c.devices, *c.interval)
	}
	return fmt.Sprintf("%s%v", c.object.Name, c.devices)
}

func (c *claim) enter(phase phase) {
	c.phase, c.grants = phase, nil
}

func (c *claim) has(match func(device) bool) bool {
	return slices.ContainsFunc(c.devices, match)
}

// excludes says whether two claims must never run at once.
func (c *claim) excludes(other *claim) bool {
	intervalsDiffer := c.interval != nil && other.interval != nil && *c.interval != *other.interval
	return c != other && c.has(func(d device) bool {
		return other.has(d.overlaps) || intervalsDiffer && d.form == shared && slices.Contains(other.devices, d)
	})
}

// competes says whether one claim may keep another from being served.
func (c *claim) competes(other *claim) bool {
	return c.excludes(other) || c != other && c.has(func(d device) bool { return other.has(d.competes) })
}
