package fleet

import (
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// Tariff says what part of its GPU an allocation of a device is charged: see gpu.Slices.
type Tariff struct {
	// Model is the productName.
	Model string
	// Fraction is for all of the device.
	Fraction    float64
	memoryBytes int64
}

// TariffOf reads a device of a GPU that has that many memory slices.
func TariffOf(device *resourceapi.Device, memorySlices int) Tariff {
	memory := device.Capacity[gpu.MemoryCapacity].Value
	t := Tariff{Model: text(device, "productName"), Fraction: 1, memoryBytes: memory.Value()}
	if formOf(device) == gpu.MIG {
		t.Fraction = partitionCharge(device, memorySlices)
	}
	return t
}

func partitionCharge(device *resourceapi.Device, memorySlices int) float64 {
	profile, size := text(device, "profile"), number(device, "placementSize")
	if size == 0 {
		// NVIDIA's driver, on a node that has not yet migrated, gives only the profile's name.
		var sevenths float64
		_, _ = fmt.Sscanf(profile, "%f", &sevenths) // Without a number it counts for nothing.
		return sevenths / gpu.MostComputeSlices
	}
	own, whole := gpu.Slices{Memory: float64(size)}, gpu.Slices{Memory: float64(max(1, memorySlices))}
	var part, of int
	if _, err := fmt.Sscanf(profile, "%dc.%dg", &part, &of); err == nil && of > 0 {
		own.Memory *= float64(part) / float64(of)
	}
	// Boards with eight memory slices have seven of compute. On the others the two are cut alike.
	if own.Compute, whole.Compute = own.Memory, whole.Memory; memorySlices == 8 {
		own.Compute, whole.Compute = float64(number(device, "computeSlices")), gpu.MostComputeSlices
	}
	return own.Charge(whole)
}

// TariffIn finds a device among a node's slices.
func TariffIn(pool []resourceapi.ResourceSlice, name string) (Tariff, bool) {
	var found *resourceapi.Device
	counters := map[string][]string{}
	for _, slice := range pool {
		if i := slices.IndexFunc(slice.Spec.Devices, func(d resourceapi.Device) bool { return d.Name == name }); i >= 0 {
			found = &slice.Spec.Devices[i]
		}
		for _, set := range slice.Spec.SharedCounters {
			counters[set.Name] = slices.Collect(maps.Keys(set.Counters))
		}
	}
	if found == nil {
		return Tariff{}, false
	}
	var (
		siblings []*resourceapi.Device
		names    []string
	)
	for _, slice := range pool {
		for i := range slice.Spec.Devices {
			if device := &slice.Spec.Devices[i]; gpuOf(device) == gpuOf(found) {
				if siblings = append(siblings, device); len(device.ConsumesCounters) > 0 {
					names = counters[device.ConsumesCounters[0].CounterSet]
				}
			}
		}
	}
	return TariffOf(found, memorySlicesOf(siblings, names)), true
}

// FractionOf is that of one allocation of the device.
func (t Tariff) FractionOf(result *resourceapi.DeviceRequestAllocationResult) float64 {
	if result.ShareID == nil {
		return t.Fraction
	}
	compute, memory := result.ConsumedCapacity[gpu.ComputeCapacity], result.ConsumedCapacity[gpu.MemoryCapacity]
	return (&gpu.GPU{MemoryBytes: t.memoryBytes}).Share(compute.Value(), memory.Value()).Fraction()
}

// Charge is a part of one GPU.
type Charge struct {
	Model string
	GPUs  float64
}

func (b *board) charge(pick placement.Pick) Charge {
	tariff := b.tariffs[pick.Device]
	if pick.Amounts == (placement.Amounts{}) {
		return Charge{tariff.Model, tariff.Fraction}
	}
	return Charge{tariff.Model, tariff.FractionOf(&resourceapi.DeviceRequestAllocationResult{ShareID: new(types.UID), ConsumedCapacity: b.consumed(pick)})}
}

// Charges returns those of picks on the machine.
func (m *Machine) Charges(picks []placement.Pick) (charges []Charge) {
	for _, pick := range picks {
		charges = append(charges, m.published[pick.GPU].board.charge(pick))
	}
	return charges
}
