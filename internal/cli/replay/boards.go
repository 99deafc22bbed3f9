package replay

import (
	"maps"
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

const (
	migModel   = "h100"
	h100Slices = 8
)

// Every board has these two devices, and then its partitions.
const (
	wholeDevice = iota
	sharedDevice
	firstPartition
)

// h100 is the 80 GB H100 as NVML describes it.
var h100 = &gpu.GPU{
	MemoryBytes: 81559 * gpu.MiB,
	Profiles: []gpu.Profile{
		profile(19, "1g.10gb", 7, 1, []int{0, 1, 2, 3, 4, 5, 6}, 9984, 16, 1, 1, 0),
		profile(20, "1g.10gb+me", 1, 1, []int{0, 1, 2, 3, 4, 5, 6}, 9984, 16, 1, 1, 1),
		profile(15, "1g.20gb", 4, 2, []int{0, 2, 4, 6}, 20096, 26, 1, 1, 0),
		profile(14, "2g.20gb", 3, 2, []int{0, 2, 4}, 20096, 32, 2, 2, 0),
		profile(9, "3g.40gb", 2, 4, []int{0, 4}, 40448, 60, 3, 3, 0),
		profile(5, "4g.40gb", 1, 4, []int{0}, 40448, 64, 4, 4, 0),
		profile(0, "7g.80gb", 1, 8, []int{0}, 81152, 132, 8, 7, 1),
	},
}

var h100Partitions = h100.Partitions()

// profile takes one count for decoders and JPEG engines, which an H100 pairs.
func profile(id uint32, name string, instances, size int, starts []int, mib, multiprocessors, copyEngines, decoders, ofaEngines int64) gpu.Profile {
	return gpu.Profile{
		ID: id, Name: name, MaxInstances: instances, ComputeSlices: int(name[0] - '0'), Size: size, Starts: starts,
		Resources: gpu.Resources{
			MemoryBytes: mib * gpu.MiB, Multiprocessors: multiprocessors, CopyEngines: copyEngines,
			Decoders: decoders, JPEGEngines: decoders, OFAEngines: ofaEngines,
		},
	}
}

// partitionSize is in thousandths of a GPU.
func partitionSize(memorySlices int) int {
	return gpu.Slices{Memory: float64(memorySlices)}.Room(gpu.Slices{Memory: h100Slices})
}

func newBoard(model string) *placement.Board {
	g, memorySlices := &gpu.GPU{MemoryBytes: 1}, 0
	if model == migModel {
		g, memorySlices = h100, h100Slices
	}
	names := slices.Sorted(maps.Keys(g.Counters()))
	inOrder := func(counters gpu.Counters) []int64 {
		amounts := make([]int64, len(names))
		for i, name := range names {
			amounts[i] = counters[name]
		}
		return amounts
	}
	all := inOrder(g.Counters())
	devices := []placement.Device{
		wholeDevice:  {Size: placement.Whole, Cost: all},
		sharedDevice: {Size: placement.Whole, Cost: all, Capacity: placement.Amounts{placement.Whole}},
	}
	for _, p := range g.Partitions() {
		profile, _ := g.Profile(p.ProfileID)
		devices = append(devices, placement.Device{Size: partitionSize(p.Size), Bulk: placement.BulkOf(profile.MemoryBytes, profile.Multiprocessors), Cost: inOrder(g.Cost(p))})
	}
	return placement.NewBoard(memorySlices, all, devices)
}

// selector is what a want matches on each model of GPU. There are few models,
// and a search of them is quicker than a map.
type selector struct {
	hardware []*placement.Hardware
	offers   []placement.Offer
}

func newSelector(w want, models []string, hardware []*placement.Hardware) *selector {
	s := &selector{}
	for i, model := range models {
		if offer := w.offerOn(model); offer.Devices != 0 {
			s.hardware, s.offers = append(s.hardware, hardware[i]), append(s.offers, offer)
		}
	}
	return s
}

func (s *selector) Offer(h *placement.Hardware) placement.Offer {
	if i := slices.Index(s.hardware, h); i >= 0 {
		return s.offers[i]
	}
	return placement.Offer{}
}

func (w want) offerOn(model string) (offer placement.Offer) {
	switch {
	case !w.allows(model):
	case w.profile != "":
		for i, p := range h100Partitions {
			if model == migModel && p.Profile == w.profile {
				offer.Devices = offer.Devices.With(firstPartition + i)
			}
		}
	case w.size == placement.Whole:
		offer.Devices = offer.Devices.With(wholeDevice)
	default:
		offer.Devices = offer.Devices.With(sharedDevice)
		offer.Amounts = []placement.Amounts{sharedDevice: {int64(w.size)}}
	}
	return offer
}
