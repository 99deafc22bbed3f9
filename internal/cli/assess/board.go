package assess

import (
	"maps"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// Every board has these devices, and then its partitions.
const (
	wholeDevice = iota
	// replicaDevice is shared as the device plugin shares it, and shareDevice by sizes.
	replicaDevice
	shareDevice
	firstPartition
)

// parts is all of a GPU's memory or compute. Every number of replicas up to 16 divides it.
const parts = 720720

// board is a kind of GPU in placement's terms.
type board struct {
	*placement.Board
	product string
	// model is the catalogue's name, if it has the board.
	model      string
	gpu        gpu.GPU
	partitions []gpu.Partition
	hardware   *placement.Hardware
	selectors  map[size]*selector
}

// size is a whole GPU if it is zero.
type size struct {
	profile string
	// replica, memory and compute are out of parts. A size has a replica or the other two.
	replica, memory, compute int64
}

// need is so many devices of a size.
type need struct {
	size
	count int
}

// newBoard takes the zero Model for a board outside the catalogue, which then has no partitions.
func newBoard(product string, model gpu.Model) *board {
	b := &board{product: product, model: model.Name, gpu: gpu.GPU{MemoryBytes: 1}, selectors: map[size]*selector{}}
	if model.Name != "" {
		b.gpu = model.GPU()
	}
	b.partitions = b.gpu.Partitions()
	names := slices.Sorted(maps.Keys(b.gpu.Counters()))
	inOrder := func(counters gpu.Counters) (amounts []int64) {
		for _, name := range names {
			amounts = append(amounts, counters[name])
		}
		return amounts
	}
	all, memorySlices := inOrder(b.gpu.Counters()), 0
	devices := []placement.Device{
		wholeDevice:   {Size: placement.Whole, Cost: all},
		replicaDevice: {Size: placement.Whole, Cost: all, Capacity: placement.Amounts{parts}},
		shareDevice:   {Size: placement.Whole, Cost: all, Capacity: placement.Amounts{parts, parts, gpu.Policy{}.SharesOf(gpu.MPS)}},
	}
	for _, p := range b.partitions {
		memorySlices = max(memorySlices, p.Size)
	}
	for _, p := range b.partitions {
		profile, _ := b.gpu.Profile(p.ProfileID)
		devices = append(devices, placement.Device{
			Size: gpu.Slices{Memory: float64(p.Size)}.Room(gpu.Slices{Memory: float64(memorySlices)}),
			Bulk: placement.BulkOf(profile.MemoryBytes, profile.Multiprocessors), Cost: inOrder(b.gpu.Cost(p)),
		})
	}
	b.Board = placement.NewBoard(memorySlices, all, devices)
	b.hardware = &placement.Hardware{Board: b.Board}
	return b
}

// is says whether the metrics' board is this one, which a label may spell otherwise.
func (b *board) is(other history.Board) bool {
	return b.model != "" && b.model == other.Model.Name || slices.Equal(gpu.ModelWords(b.product), gpu.ModelWords(other.Product))
}

// profile also takes a name as a resource has it, with a dot for the plus.
func (b *board) profile(name string) (gpu.Profile, bool) {
	for _, p := range b.gpu.Profiles {
		if p.Name == name || strings.ReplaceAll(p.Name, "+", ".") == name {
			return p, true
		}
	}
	return gpu.Profile{}, false
}

// fraction is the part of a GPU that a size is charged, as kerf status counts it.
func (b *board) fraction(s size) float64 {
	profile, known := b.profile(s.profile)
	switch {
	case known:
		return b.gpu.Grant(gpu.Device{Form: gpu.MIG, Partition: profile.At(0)}, gpu.Layout{}).Fraction()
	case s.profile != "":
		return float64(computeSlicesOf(s.profile)) / gpu.MostComputeSlices
	case s.replica > 0:
		return float64(s.replica) / parts
	case s.memory > 0:
		return gpu.Grant{Compute: float64(s.compute) / parts, Memory: float64(s.memory) / parts}.Fraction()
	}
	return 1
}

// selector matches a size on one board, which is all that a pod is offered.
type selector struct {
	offer placement.Offer
	// room is the least that it takes of a GPU.
	room int
}

// Offer implements placement.Selector.
func (s *selector) Offer(*placement.Hardware) placement.Offer { return s.offer }

func (b *board) selector(s size) *selector {
	if known := b.selectors[s]; known != nil {
		return known
	}
	var offer placement.Offer
	switch {
	case s.profile != "":
		profile, _ := b.profile(s.profile)
		for i, p := range b.partitions {
			if p.Profile == profile.Name {
				offer.Devices = offer.Devices.With(firstPartition + i)
			}
		}
	case s.replica > 0:
		offer = placement.Offer{Devices: offer.Devices.With(replicaDevice), Amounts: []placement.Amounts{replicaDevice: {s.replica}}}
	case s.memory > 0:
		offer = placement.Offer{Devices: offer.Devices.With(shareDevice), Amounts: []placement.Amounts{shareDevice: {s.memory, s.compute, 1}}}
	default:
		offer.Devices = offer.Devices.With(wholeDevice)
	}
	b.selectors[s] = &selector{offer: offer}
	for device := range offer.Devices.All() {
		b.selectors[s].room = b.hardware.RoomOf(device, offer.AmountsOf(device))
	}
	return b.selectors[s]
}
