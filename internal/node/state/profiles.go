package state

import (
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Profiles returns the profiles that a GPU showed before the journal was
// opened, if they still hold.
func (j *Journal) Profiles(g *gpu.GPU) []gpu.Profile {
	stored := j.profilesAtStart[g.UUID]
	if stored.DriverVersion != g.DriverVersion || stored.MemoryBytes != g.MemoryBytes {
		return nil
	}
	var profiles []gpu.Profile
	for _, p := range stored.Profiles {
		profiles = append(profiles, gpu.Profile{
			ID: p.ID, Name: p.Name, MaxInstances: p.MaxInstances, ComputeSlices: p.ComputeSlices, Size: p.Size, Starts: p.Starts, Resources: gpu.Resources(p.Resources),
		})
	}
	return profiles
}

// SaveProfiles keeps a GPU's profiles for later starts, unless they are kept already.
func (j *Journal) SaveProfiles(g *gpu.GPU) error {
	if len(j.Profiles(g)) > 0 {
		return nil
	}
	stored := record.Profiles{DriverVersion: g.DriverVersion, MemoryBytes: g.MemoryBytes}
	for _, p := range g.Profiles {
		stored.Profiles = append(stored.Profiles, record.Profile{
			ID: p.ID, Name: p.Name, MaxInstances: p.MaxInstances, ComputeSlices: p.ComputeSlices, Size: p.Size, Starts: p.Starts, Resources: record.Resources(p.Resources),
		})
	}
	return j.profiles.Save(g.UUID, stored)
}
