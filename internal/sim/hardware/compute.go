package hardware

import (
	"fmt"
	"slices"

	"github.com/kerf-gpu/kerf/internal/sim/catalog"
)

// ComputeInstance is a compute instance, and so a MIG device.
type ComputeInstance struct {
	ID          int         `json:"id"`
	UUID        string      `json:"uuid"`
	Profile     string      `json:"profile"`
	ProfileID   int         `json:"profileID"`
	SMs         int         `json:"sms"`
	Start       int         `json:"start"`
	Size        int         `json:"size"`
	ComputeMode ComputeMode `json:"computeMode,omitempty"`
	// Serial tells the instance from an earlier one with the same id.
	Serial int `json:"serial"`
}

// MIGDevice is a compute instance with its GPU instance.
type MIGDevice struct {
	Instance *Instance
	Compute  *ComputeInstance
}

// MIGDevices lists the devices in the order of their indexes, which therefore
// shift as instances come and go.
func (g *GPU) MIGDevices() []MIGDevice {
	var devices []MIGDevice
	for i := range g.Instances {
		gi := &g.Instances[i]
		for c := range gi.Compute {
			devices = append(devices, MIGDevice{gi, &gi.Compute[c]})
		}
	}
	return devices
}

// ComputeInstance returns the compute instance with an id, or nil.
func (gi *Instance) ComputeInstance(id int) *ComputeInstance {
	if i := slices.IndexFunc(gi.Compute, func(ci ComputeInstance) bool { return ci.ID == id }); i >= 0 {
		return &gi.Compute[i]
	}
	return nil
}

// ComputeProfile returns the compute profile of a GPU instance by its id.
func (g *GPU) ComputeProfile(gi *Instance, id int) (catalog.ComputeProfile, error) {
	if id >= catalog.ComputeProfileEnums {
		return catalog.ComputeProfile{}, ErrInvalidArgument
	}
	for _, p := range g.Board().ComputeProfiles(g.Profile(gi)) {
		if p.ID == id {
			return p, nil
		}
	}
	return catalog.ComputeProfile{}, ErrNotSupported
}

// CreateCompute makes a compute instance in one of the GPU's instances.
func (g *GPU) CreateCompute(gi *Instance, p catalog.ComputeProfile, start int) (*ComputeInstance, error) {
	starts, err := candidates(p.Starts, start)
	if err != nil {
		return nil, err
	}
	free := gi.freeStarts(starts, p.Slices)
	if len(free) == 0 {
		return nil, fmt.Errorf("%w: no room for %s in GPU instance %d", ErrInsufficientResources, p.Name, gi.ID)
	}
	ci := ComputeInstance{Profile: p.Name, ProfileID: p.ID, SMs: p.SMs, Start: free[0], Size: p.Slices, Serial: g.nextSerial()}
	for gi.ComputeInstance(ci.ID) != nil {
		ci.ID++
	}
	// As in NVIDIA's kernel driver, the profile is no part of the UUID.
	name := fmt.Sprintf("%s/%d/%d", g.UUID, gi.ID, ci.Start)
	if g.Quirks.FreshMIGUUIDs {
		name += fmt.Sprintf("/%d", ci.Serial)
	}
	ci.UUID = "MIG-" + uuid(name)
	gi.Compute = slices.Insert(gi.Compute, ci.ID, ci)
	return &gi.Compute[ci.ID], nil
}

// DestroyCompute removes an unused compute instance.
func (g *GPU) DestroyCompute(gi *Instance, id int) error {
	if slices.ContainsFunc(g.Processes, func(p Process) bool { return p.Instance == gi.ID && p.Compute == id }) {
		return fmt.Errorf("%w: a process holds compute instance %d of GPU instance %d", ErrInUse, id, gi.ID)
	}
	gi.Compute = slices.DeleteFunc(gi.Compute, func(ci ComputeInstance) bool { return ci.ID == id })
	return nil
}

// Room returns how many more compute instances of a profile gi can hold.
func (gi *Instance) Room(p catalog.ComputeProfile) int { return len(gi.freeStarts(p.Starts, p.Slices)) }

func (gi *Instance) freeStarts(starts []int, size int) []int {
	return slices.DeleteFunc(slices.Clone(starts), func(start int) bool {
		return slices.ContainsFunc(gi.Compute, func(ci ComputeInstance) bool { return overlap(start, size, ci.Start, ci.Size) })
	})
}
