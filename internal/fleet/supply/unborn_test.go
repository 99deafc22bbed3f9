package supply

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/sim/boards"
)

// anonymous is what a scheduler sees of some GPUs, less their identity and some more attributes.
func anonymous(offerings []Offering, ignored ...resourceapi.QualifiedName) (devices []resourceapi.Device) {
	pool := Pool(offerings, true)
	for _, device := range devicesOf(pool) {
		device.Name = ""
		maps.DeleteFunc(device.Attributes, func(name resourceapi.QualifiedName, _ resourceapi.DeviceAttribute) bool {
			return strings.Contains(string(name), "/") || slices.Contains(append(ignored, "uuid", "parentUUID", "nvlinkGroup"), name)
		})
		for i, consumption := range device.ConsumesCounters {
			device.ConsumesCounters[i].CounterSet = ""
			for name, counter := range maps.Clone(consumption.Counters) {
				if strings.HasPrefix(name, gpu.ProfileCounterPrefix) {
					delete(consumption.Counters, name)
					consumption.Counters["some profile"] = counter
				}
			}
		}
		devices = append(devices, device)
	}
	return devices
}

func learnFrom(offerings []Offering) []v1alpha1.SeenGPUs {
	var (
		gpus []v1alpha1.GPUStatus
		pool []resourceapi.ResourceSlice
	)
	for i := range offerings {
		whole := offerings[i].Whole()
		status := v1alpha1.GPUStatus{Name: whole.Name, UUID: offerings[i].GPU.UUID, Attributes: whole.Attributes, Memory: whole.Capacity["memory"].Value}
		for _, profile := range offerings[i].GPU.Profiles {
			status.Profiles = append(status.Profiles, profile.Name)
		}
		gpus = append(gpus, status)
	}
	for _, slice := range Slices(Pool(offerings, true), driver, "node") {
		pool = append(pool, *slice)
	}
	return Learn(gpus, pool)
}

func TestANodeToComeOffersWhatARealOneDoes(t *testing.T) {
	for _, model := range boards.Models() {
		known, _ := gpu.LookupModel(model)
		mig, option := len(known.GPU().Profiles) > 0, ""
		if mig {
			option = "+mig"
		}
		t.Run(model, func(t *testing.T) {
			discovered := offeringsOf(t, model+":1"+option)
			declared, err := Declared(v1alpha1.PoolGPUs{Model: strings.ToLower(model), Count: 1, MIG: mig})
			must(t, err)
			ofTheDriver := []resourceapi.QualifiedName{"driverVersion", "cudaDriverVersion", "addressingMode", "mpsSupport", "timeSlicing"}
			if diff := cmp.Diff(anonymous(discovered, ofTheDriver...), anonymous(declared, ofTheDriver...)); diff != "" {
				t.Errorf("declared (-real +got):\n%s", diff)
			}
			// Under another name the catalogue cannot help.
			discovered[0].GPU.ProductName = "NVIDIA Z1"
			if diff := cmp.Diff(anonymous(discovered), anonymous(Recall(learnFrom(discovered)))); diff != "" {
				t.Errorf("learnt (-real +got):\n%s", diff)
			}
		})
	}
}

func TestAPolicyHidesNoRoomFromWhatIsLearnt(t *testing.T) {
	offerings := offeringsOf(t, "H100-80GB:2")
	for product, profiles := range map[string]int{"NVIDIA Z1": 1, "NVIDIA H100 80GB HBM3": 7} {
		for i := range offerings {
			offerings[i].GPU.ProductName, offerings[i].Policy.Profiles = product, []string{"1g.10gb"}
		}
		seen := learnFrom(offerings)
		recalled := Recall(seen)
		g := recalled[1].GPU
		if fit := g.Arrange(slices.Repeat([]string{"1g.10gb"}, 8), nil); len(seen) != 1 || len(fit) != 7 || len(g.Profiles)-1 != profiles || g.NVLinkGroup != recalled[0].GPU.UUID {
			t.Errorf("%s: %d kinds, %d partitions and %d profiles, in the group %s", product, len(seen), len(fit), len(g.Profiles)-1, g.NVLinkGroup)
		}
	}
}

func TestWhatCannotBeDeclared(t *testing.T) {
	for remedy, declared := range map[string]v1alpha1.PoolGPUs{
		"H100-80GB":      {Model: "H100"},
		"such as 24Gi":   {Model: "NVIDIA A10G", Memory: new(resource.MustParse("24"))},
		"start one node": {Model: "L4", MIG: true},
	} {
		if _, err := Declared(declared); err == nil || !strings.Contains(err.Error(), remedy) {
			t.Errorf("%+v: got %v, want %q", declared, err, remedy)
		}
	}
}
