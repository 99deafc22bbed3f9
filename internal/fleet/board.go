package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// board stands for all GPUs that differ only in their identity, so that a
// selector is evaluated once for them all.
type board struct {
	*placement.Board
	signature signature
	// devices are those of the first such GPU.
	devices      []*resourceapi.Device
	capabilities []Capability
	tariffs      []Tariff
	matches      map[*selector]match
}

func (f *Fleet) boardOf(p *publishedGPU) (*board, error) {
	signature := signatureOf(p)
	if b, known := f.boards[signature]; known {
		return b, nil
	}
	if len(p.devices) > placement.MaxDevices {
		return nil, fmt.Errorf("a GPU has %d devices, more than %d", len(p.devices), placement.MaxDevices)
	}
	var totals map[string]resourceapi.Counter
	if p.counterSet != nil {
		totals = p.counterSet.Counters
	}
	names := slices.Sorted(maps.Keys(totals))
	counters, memorySlices := values(names, totals), memorySlicesOf(p.devices, names)

	devices := make([]placement.Device, len(p.devices))
	for i, published := range p.devices {
		device := &devices[i]
		device.Size = roomOf(published, memorySlices)
		for _, consumption := range published.ConsumesCounters {
			device.Cost = values(names, consumption.Counters)
			for name := range consumption.Counters {
				if _, exists := totals[name]; !exists {
					return nil, fmt.Errorf("device %s draws on the unknown counter %s", published.Name, name)
				}
			}
		}
		if !ptr.Deref(published.AllowMultipleAllocations, false) {
			device.Bulk = bulkOf(published)
			continue
		}
		device.Capacity = amounts(published, func(name resourceapi.QualifiedName) int64 {
			capacity := published.Capacity[name]
			return capacity.Value.Value()
		})
		alone := len(p.devices) == 1 || len(counters) > 0 && slices.Equal(device.Cost, counters)
		if !alone || len(published.Capacity) > placement.Capacities || device.Capacity == (placement.Amounts{}) {
			return nil, fmt.Errorf("device %s is not shared in Kerf's way", published.Name)
		}
	}
	b := &board{Board: placement.NewBoard(memorySlices, counters, devices), signature: signature, devices: p.devices}
	for i := range b.devices {
		b.capabilities, b.tariffs = append(b.capabilities, b.capability(i)), append(b.tariffs, TariffOf(b.devices[i], memorySlices))
	}
	f.boards[signature] = b
	return b, nil
}

func values(names []string, counters map[string]resourceapi.Counter) []int64 {
	values := make([]int64, len(names))
	for i, name := range names {
		counter := counters[name]
		values[i] = counter.Value.Value()
	}
	return values
}

// amounts lists a figure for each of a device's capacities, in the order of their names.
func amounts(device *resourceapi.Device, figure func(resourceapi.QualifiedName) int64) placement.Amounts {
	var amounts placement.Amounts
	names := slices.Sorted(maps.Keys(device.Capacity))
	for i := range min(len(names), placement.Capacities) {
		amounts[i] = figure(names[i])
	}
	return amounts.On(placement.Terms{Count: figure(termCount), Sum: figure(termSum)})
}

// consumed undoes amounts: it gives a share's figures their capacities' names.
func (b *board) consumed(pick placement.Pick) map[resourceapi.QualifiedName]resource.Quantity {
	consumed := map[resourceapi.QualifiedName]resource.Quantity{}
	for i, name := range slices.Sorted(maps.Keys(b.devices[pick.Device].Capacity)) {
		consumed[name] = *resource.NewQuantity(pick.Amounts[i], resource.DecimalSI)
	}
	return consumed
}

func consumedBy(result *resourceapi.DeviceRequestAllocationResult, device *resourceapi.Device) placement.Amounts {
	return amounts(device, func(name resourceapi.QualifiedName) int64 {
		consumed := result.ConsumedCapacity[name]
		return consumed.Value()
	})
}

// memorySlicesOf is 0 for a GPU that offers no partitions.
func memorySlicesOf(devices []*resourceapi.Device, counters []string) int {
	reach, counted := 0, 0
	for _, device := range devices {
		reach = max(reach, number(device, "placementStart")+number(device, "placementSize"))
	}
	for _, counter := range counters {
		if strings.HasPrefix(counter, gpu.SliceCounterPrefix) {
			counted++
		}
	}
	switch {
	case reach == 0:
		return 0
	case counted > 0:
		return counted
	case reach > 4:
		// With limited forms there are no counters, and the partitions on offer may leave out the eighth slice.
		return max(8, reach)
	}
	return 4
}

// roomOf is the room that a device takes, which is not what it is charged: see gpu.Slices.
func roomOf(device *resourceapi.Device, memorySlices int) int {
	switch formOf(device) {
	case gpu.Monitor:
		return 0
	case gpu.MIG:
		if memorySlices == 0 {
			// NVIDIA's driver does not say. Sizes only rank placements.
			return placement.Whole / 8
		}
		return gpu.Slices{Memory: float64(number(device, "placementSize"))}.Room(gpu.Slices{Memory: float64(memorySlices)})
	default:
		return placement.Whole
	}
}

func bulkOf(device *resourceapi.Device) int64 {
	memory, compute := device.Capacity["memory"].Value, device.Capacity["multiprocessors"].Value
	switch formOf(device) {
	case gpu.Monitor:
		return 0
	case gpu.MIG:
		return placement.BulkOf(memory.Value(), compute.Value())
	default:
		return placement.BulkOf(memory.Value(), gpu.WholeCompute)
	}
}
