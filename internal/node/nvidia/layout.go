package nvidia

import (
	"cmp"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Layout reads the GPU's mode and instances. A partition that the GPU has
// carved has no UUID until FollowUUIDs has found it.
func (h *Handle) Layout() (layout gpu.Layout, err error) {
	if err := h.renewHandle(); err != nil {
		return layout, err
	}
	var ret nvml.Return
	if layout.Minor, ret = h.device.GetMinorNumber(); ret != nvml.SUCCESS {
		return layout, failed("read the minor number", ret)
	}
	if h.GPU.MIG == gpu.MIGNone {
		return layout, nil
	}
	if layout.MIGEnabled, layout.MIGPending, err = h.migMode(); err != nil {
		return layout, err
	}
	if layout.MIGEnabled && h.GPU.ProfilesUnknown() {
		if err := h.learnProfiles(); err != nil {
			return layout, err
		}
	}
	if layout.MIGEnabled {
		if layout.Instances, err = h.instances(); err != nil {
			return layout, err
		}
	}
	h.driver.root.addStamps(layout)
	return layout, h.uuids.fill(h.device, layout.Instances)
}

// renewHandle replaces a handle that a reset has ended.
func (h *Handle) renewHandle() error {
	if uuid, ret := h.device.GetUUID(); ret == nvml.SUCCESS && uuid == h.GPU.UUID {
		return nil
	}
	handle, ret := h.driver.find(h.GPU)
	if ret == nvml.SUCCESS {
		h.device = handle
	}
	return failed("find the GPU", ret)
}

func (h *Handle) migMode() (enabled, pending bool, err error) {
	currentMode, pendingMode, ret := h.device.GetMigMode()
	return currentMode == nvml.DEVICE_MIG_ENABLE, pendingMode == nvml.DEVICE_MIG_ENABLE, failed("read the MIG mode", ret)
}

// instances lists GPU instances and not MIG devices, which would miss an
// instance that has no compute instance.
func (h *Handle) instances() ([]gpu.Instance, error) {
	var instances []gpu.Instance
	for _, profile := range h.GPU.Profiles {
		handles, ret := h.device.GetGpuInstances(profileInfo(profile))
		if ret != nvml.SUCCESS {
			return nil, failed("list the "+profile.Name+" instances", ret)
		}
		for _, handle := range handles {
			instance, err := h.readInstance(handle, profile)
			if err != nil {
				return nil, err
			}
			instances = append(instances, instance)
		}
	}
	slices.SortFunc(instances, func(a, b gpu.Instance) int { return cmp.Compare(a.Start, b.Start) })
	return instances, nil
}

func (h *Handle) readInstance(handle nvml.GpuInstance, profile gpu.Profile) (gpu.Instance, error) {
	info, ret := handle.GetInfo()
	if ret != nvml.SUCCESS {
		return gpu.Instance{}, failed("read an instance", ret)
	}
	instance := gpu.Instance{ID: int(info.Id), Partition: profile.At(int(info.Placement.Start))}
	instance.Size = int(info.Placement.Size)
	err := h.eachCompute(handle, profile.ID, func(compute nvml.ComputeInstance, profile nvml.ComputeInstanceProfileInfo) error {
		info, ret := compute.GetInfo()
		instance.Computes = append(instance.Computes, gpu.ComputeInstance{
			ID: int(info.Id), Slices: int(profile.SliceCount), Multiprocessors: int64(profile.MultiprocessorCount),
		})
		return failed("read a compute instance", ret)
	})
	return instance, err
}

func (h *Handle) eachCompute(instance nvml.GpuInstance, profileID uint32, visit func(nvml.ComputeInstance, nvml.ComputeInstanceProfileInfo) error) error {
	profiles, err := h.computeProfilesOf(instance, profileID)
	if err != nil {
		return err
	}
	for _, profile := range profiles {
		computes, ret := instance.GetComputeInstances(&profile)
		if ret != nvml.SUCCESS {
			return failed("list compute instances", ret)
		}
		for _, compute := range computes {
			if err := visit(compute, profile); err != nil {
				return err
			}
		}
	}
	return nil
}

// computeProfilesOf asks an instance, since its slice count does not tell
// which compute profiles it supports.
func (h *Handle) computeProfilesOf(instance nvml.GpuInstance, profileID uint32) ([]nvml.ComputeInstanceProfileInfo, error) {
	if profiles := h.computeProfiles[profileID]; len(profiles) > 0 {
		return profiles, nil
	}
	var profiles []nvml.ComputeInstanceProfileInfo
	for kind := range nvml.COMPUTE_INSTANCE_PROFILE_COUNT {
		switch profile, ret := instance.GetComputeInstanceProfileInfo(kind, nvml.COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED); {
		case ret == nvml.SUCCESS && profile.InstanceCount > 0:
			profiles = append(profiles, profile)
		case ret != nvml.SUCCESS && !absent(ret):
			return nil, failed("read the compute profiles", ret)
		}
	}
	h.computeProfiles[profileID] = profiles
	return profiles, nil
}
