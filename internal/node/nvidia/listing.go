package nvidia

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"golang.org/x/sys/unix"
)

// ListedProfile is a MIG profile in the driver's own words, as nvidia-smi lists it.
type ListedProfile struct {
	ID           uint32
	Name         string
	MaxInstances int
	Placements   []Placement
}

// Placement is a run of memory slices.
type Placement struct{ Start, Size int }

func (p Placement) String() string { return fmt.Sprintf("%d:%d", p.Start, p.Size) }

// Compare orders placements by their start.
func (p Placement) Compare(other Placement) int { return cmp.Compare(p.Start, other.Start) }

// ListProfiles asks by another call than Describe, and goes on past the
// profiles that Kerf knows, so that the two can be compared.
func (h *Handle) ListProfiles() ([]ListedProfile, error) {
	const mostKinds = 256
	var listed []ListedProfile
	for kind := range mostKinds {
		info, ret := h.device.GetGpuInstanceProfileInfoV(kind).V2()
		if ret == nvml.ERROR_INVALID_ARGUMENT {
			break
		}
		if absent(ret) || ret == nvml.SUCCESS && info.InstanceCount == 0 {
			continue
		}
		if ret != nvml.SUCCESS {
			return nil, failed("list its MIG profiles", ret)
		}
		placements, ret := h.device.GetGpuInstancePossiblePlacements(&nvml.GpuInstanceProfileInfo{Id: info.Id})
		if ret != nvml.SUCCESS && !absent(ret) {
			return nil, failed("list its MIG placements", ret)
		}
		name := make([]byte, len(info.Name))
		for i, char := range info.Name {
			name[i] = byte(char)
		}
		profile := ListedProfile{ID: info.Id, Name: strings.TrimPrefix(unix.ByteSliceToString(name), "MIG "), MaxInstances: int(info.InstanceCount)}
		for _, placement := range placements {
			profile.Placements = append(profile.Placements, Placement{int(placement.Start), int(placement.Size)})
		}
		slices.SortFunc(profile.Placements, Placement.Compare)
		listed = append(listed, profile)
	}
	return listed, nil
}
