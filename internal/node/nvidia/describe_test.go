package nvidia

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var must = testcheck.Must

func TestMain(m *testing.M) { simtest.Main(m) }

func open(t *testing.T, machine *simtest.Machine) *Driver {
	t.Helper()
	root, err := FindRoot("/", machine.Root)
	must(t, err)
	driver, err := Open(root)
	must(t, err)
	t.Cleanup(func() { must(t, driver.Close()) })
	return driver
}

func TestDescribe(t *testing.T) {
	machine := simtest.New(t, "H100-80GB:2")
	handle, err := open(t, machine).Describe(1)
	must(t, err)
	truth := machine.GPU(1)
	want := &gpu.GPU{
		UUID: truth.UUID, Index: 1, PCIBusID: truth.PCIBusID, PCIeRoot: truth.PCIeRoot, NUMANode: new(int64(truth.NUMANode)),
		ProductName: "NVIDIA H100 80GB HBM3", Brand: "Nvidia", Architecture: "Hopper", ComputeCapability: "9.0", AddressingMode: "HMM",
		DriverVersion: sim.DriverVersion, CUDADriverVersion: "13.0", MemoryBytes: 81559 * gpu.MiB, TimeSlicing: true, MIG: gpu.MIGSwitchable,
		MPS: gpu.MPSSupport{MultiUser: true},
	}
	if diff := cmp.Diff(want, handle.GPU, cmpopts.IgnoreFields(gpu.GPU{}, "Profiles")); diff != "" {
		t.Error(diff)
	}
	wantProfile := gpu.Profile{
		ID: 9, Name: "3g.40gb", MaxInstances: 2, ComputeSlices: 3, Size: 4, Starts: []int{0, 4},
		Resources: gpu.Resources{MemoryBytes: 40448 * gpu.MiB, Multiprocessors: 60, CopyEngines: 3, Decoders: 3, JPEGEngines: 3},
	}
	got, _ := handle.GPU.Profile(9)
	if diff := cmp.Diff(wantProfile, got); diff != "" || machine.Changes() != 0 {
		t.Errorf("%d changes\n%s", machine.Changes(), diff)
	}
}

var optionalQueries = []string{
	"nvmlDeviceGetName", "nvmlDeviceGetBrand", "nvmlDeviceGetArchitecture", "nvmlDeviceGetCudaComputeCapability",
	"nvmlDeviceGetAddressingMode", "nvmlDeviceGetVirtualizationMode", "nvmlDeviceGetMigMode", "nvmlDeviceGetP2PStatus",
	"nvmlSystemGetCudaDriverVersion",
}

func checkUsable(t *testing.T, machine *simtest.Machine) {
	t.Helper()
	driver := open(t, machine)
	handle, err := driver.Describe(0)
	must(t, err)
	_, err = handle.Layout()
	must(t, err)
	driver.NVLinkGroups(NewWiring(nil))
	if handle.GPU.UUID != machine.GPU(0).UUID {
		t.Errorf("described %+v", handle.GPU)
	}
}

func TestOptionalQueriesMayBeUnsupported(t *testing.T) {
	for _, call := range append(optionalQueries, "nvmlDeviceGetMemoryInfo", "nvmlDeviceGetGpuInstanceProfileInfo", "nvmlDeviceGetGpuInstancePossiblePlacements", sim.SMICall) {
		t.Run(call, func(t *testing.T) {
			machine := simtest.New(t, "H100-80GB:2")
			machine.Must(machine.Inject(sim.Fault{Call: call, Return: hardware.ErrNotSupported}))
			checkUsable(t, machine)
		})
	}
}

func TestOptionalQueriesMayBeMissingFromTheLibrary(t *testing.T) {
	for _, call := range optionalQueries {
		t.Run(call, func(t *testing.T) {
			machine := simtest.New(t, "H100-80GB:2")
			machine.Must(machine.HideSymbol(call))
			checkUsable(t, machine)
		})
	}
}

func TestNVLinkGroups(t *testing.T) {
	machine := simtest.New(t, "H100-80GB:4+pairs,L4:2")
	want := map[string]string{}
	for index, first := range []int{0, 0, 2, 2, 4, 5} {
		want[machine.GPU(index).UUID] = machine.GPU(first).UUID
	}
	if diff := cmp.Diff(want, open(t, machine).NVLinkGroups(NewWiring(nil))); diff != "" {
		t.Error(diff)
	}
}

func TestAPartitionGetsAllItsMultiprocessorsAndItsOwnUUID(t *testing.T) {
	machine := simtest.New(t, "H100-80GB:1+mig")
	machine.Must(machine.SetQuirks(0, hardware.Quirks{FreshMIGUUIDs: true}))
	handle, err := open(t, machine).Describe(0)
	must(t, err)
	found := follow(t, handle)
	for _, profile := range append(handle.GPU.Profiles, handle.GPU.Profiles...) {
		partition := profile.At(0)
		must(t, handle.CreateInstance(partition))
		must(t, handle.CreateCompute(partition))
		_, err := handle.Layout()
		must(t, err)
		<-found
		layout, err := handle.Layout()
		must(t, err)
		want := []gpu.ComputeInstance{{UUID: machine.GPU(0).Instances[0].Compute[0].UUID, Slices: profile.ComputeSlices, Multiprocessors: profile.Multiprocessors}}
		if diff := cmp.Diff(want, layout.Instances[0].Computes, cmpopts.IgnoreFields(gpu.ComputeInstance{}, "Stamp")); diff != "" {
			t.Errorf("%s\n%s", profile.Name, diff)
		}
		must(t, handle.Destroy(partition))
	}
}
