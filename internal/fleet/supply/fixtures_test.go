package supply

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var must = testcheck.Must

const driver = "gpu.nvidia.com"

func TestMain(m *testing.M) { simtest.Main(m) }

// discover reads a machine through NVML. Every partition counts as foreign.
func discover(t *testing.T, machine *simtest.Machine) ([]Offering, []*nvidia.Handle) {
	t.Helper()
	root, err := nvidia.FindRoot("/", machine.Root)
	must(t, err)
	session, err := nvidia.Open(root)
	must(t, err)
	t.Cleanup(func() { must(t, session.Close()) })
	var (
		offerings []Offering
		hardware  []*nvidia.Handle
	)
	for index := range machine.State().GPUs {
		handle, err := session.Describe(index)
		must(t, err)
		layout, err := handle.Layout()
		must(t, err)
		offerings = append(offerings, Offering{GPU: handle.GPU, MIGEnabled: layout.MIGEnabled, Foreign: layout.Instances})
		hardware = append(hardware, handle)
	}
	return offerings, hardware
}

func offeringsOf(t *testing.T, boards string) []Offering {
	t.Helper()
	offerings, _ := discover(t, simtest.New(t, boards))
	return offerings
}

func devicesOf(pool resourceslice.Pool) (devices []resourceapi.Device) {
	for _, slice := range pool.Slices {
		devices = append(devices, slice.Devices...)
	}
	return devices
}

// describe gives a device as "gpu", "shared" or "1g.10gb@6", with its taints.
func describe(d resourceapi.Device) string {
	text := *d.Attributes["type"].StringValue
	if profile, ok := d.Attributes["profile"]; ok {
		text = fmt.Sprintf("%s@%d", *profile.StringValue, *d.Attributes["placementStart"].IntValue)
	}
	for _, taint := range d.Taints {
		text += " " + taint.Key
	}
	return text
}

func describeAll(pool resourceslice.Pool) (texts []string) {
	for _, device := range devicesOf(pool) {
		texts = append(texts, describe(device))
	}
	return texts
}

// scheduler runs upstream's allocator over a pool, one claim at a time.
type scheduler struct {
	t     *testing.T
	pool  resourceslice.Pool
	state structured.AllocatedState
	// tolerations are those of each claim.
	tolerations []resourceapi.DeviceToleration
}

func newScheduler(t *testing.T, offerings []Offering) *scheduler {
	return &scheduler{t: t, pool: Pool(offerings, true), state: structured.AllocatedState{
		AllocatedDevices:         sets.New[structured.DeviceID](),
		AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
	}}
}

func (*scheduler) List() ([]*resourceapi.DeviceClass, error) { return nil, nil }

// Get treats a class name as a device type.
func (*scheduler) Get(form string) (*resourceapi.DeviceClass, error) {
	return &resourceapi.DeviceClass{Spec: resourceapi.DeviceClassSpec{Selectors: selector(`a.type == "` + form + `"`)}}, nil
}

// selector binds a and c to the driver's attributes and capacities.
func selector(expression string) []resourceapi.DeviceSelector {
	return []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
		Expression: fmt.Sprintf(`cel.bind(a, device.attributes[%[1]q], cel.bind(c, device.capacity[%[1]q], %s))`, driver, expression),
	}}}
}

var celCache = cel.NewCache(20, cel.Features{EnableConsumableCapacity: true})

// allocate returns the device that a claim gets, as "INDEX/1g.10gb@6", or "" if none fits.
func (s *scheduler) allocate(form, expression string) string {
	s.t.Helper()
	features := structured.Features{PartitionableDevices: true, ConsumableCapacity: true, DeviceTaints: true}
	allocator, err := structured.NewAllocator(s.t.Context(), features, s.state, s, Slices(s.pool, driver, "node"), celCache)
	must(s.t, err)
	claim := &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{
		Name:    "gpu",
		Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: form, Selectors: selector(expression), AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1, Tolerations: s.tolerations},
	}}}}}
	allocations, err := allocator.Allocate(s.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}, []*resourceapi.ResourceClaim{claim})
	must(s.t, err)
	if len(allocations) == 0 {
		return ""
	}
	result := allocations[0].Devices.Results[0]
	id := structured.MakeDeviceID(driver, result.Pool, result.Device)
	if result.ShareID == nil {
		s.state.AllocatedDevices.Insert(id)
	} else {
		s.state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
		s.state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
	}
	for _, device := range devicesOf(s.pool) {
		if device.Name == result.Device {
			return fmt.Sprintf("%d/%s", *device.Attributes["index"].IntValue, describe(device))
		}
	}
	return result.Device
}
