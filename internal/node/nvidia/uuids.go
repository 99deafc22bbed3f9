package nvidia

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/wake"
)

const (
	// carveLull lets one walk serve a burst of claims, and stay out of its way.
	carveLull = 50 * time.Millisecond
	// recheckInterval bounds how long a partition keeps its old UUID if somebody
	// remakes it between two readings.
	recheckInterval = 5 * time.Minute
)

// migUUIDs remembers the UUIDs of one GPU's compute instances. The only way to
// one is a walk over the GPU's MIG devices, which takes seconds under load. A
// container needs none, so those of Kerf's own partitions are found afterwards.
type migUUIDs struct {
	// wanted wakes FollowUUIDs.
	wanted wake.Signal

	mu      sync.Mutex
	parent  nvml.Device
	present map[computeKey]*migDevice
	// carved are the partitions that Kerf has made since the last reading.
	carved map[gpu.Partition]bool
}

type computeKey struct {
	partition gpu.Partition
	ids       instanceIDs
}

type instanceIDs struct{ instance, compute int }

// migDevice is empty until a walk has met it.
type migDevice struct {
	handle nvml.Device
	uuid   string
}

func newMIGUUIDs() *migUUIDs {
	return &migUUIDs{wanted: wake.New(), carved: map[gpu.Partition]bool{}}
}

// expect announces a partition that Kerf is about to finish.
func (u *migUUIDs) expect(p gpu.Partition) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.carved[p] = true
	maps.DeleteFunc(u.present, func(key computeKey, _ *migDevice) bool { return key.partition == p })
}

// fill gives instances their UUIDs. It waits only for those of somebody else's
// new partitions, which are published with them.
func (u *migUUIDs) fill(parent nvml.Device, instances []gpu.Instance) error {
	if foreign := u.update(parent, instances); len(foreign) > 0 {
		if _, err := u.walk(parent, foreign); err != nil {
			u.forget(foreign)
			return fmt.Errorf("read the MIG UUIDs: %w", err)
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, instance := range instances {
		for i, compute := range instance.Computes {
			if instance.Computes[i].UUID = u.present[keyOf(instance, compute)].uuid; instance.Computes[i].UUID == "" {
				u.wanted.Send()
			}
		}
	}
	return nil
}

func keyOf(instance gpu.Instance, compute gpu.ComputeInstance) computeKey {
	return computeKey{instance.Partition, instanceIDs{instance.ID, compute.ID}}
}

// update keeps the devices that exist, and returns the new ones that Kerf did not make.
func (u *migUUIDs) update(parent nvml.Device, instances []gpu.Instance) map[instanceIDs]*migDevice {
	u.mu.Lock()
	defer u.mu.Unlock()
	present, foreign := map[computeKey]*migDevice{}, map[instanceIDs]*migDevice{}
	for _, instance := range instances {
		for _, compute := range instance.Computes {
			key := keyOf(instance, compute)
			if present[key] = u.present[key]; present[key] != nil {
				continue
			}
			if present[key] = new(migDevice); !u.carved[instance.Partition] {
				foreign[key.ids] = present[key]
			}
		}
	}
	u.parent, u.present = parent, present
	clear(u.carved)
	return foreign
}

func (u *migUUIDs) forget(devices map[instanceIDs]*migDevice) {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.present, func(key computeKey, _ *migDevice) bool { return devices[key.ids] != nil })
}

// walk goes no further than it must, and says whether it found anything. The
// device in a compute instance's own info is of no use: it is the parent GPU.
func (u *migUUIDs) walk(parent nvml.Device, sought map[instanceIDs]*migDevice) (found bool, err error) {
	count, ret := parent.GetMaxMigDeviceCount()
	if ret != nvml.SUCCESS {
		return false, check(ret)
	}
	for index, left := 0, len(sought); index < count && left > 0; index++ {
		handle, ret := parent.GetMigDeviceHandleByIndex(index)
		if ret == nvml.ERROR_NOT_FOUND || ret == nvml.ERROR_INVALID_ARGUMENT {
			continue
		}
		if ret != nvml.SUCCESS {
			return found, check(ret)
		}
		ids, uuid, err := identifyMIG(handle)
		if err != nil {
			return found, err
		}
		if device := sought[ids]; device != nil {
			u.set(device, migDevice{handle, uuid})
			found, left = true, left-1
		}
	}
	return found, nil
}

func identifyMIG(handle nvml.Device) (instanceIDs, string, error) {
	instance, instanceRet := handle.GetGpuInstanceId()
	compute, computeRet := handle.GetComputeInstanceId()
	uuid, uuidRet := handle.GetUUID()
	return instanceIDs{instance, compute}, uuid, check(cmp.Or(instanceRet, computeRet, uuidRet))
}

func (u *migUUIDs) set(device *migDevice, to migDevice) {
	u.mu.Lock()
	defer u.mu.Unlock()
	*device = to
}

// FollowUUIDs finds the UUIDs that Layout left out, until ctx ends. It runs
// beside the Handle's other methods, and calls changed when Layout has more to say.
func (h *Handle) FollowUUIDs(ctx context.Context, changed func()) {
	recheck := time.NewTicker(recheckInterval)
	defer recheck.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-recheck.C:
			h.uuids.dropOutdated()
		case <-h.uuids.wanted:
			time.Sleep(carveLull)
		}
		parent, sought := h.uuids.unknown()
		if len(sought) == 0 {
			continue
		}
		found, err := h.uuids.walk(parent, sought)
		if err != nil {
			// A destroy during the walk causes this, and the next Layout asks again.
			klog.FromContext(ctx).V(2).Info("Cannot read the MIG UUIDs yet", "cause", err)
		}
		if found {
			changed()
		}
	}
}

func (u *migUUIDs) unknown() (parent nvml.Device, sought map[instanceIDs]*migDevice) {
	u.mu.Lock()
	defer u.mu.Unlock()
	sought = map[instanceIDs]*migDevice{}
	for key, device := range u.present {
		if device.uuid == "" {
			sought[key.ids] = device
		}
	}
	return u.parent, sought
}

// dropOutdated asks the handles that earlier walks found, so it needs no walk.
func (u *migUUIDs) dropOutdated() {
	u.mu.Lock()
	known := map[*migDevice]migDevice{}
	for _, device := range u.present {
		if device.uuid != "" {
			known[device] = *device
		}
	}
	u.mu.Unlock()
	for device, was := range known {
		if uuid, ret := was.handle.GetUUID(); ret != nvml.SUCCESS || uuid != was.uuid {
			u.set(device, migDevice{})
		}
	}
}
