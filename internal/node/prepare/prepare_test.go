package prepare

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	oci "github.com/opencontainers/runtime-spec/specs-go"
	resourceapi "k8s.io/api/resource/v1"
	"tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

func TestOneGPUTakesEachFormInTurn(t *testing.T) {
	for resting, boards := range map[string]string{"off": "H100-80GB:1", "on": "H100-80GB:1+mig"} {
		t.Run(boards, func(t *testing.T) {
			n := newNode(t, boards)
			n.Must(n.SetQuirks(0, hardware.Quirks{MinorFollowsMode: true}))
			small, large := n.claim("small", "0/1g.10gb@6"), n.claim("large", "0/4g.40gb@0")
			n.prepare(small, large, small)
			n.expect("on 1g.10gb@6 4g.40gb@0")
			n.unprepare(small, small)
			n.expect("on 4g.40gb@0")
			n.unprepare(large)
			n.expect(resting)

			whole := withInterval(n.claim("whole", "0/gpu"), "Short")
			n.prepare(whole)
			n.expect("off Short")
			n.unprepare(whole)
			n.expectClean(resting)
		})
	}
}

// container applies CDI devices as a runtime does.
func (n *node) container(ids []string) *oci.Spec {
	n.t.Helper()
	cache, err := cdi.NewCache(cdi.WithSpecDirs(n.path("cdi")), cdi.WithAutoRefresh(false))
	n.Must(err)
	spec := &oci.Spec{}
	_, err = cache.InjectDevices(spec, ids...)
	n.Must(err)
	return spec
}

func (n *node) capability(file string) string {
	n.t.Helper()
	text, err := os.ReadFile(n.Root + "/proc/driver/nvidia/capabilities/" + file)
	n.Must(err)
	return "/dev/nvidia-caps/nvidia-cap" + strings.Fields(string(text))[1]
}

func TestEachRequestGetsExactlyItsDeviceNodes(t *testing.T) {
	n := newNode(t, "H100-80GB:2")
	n.Must(n.SetQuirks(0, hardware.Quirks{MinorFollowsMode: true}))
	claim := n.claim("mixed", "0/3g.40gb@4", "1/gpu")
	nic := resourceapi.DeviceRequestAllocationResult{Request: "nic", Driver: "net.example.com", Pool: pool, Device: n.deviceName("0/gpu")}
	claim.Status.Allocation.Devices.Results = append(claim.Status.Allocation.Devices.Results, nic)
	devices, err := n.Prepare(t.Context(), claim)
	n.Must(err)

	carved := n.GPU(0)
	instance := fmt.Sprintf("gpu%d/mig/gi%d", carved.Minor, carved.Instances[0].ID)
	control := []string{"/dev/nvidia-modeset", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/nvidiactl"}
	want := map[string][]string{
		"r0": append([]string{fmt.Sprint("/dev/nvidia", carved.Minor), n.capability(instance + "/access"), n.capability(instance + "/ci0/access")}, control...),
		"r1": append([]string{fmt.Sprint("/dev/nvidia", n.GPU(1).Minor)}, control...),
	}
	got := map[string][]string{}
	for _, device := range devices {
		request, spec := device.Requests[0], n.container(device.CDIDeviceIDs)
		for _, node := range spec.Linux.Devices {
			got[request] = append(got[request], node.Path)
		}
		slices.Sort(got[request])
		slices.Sort(want[request])
		hasLibrary := slices.ContainsFunc(spec.Mounts, func(m oci.Mount) bool { return m.Destination == "/usr/lib64/libcuda.so."+sim.DriverVersion })
		if !hasLibrary || !slices.Contains(spec.Process.Env, "NVIDIA_VISIBLE_DEVICES=void") || spec.Hooks.CreateContainer[0].Path != "/hook" {
			t.Errorf("%s lacks the driver: mounts %v, environment %v, hooks %v", request, spec.Mounts, spec.Process.Env, spec.Hooks)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAMissingDeviceNodeFailsTheClaim(t *testing.T) {
	n := newNode(t, "L4:1")
	path := fmt.Sprint(n.Root, "/dev/nvidia", n.GPU(0).Minor)
	n.restart(func() {
		n.Must(errors.Join(os.Rename(path, path+".away"), os.Remove(n.Root+"/usr/bin/nvidia-modprobe")))
	})
	if n.Inventory.Snapshot().GPUs[0].Unusable == nil {
		t.Error("the scan did not notice")
	}
	claim := n.claim("a", "0/gpu")
	n.refuses(claim, path, "missing")
	n.expectClean("off")
	n.Must(os.Rename(path+".away", path))
	n.prepare(claim)
}

func TestABadConfigFailsItsClaimAloneAndTouchesNothing(t *testing.T) {
	n := newNode(t, "H100-80GB:2,P100:1")
	fromClaim := resourceapi.AllocationConfigSourceClaim
	for mention, claim := range map[string]*resourceapi.ResourceClaim{
		"sharing.timeSlicingConfig.interval": withInterval(n.claim("a", "0/1g.10gb@6", "1/gpu"), "Forever"),
		`unknown field "sharing.stratgy"`:    configured(n.claim("b", "0/1g.10gb@6"), fromClaim, "MigDeviceConfig", `{"stratgy":"MPS"}`),
		"takes a MigDeviceConfig":            configured(n.claim("c", "0/1g.10gb@6"), fromClaim, "GpuConfig", interval("Long"), "r0"),
		"timeSlicing is true":                withInterval(n.claim("d", "0/1g.10gb@6", "2/gpu"), "Long"),
		"of the same claim":                  configured(withInterval(n.claim("e", "1/shared", "1/shared"), "Long"), fromClaim, "GpuConfig", interval("Short"), "r1"),
	} {
		n.refuses(claim, mention)
	}
	if n.Changes() != 0 {
		t.Errorf("the hardware was changed %d times", n.Changes())
	}
	n.expectClean("off", "off", "off")
	n.prepare(withInterval(n.claim("good", "2/gpu"), "Default"))
}

func TestAClaimsConfigOverridesItsClasses(t *testing.T) {
	n := newNode(t, "L4:3,H100-80GB:1")
	claim := n.claim("a", "0/gpu", "1/gpu", "2/gpu", "3/1g.10gb@6")
	claim.Status.Allocation.Devices.Results[2].Request = "r2/first"
	claim.Status.Allocation.Devices.Results[3].Request = "r3/second"
	configured(claim, resourceapi.AllocationConfigSourceClaim, "GpuConfig", interval("Long"), "r1")
	configured(claim, resourceapi.AllocationConfigSourceClaim, "GpuConfig", interval("Medium"), "r2", "r3")
	configured(claim, resourceapi.AllocationConfigSourceClass, "GpuConfig", interval("Short"))
	n.prepare(claim)
	n.expect("off Short", "off Long", "off Medium", "on 1g.10gb@6")
}

func TestTheIntervalIsRestoredAfterItsLastUser(t *testing.T) {
	n := newNode(t, "L4:1")
	n.Must(n.SetTimeSlice(0, hardware.TimeSliceMedium))
	plain, a, b := n.claim("plain", "0/shared"), withInterval(n.claim("a", "0/shared"), "Long"), withInterval(n.claim("b", "0/shared"), "Long")
	n.prepare(plain)
	n.expect("off Medium")
	n.prepare(a, b)
	n.refuses(withInterval(n.claim("c", "0/shared"), "Short"), "interval Short differs from Long", "held by claim team/")
	n.unprepare(a)
	n.restart(func() {})
	n.expect("off Long")
	n.unprepare(b, plain)
	n.expectClean("off Medium")
}

func TestAmpereAndGuestsAreNeverSwitched(t *testing.T) {
	n := newNode(t, "A100-40GB:1+mig,A100-40GB:1,H100-80GB:1+vgpu")
	partition := n.claim("partition", "0/1g.5gb@6")
	n.prepare(partition)
	n.unprepare(partition)
	before := n.Changes()
	for i, device := range []string{"0/gpu", "1/1g.5gb@6", "2/1g.10gb@6"} {
		n.refuses(n.claim(fmt.Sprint(i), device), "does not switch")
	}
	n.expectClean("on", "off", "off")
	if n.Changes() != before {
		t.Error("the hardware was changed")
	}
}

func TestForeignPartitionsAreUsedAndNeverDestroyed(t *testing.T) {
	n := newNode(t, "H100-80GB:1")
	own := n.claim("own", "0/1g.10gb@6")
	n.prepare(own)
	foreign, err := n.CreateInstance(0, "4g.40gb", 0)
	n.Must(err)
	user := n.claim("user", "0/4g.40gb@0")
	n.prepare(user)
	n.unprepare(user, own)
	n.refuses(n.claim("overlap", "0/1g.10gb@0"), "4g.40gb at slice 0, which Kerf did not make")
	n.refuses(n.claim("whole", "0/gpu"), "which Kerf did not make")
	n.restart(func() {})
	n.expectClean("on 4g.40gb@0")
	if n.GPU(0).Instances[0].Serial != foreign.Serial {
		t.Error("the partition was remade")
	}
}

func TestAFailedClaimIsRolledBackWhole(t *testing.T) {
	for name, fault := range map[string]sim.Fault{
		"create partition 1g.10gb at slice 6": {Call: "nvmlGpuInstanceCreateComputeInstance", Return: hardware.ErrUnknown},
		"create partition":                    {Call: "nvmlDeviceCreateGpuInstanceWithPlacement", Return: hardware.ErrNoPermission},
		"switch MIG on":                       {Call: "nvmlDeviceSetMigMode", Return: hardware.ErrInUse, Activation: true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, "H100-80GB:3")
			fault.GPUs = []int{2}
			n.Must(n.Inject(fault))
			n.refuses(withInterval(n.claim("a", "0/gpu", "1/3g.40gb@4", "2/1g.10gb@6"), "Long"), "cannot "+name)
			n.expectClean("off", "off", "off")
		})
	}
}

func TestABurstOfClaims(t *testing.T) {
	n := newNode(t, "H100-80GB:4")
	var claims []*resourceapi.ResourceClaim
	for i := range 28 {
		claims = append(claims, n.claim(fmt.Sprint(i), fmt.Sprintf("%d/1g.10gb@%d", i%4, i/4)))
	}
	all := func(call func(*resourceapi.ResourceClaim) error) {
		var group sync.WaitGroup
		for _, claim := range claims {
			group.Go(func() {
				if err := call(claim); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
	}
	all(func(claim *resourceapi.ResourceClaim) error {
		_, err := n.Prepare(t.Context(), claim)
		return err
	})
	n.expect(slices.Repeat([]string{"on 1g.10gb@0 1g.10gb@1 1g.10gb@2 1g.10gb@3 1g.10gb@4 1g.10gb@5 1g.10gb@6"}, 4)...)
	all(func(claim *resourceapi.ResourceClaim) error { return n.Unprepare(t.Context(), string(claim.UID)) })
	n.expectClean("off", "off", "off", "off")
}
