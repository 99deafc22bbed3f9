package gpu

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Profile is one size of MIG partition that a GPU offers.
type Profile struct {
	// ID is the hardware's number for the profile, as nvidia-smi prints it.
	ID   uint32
	Name string
	// MaxInstances may be fewer than would fit side by side.
	MaxInstances  int
	ComputeSlices int
	// Size and Starts give its placements, in memory slices.
	Size   int
	Starts []int
	Resources
}

// Resources are the parts of a GPU that a partition takes.
type Resources struct {
	MemoryBytes     int64
	Multiprocessors int64
	CopyEngines     int64
	Decoders        int64
	Encoders        int64
	JPEGEngines     int64
	OFAEngines      int64
}

// Partition is a profile at a placement, whether or not it has been carved,
// which means created as a GPU instance.
type Partition struct {
	ProfileID uint32
	Profile   string
	Start     int
	Size      int
}

// At places the profile at a memory slice.
func (p Profile) At(start int) Partition {
	return Partition{ProfileID: p.ID, Profile: p.Name, Start: start, Size: p.Size}
}

// RunsGraphics says that the partition has graphics engines.
func (p Partition) RunsGraphics() bool {
	return strings.HasSuffix(p.Profile, "+gfx")
}

// Overlaps says whether two partitions of one GPU share a memory slice.
func (p Partition) Overlaps(other Partition) bool {
	return p.Start < other.Start+other.Size && other.Start < p.Start+p.Size
}

func (p Partition) String() string {
	return fmt.Sprintf("%s at slice %d", p.Profile, p.Start)
}

// Profile finds a profile by its ID.
func (g *GPU) Profile(id uint32) (Profile, bool) {
	i := slices.IndexFunc(g.Profiles, func(p Profile) bool { return p.ID == id })
	if i < 0 {
		return Profile{}, false
	}
	return g.Profiles[i], true
}

// CompareProfiles puts smaller profiles first, and a plain profile before its
// variants, whose names extend its own.
func CompareProfiles(a, b Profile) int {
	return cmp.Or(
		cmp.Compare(a.MemoryBytes, b.MemoryBytes),
		cmp.Compare(a.ComputeSlices, b.ComputeSlices),
		cmp.Compare(a.Name, b.Name),
	)
}

// Placements lists where a profile can go, the place that blocks least first.
func (g *GPU) Placements(profile Profile) []Partition {
	placements := make([]Partition, len(profile.Starts))
	for i, start := range profile.Starts {
		placements[i] = profile.At(start)
	}
	slices.SortFunc(placements, func(a, b Partition) int {
		return cmp.Or(cmp.Compare(g.blockedBy(a), g.blockedBy(b)), cmp.Compare(a.Start, b.Start))
	})
	return placements
}

// Partitions lists every profile at every placement, in order of preference.
func (g *GPU) Partitions() []Partition {
	var all []Partition
	for _, profile := range slices.SortedFunc(slices.Values(g.Profiles), CompareProfiles) {
		all = append(all, g.Placements(profile)...)
	}
	return all
}

// blockedBy weighs the placements that a partition rules out by their size.
func (g *GPU) blockedBy(p Partition) int {
	blocked := 0
	for _, profile := range g.Profiles {
		for _, start := range profile.Starts {
			if p.Overlaps(profile.At(start)) {
				blocked += profile.Size
			}
		}
	}
	return blocked
}
