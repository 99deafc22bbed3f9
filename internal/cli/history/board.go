package history

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Board is a kind of GPU.
type Board struct {
	// Product is the name that the driver gives.
	Product string
	// MemoryBytes is 0 if neither the series nor the catalogue tell.
	MemoryBytes int64
	// Model is the catalogue's board of the same chip and memory. Its Name is empty if there is none.
	Model gpu.Model
}

// NewBoard takes the memory that was reported, or 0.
func NewBoard(product string, memoryBytes int64) Board {
	b := Board{Product: product, MemoryBytes: memoryBytes}
	for _, m := range gpu.Models() {
		listed := m.GPU().MemoryBytes
		// dcgm-exporter leaves out the driver's reserve.
		near := memoryBytes > listed*95/100 && memoryBytes <= listed*101/100
		if memoryBytes == 0 && gpu.IsModel(product, m.Name) || near && gpu.IsModel(product, m.Chip()) {
			b.Model, b.MemoryBytes = m, max(listed, memoryBytes)
			if near && !gpu.IsModel(product, m.GPU().ProductName) {
				b.MemoryBytes = memoryBytes
			}
		}
	}
	return b
}

var profileName = regexp.MustCompile(`(\d)g\.(\d{1,4})gb`)

// Profiles are the plain ones, from the smallest. A board that the catalogue lacks has none.
func (b Board) Profiles() []gpu.Profile {
	plain := slices.DeleteFunc(slices.Clone(b.Model.GPU().Profiles), func(p gpu.Profile) bool { return profileName.FindString(p.Name) != p.Name })
	slices.SortFunc(plain, gpu.CompareProfiles)
	return plain
}

// Whole is the grant of all of it.
func (b Board) Whole() gpu.Grant { return gpu.Grant{Compute: 1, Memory: 1, MemoryBytes: b.MemoryBytes} }

// Partition is the grant of a profile. One that the catalogue lacks is judged by its name, as on a board with seven slices.
func (b Board) Partition(profile string) gpu.Grant {
	parts := profileName.FindStringSubmatch(profile)
	if parts == nil {
		return b.Whole()
	}
	g := b.Model.GPU()
	for _, p := range g.Profiles {
		if p.Name == parts[0] {
			return g.Grant(gpu.Device{Form: gpu.MIG, Partition: p.At(0)}, gpu.Layout{})
		}
	}
	computeSlices, _ := strconv.ParseFloat(parts[1], 64)
	gigabytes, _ := strconv.ParseInt(parts[2], 10, 64)
	part := min(1, computeSlices/gpu.MostComputeSlices)
	return gpu.Grant{Compute: part, Memory: part, MemoryBytes: gigabytes * 1e9}
}
