package supply

import (
	"cmp"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Pool lays out a node's devices. With overlap, every form of each GPU is
// there, on one counter set per GPU; without, only forms that exclude nothing.
func Pool(offerings []Offering, overlap bool) resourceslice.Pool {
	var (
		offers      []offer
		counterSets []resourceapi.CounterSet
	)
	for i := range offerings {
		offering := &offerings[i]
		offers = append(offers, offering.offers(overlap)...)
		if overlap {
			counterSets = append(counterSets, resourceapi.CounterSet{Name: offering.GPU.Name(), Counters: counters(offering.GPU.Counters())})
		}
	}
	slices.SortFunc(offers, firstFitOrder)

	var pool resourceslice.Pool
	for sets := range slices.Chunk(counterSets, resourceapi.ResourceSliceMaxCounterSets) {
		pool.Slices = append(pool.Slices, resourceslice.Slice{SharedCounters: sets})
	}
	for chunk := range slices.Chunk(offers, resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures) {
		devices := make([]resourceapi.Device, len(chunk))
		for i, o := range chunk {
			devices[i] = o.device(overlap)
		}
		pool.Slices = append(pool.Slices, resourceslice.Slice{Devices: devices})
	}
	if len(pool.Slices) == 0 {
		// An empty pool shows that the driver runs.
		pool.Slices = []resourceslice.Slice{{}}
	}
	return pool
}

// Fingerprint is equal for arguments that give Pool the same result.
func Fingerprint(offerings []Offering, overlap bool) string {
	text := fmt.Append(nil, overlap)
	for i := range offerings {
		offering := &offerings[i]
		// All else about a GPU follows from its UUID while one driver is loaded.
		text = fmt.Appendln(text, offering.GPU.UUID, offering.GPU.NVLinkGroup, len(offering.GPU.Profiles), offering.migSupport(), offering.GPU.MPS, offering.Policy, offering.Terms, offering.Foreign)
		for _, o := range offering.offers(overlap) {
			text = fmt.Appendln(text, o.Device, o.taints)
		}
	}
	return string(text)
}

// firstFitOrder is the driver's only lever on the stock allocator, which takes
// the first device that fits. Small devices come first across the node, then
// shares of small GPUs, and of one profile the kept-ready ones; one GPU fills
// before the next is opened; and on a GPU, the placement that blocks least
// is first.
func firstFitOrder(a, b offer) int {
	return cmp.Or(
		compareBool(a.Form != gpu.MIG && a.Form != gpu.Whole, b.Form != gpu.MIG && b.Form != gpu.Whole),
		cmp.Compare(a.memory(), b.memory()),
		compareBool(a.Form != gpu.MIG, b.Form != gpu.MIG),
		cmp.Compare(a.Form, b.Form),
		gpu.CompareProfiles(a.profile(), b.profile()),
		compareBool(b.preferred, a.preferred),
		cmp.Compare(a.offering.GPU.PCIBusID, b.offering.GPU.PCIBusID),
		cmp.Compare(a.rank, b.rank),
	)
}

func (o offer) memory() int64 {
	if o.Form == gpu.MIG {
		return o.profile().MemoryBytes
	}
	return o.offering.GPU.MemoryBytes
}

// profile is the zero Profile for a device that is no partition.
func (o offer) profile() gpu.Profile {
	if o.Form != gpu.MIG {
		return gpu.Profile{}
	}
	profile, _ := o.offering.GPU.Profile(o.Partition.ProfileID)
	return profile
}

// Slices returns a node's pool as the objects that the API server would hold.
func Slices(pool resourceslice.Pool, driver, node string) []*resourceapi.ResourceSlice {
	objects := make([]*resourceapi.ResourceSlice, len(pool.Slices))
	for i, slice := range pool.Slices {
		objects[i] = &resourceapi.ResourceSlice{
			TypeMeta:   metav1.TypeMeta{APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "ResourceSlice"},
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%05x-%s-%s", i, driver, node)},
			Spec: resourceapi.ResourceSliceSpec{
				Driver:         driver,
				NodeName:       &node,
				Pool:           resourceapi.ResourcePool{Name: node, Generation: 1, ResourceSliceCount: int64(len(pool.Slices))},
				Devices:        slice.Devices,
				SharedCounters: slice.SharedCounters,
			},
		}
	}
	return objects
}

// Sample is a slice with every gated field that Kerf uses, to try on an API server.
func Sample(driver, node string) *resourceapi.ResourceSlice {
	always := Trouble{Key: gpu.WithdrawnTaint, Blocks: func(gpu.Device) bool { return true }}
	offering := &Offering{GPU: &gpu.GPU{PCIBusID: "probe", MemoryBytes: 1 << 30}, Troubles: []Trouble{always}}
	shared := gpu.Device{Form: gpu.Shared}
	sample := Slices(Pool(nil, true), driver, node)[0]
	sample.Name, sample.GenerateName = "", "kerf-probe-"
	device := offering.offer(shared, 0).device(true)
	device.BindingConditions, device.BindingFailureConditions = []string{v1alpha1.DeviceCarved}, []string{v1alpha1.DeviceCarveFailed}
	sample.Spec.Devices = []resourceapi.Device{device}
	return sample
}
