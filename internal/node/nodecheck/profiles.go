package nodecheck

import (
	"fmt"
	"slices"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/plural"
)

const reportIt = "report it, with the output of kerf-plugin check -o json"

func checkProfiles(handle *nvidia.Handle, layout gpu.Layout) Result {
	g := handle.GPU
	switch {
	case g.MIG == gpu.MIGNone:
		return Passed.of("mig", "the board has no MIG")
	case g.ProfilesUnknown() && g.MIG == gpu.MIGSwitchable:
		return Unchecked.of("mig", "this driver shows profiles only with MIG on; the plugin will switch it on once, for a moment, while the GPU is free")
	case g.ProfilesUnknown():
		return Unchecked.of("mig", "this driver shows profiles only with MIG on; until you switch it on, Kerf offers no partition here")
	}
	listed, err := handle.ListProfiles()
	if err != nil {
		return Failed.of("mig", "%v; see nvidia-smi mig -lgip", err)
	}
	return compareProfiles(g, layout, listed)
}

// compareProfiles compares the driver's own list with the ResourceSlices of an empty GPU with MIG on.
func compareProfiles(g *gpu.GPU, layout gpu.Layout, listed []nvidia.ListedProfile) Result {
	switch {
	case len(listed) == 0:
		return Warned.of("mig", "the driver lists no profile, so Kerf would offer no partition; see nvidia-smi mig -lgip")
	case g.MIG == gpu.MIGReadOnly:
		return Passed.of("mig", "a vGPU guest, where Kerf offers what the host has carved")
	}
	published, placements := publishedPlacements(g), 0
	var remark string
	for _, profile := range listed {
		own, known := g.Profile(profile.ID)
		if !known {
			remark = fmt.Sprintf("Kerf does not know the profile %s, and would not offer it", profile.Name)
			continue
		}
		if got := published[own.Name]; !slices.Equal(got, profile.Placements) {
			return Failed.of("mig", "Kerf would publish %s at %v, but the driver allows %v; %s", own.Name, got, profile.Placements, reportIt)
		}
		if fit := len(g.Arrange(slices.Repeat([]string{own.Name}, profile.MaxInstances+1), nil)); fit != profile.MaxInstances {
			return Failed.of("mig", "Kerf would allow %d of %s at once, but the driver %d; %s", fit, own.Name, profile.MaxInstances, reportIt)
		}
		if profile.Name != own.Name {
			remark = fmt.Sprintf("Kerf would call the driver's profile %s %s, so selectors must too", profile.Name, own.Name)
		}
		placements += len(profile.Placements)
	}
	if remark != "" {
		return Warned.of("mig", "%s; %s", remark, reportIt)
	}
	agree := fmt.Sprintf("%s at %s agree with the driver", plural.Count(len(listed), "profile"), plural.Count(placements, "placement"))
	if !g.CanCarve(layout.MIGEnabled) {
		return Passed.of("mig", "%s; Kerf offers them once you switch MIG on", agree)
	}
	return Passed.of("mig", "%s", agree)
}

// publishedPlacements reads the slices as the scheduler would, by profile name.
func publishedPlacements(g *gpu.GPU) map[string][]nvidia.Placement {
	placements := map[string][]nvidia.Placement{}
	for _, slice := range supply.Pool([]supply.Offering{{GPU: g, MIGEnabled: true}}, true).Slices {
		for _, device := range slice.Devices {
			if name := device.Attributes["profile"].StringValue; name != nil {
				placements[*name] = append(placements[*name], nvidia.Placement{
					Start: int(*device.Attributes["placementStart"].IntValue), Size: int(*device.Attributes["placementSize"].IntValue),
				})
			}
		}
	}
	for _, list := range placements {
		slices.SortFunc(list, nvidia.Placement.Compare)
	}
	return placements
}
