package supply

import (
	"maps"
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/sim/boards"
	"github.com/kerf-gpu/kerf/internal/sim/catalog"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

// budget is what is left of a published counter set.
type budget map[string]int64

// spend returns the budget after a device, and whether the device fits.
func (b budget) spend(device resourceapi.Device) (budget, bool) {
	left := maps.Clone(b)
	for name, counter := range device.ConsumesCounters[0].Counters {
		if left[name] -= counter.Value.Value(); left[name] < 0 {
			return nil, false
		}
	}
	return left, true
}

// compareWithHardware tries every set of the GPU's published partitions that
// has no impossible subset, on the counters and on NVML. It returns how many
// sets could be created.
func compareWithHardware(t *testing.T, offering Offering, hardware *nvidia.Handle) int {
	t.Helper()
	pool := Pool([]Offering{offering}, true)
	full := budget{}
	for name, counter := range pool.Slices[0].SharedCounters[0].Counters {
		full[name] = counter.Value.Value()
	}
	var partitions, others []resourceapi.Device
	for _, device := range devicesOf(pool) {
		switch {
		case *device.Attributes["type"].StringValue == string(gpu.Monitor):
		case *device.Attributes["type"].StringValue != string(gpu.MIG):
			others = append(others, device)
		case *device.Attributes["uuid"].StringValue == "":
			partitions = append(partitions, device)
		}
	}
	var extend func(set []string, left budget, rest []resourceapi.Device) int
	extend = func(set []string, left budget, rest []resourceapi.Device) int {
		sets := 1
		for _, other := range others {
			if _, admitted := left.spend(other); admitted != (len(set) == 0) {
				t.Fatalf("beside %v, the counters admit %s: %t", set, other.Name, admitted)
			}
		}
		for i, device := range rest {
			target, _ := offering.GPU.Device(device.Name)
			after, admitted := left.spend(device)
			err := hardware.CreateInstance(target.Partition)
			if admitted != (err == nil) {
				t.Fatalf("beside %v, the counters admit %s: %t, but NVML says: %v", set, describe(device), admitted, err)
			}
			if admitted {
				sets += extend(append(set, describe(device)), after, rest[i+1:])
				must(t, hardware.Destroy(target.Partition))
			}
		}
		return sets
	}
	return extend(nil, full, partitions)
}

func TestCountersAdmitExactlyWhatTheHardwareCanCreate(t *testing.T) {
	for _, model := range boards.Models() {
		board := catalog.Lookup(model)
		if !board.HasMIG() {
			continue
		}
		t.Run(model, func(t *testing.T) {
			offerings, hardware := discover(t, simtest.New(t, model+":1+mig"))
			published := map[string]int{}
			for _, d := range offerings[0].Available() {
				published[d.Partition.Profile]++
			}
			for _, profile := range board.Profiles {
				if published[profile.Name] != len(profile.Starts) {
					t.Errorf("%s has %d placements, and %d are published", profile.Name, len(profile.Starts), published[profile.Name])
				}
			}
			t.Logf("%d sets", compareWithHardware(t, offerings[0], hardware[0]))
		})
	}
}

// A foreign partition that nobody has claimed draws on no counter, yet it
// takes slices, engines and its profile's quota.
func TestCountersStayExactBesideAForeignPartition(t *testing.T) {
	for model, profile := range map[string]string{"A100-40GB": "1g.5gb+me", "H100-80GB": "3g.40gb", "RTX-PRO-6000-Blackwell": "1g.24gb"} {
		t.Run(model, func(t *testing.T) {
			machine := simtest.New(t, model+":1+mig")
			_, err := machine.CreateInstance(0, profile, 0)
			must(t, err)
			offerings, hardware := discover(t, machine)
			if sets := compareWithHardware(t, offerings[0], hardware[0]); sets < 10 {
				t.Errorf("only %d sets are left", sets)
			}
		})
	}
}
