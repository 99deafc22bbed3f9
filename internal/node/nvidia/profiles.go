package nvidia

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Description returns the GPU as it is known now.
func (h *Handle) Description() *gpu.GPU {
	return h.GPU
}

// AssumeProfiles gives the GPU the profiles that it showed earlier, with MIG on.
func (h *Handle) AssumeProfiles(profiles []gpu.Profile) {
	described := *h.GPU
	described.Profiles = profiles
	h.GPU = &described
}

// learnProfiles needs MIG on.
func (h *Handle) learnProfiles() error {
	profiles, err := h.readProfiles()
	if err == nil {
		h.AssumeProfiles(profiles)
		// If it shows none even now, there is nothing more to learn.
		h.GPU.ProfilesNeedMIG = len(profiles) > 0
	}
	return err
}

func (h *Handle) readProfiles() ([]gpu.Profile, error) {
	var profiles []gpu.Profile
	for kind := range nvml.GPU_INSTANCE_PROFILE_COUNT {
		info, ret := h.device.GetGpuInstanceProfileInfo(kind)
		if absent(ret) || ret == nvml.SUCCESS && info.InstanceCount == 0 {
			continue
		}
		if ret != nvml.SUCCESS {
			return nil, failed("read its MIG profiles", ret)
		}
		placements, ret := h.device.GetGpuInstancePossiblePlacements(&info)
		if ret != nvml.SUCCESS && !absent(ret) {
			return nil, failed("read its MIG placements", ret)
		}
		profiles = append(profiles, profileOf(profileName(kind, info, h.GPU.MemoryBytes), info, placements))
	}
	return profiles, nil
}

func profileOf(name string, info nvml.GpuInstanceProfileInfo, placements []nvml.GpuInstancePlacement) gpu.Profile {
	profile := gpu.Profile{
		ID:            info.Id,
		Name:          name,
		MaxInstances:  int(info.InstanceCount),
		ComputeSlices: int(info.SliceCount),
		Resources: gpu.Resources{
			MemoryBytes:     int64(info.MemorySizeMB) * gpu.MiB,
			Multiprocessors: int64(info.MultiprocessorCount),
			CopyEngines:     int64(info.CopyEngineCount),
			Decoders:        int64(info.DecoderCount),
			Encoders:        int64(info.EncoderCount),
			JPEGEngines:     int64(info.JpegCount),
			OFAEngines:      int64(info.OfaCount),
		},
	}
	for _, placement := range placements {
		profile.Starts, profile.Size = append(profile.Starts, int(placement.Start)), int(placement.Size)
	}
	return profile
}

// profileInfo has all that go-nvml's calls on instances read of a profile.
func profileInfo(p gpu.Profile) *nvml.GpuInstanceProfileInfo {
	return &nvml.GpuInstanceProfileInfo{Id: p.ID, InstanceCount: uint32(p.MaxInstances)}
}

var profileSuffixes = map[int]string{
	nvml.GPU_INSTANCE_PROFILE_1_SLICE_REV1:   "+me",
	nvml.GPU_INSTANCE_PROFILE_2_SLICE_REV1:   "+me",
	nvml.GPU_INSTANCE_PROFILE_1_SLICE_ALL_ME: "+me.all",
	nvml.GPU_INSTANCE_PROFILE_2_SLICE_ALL_ME: "+me.all",
	nvml.GPU_INSTANCE_PROFILE_1_SLICE_NO_ME:  "-me",
	nvml.GPU_INSTANCE_PROFILE_2_SLICE_NO_ME:  "-me",
	nvml.GPU_INSTANCE_PROFILE_1_SLICE_GFX:    "+gfx",
	nvml.GPU_INSTANCE_PROFILE_2_SLICE_GFX:    "+gfx",
	nvml.GPU_INSTANCE_PROFILE_3_SLICE_GFX:    "+gfx",
	nvml.GPU_INSTANCE_PROFILE_4_SLICE_GFX:    "+gfx",
}

// profileName gives the name that NVIDIA's tools use: the memory is rounded up
// to eighths of the board's. go-nvlib would do this, but rejects 3g+gfx.
func profileName(kind int, info nvml.GpuInstanceProfileInfo, totalBytes int64) string {
	const gib = 1 << 30
	bytes := int64(info.MemorySizeMB) * gpu.MiB
	gigabytes := ceilDiv(bytes, gib)
	if totalBytes > 0 {
		gigabytes = (ceilDiv(8*bytes, totalBytes)*ceilDiv(totalBytes, gib) + 4) / 8
	}
	return fmt.Sprintf("%dg.%dgb%s", info.SliceCount, gigabytes, profileSuffixes[kind])
}

func ceilDiv(a, b int64) int64 {
	return (a + b - 1) / b
}
