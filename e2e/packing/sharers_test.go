package packing

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	rig "github.com/kerf-gpu/kerf/e2e/schedulerrig"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

func opaque(kind, settings string) resourceapi.DeviceConfiguration {
	raw := fmt.Sprintf(`{"apiVersion": "resource.nvidia.com/v1beta1", "kind": %q, "sharing": %s}`, kind, settings)
	return resourceapi.DeviceConfiguration{Opaque: &resourceapi.OpaqueDeviceConfiguration{Driver: rig.Driver, Parameters: runtime.RawExtension{Raw: []byte(raw)}}}
}

func interval(name string) resourceapi.DeviceConfiguration {
	return opaque("GpuConfig", fmt.Sprintf(`{"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": %q}}`, name))
}

func configured(w rig.Workload, config resourceapi.DeviceConfiguration, requests ...string) rig.Workload {
	w.Claim.Spec.Devices.Config = append(w.Claim.Spec.Devices.Config, resourceapi.DeviceClaimConfiguration{Requests: requests, DeviceConfiguration: config})
	return w
}

func sliced(name, length string) rig.Workload {
	return configured(rig.Claiming(name, fleet.SharedClass, 1), interval(length))
}

func mpsShare(name string) rig.Workload {
	w := rig.Claiming(name, fleet.MPSClass, 1)
	w.Claim.Spec.Devices.Requests[0].Exactly.Capacity = &resourceapi.CapacityRequirements{
		Requests: map[resourceapi.QualifiedName]resource.Quantity{"compute": resource.MustParse("100"), "memory": resource.MustParse("1Gi")},
	}
	return w
}

func asAlternative(w rig.Workload) rig.Workload {
	request := &w.Claim.Spec.Devices.Requests[0]
	request.FirstAvailable = []resourceapi.DeviceSubRequest{{Name: "only", DeviceClassName: request.Exactly.DeviceClassName, Capacity: request.Exactly.Capacity}}
	request.Exactly = nil
	return w
}

// joinGroup puts the rig's namespace into an MPS group, or into none, and waits for admission to see that.
func (e *env) joinGroup(group string, tenant gpu.Tenant) {
	e.t.Helper()
	_, err := e.Kubectl(e.t.Context(), "label", "--overwrite", "namespace", rig.Namespace, sharing.GroupLabel+"="+group)
	must(e.t, err)
	e.checkConfined(mpsShare("probe"), tenant, nil)
}

// checkConfined compares what admission makes of a claim with what the schedulers do.
func (e *env) checkConfined(w rig.Workload, tenant gpu.Tenant, classes fleet.Classes) {
	e.t.Helper()
	eventually(e.t, func() error {
		got, err := e.Client.ResourceV1().ResourceClaims(rig.Namespace).Create(e.t.Context(), w.Claim, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return err
		}
		want := sharing.Confine(rig.Driver, tenant, sharing.AsWritten(rig.Driver, got.Spec.Devices), classes)
		unordered := cmpopts.SortSlices(func(a, b resourceapi.DeviceSelector) bool { return a.CEL.Expression < b.CEL.Expression })
		if diff := cmp.Diff(want, got.Spec.Devices, unordered, cmpopts.EquateEmpty()); diff != "" {
			return fmt.Errorf("claim %s (-Confine +admission):\n%s", w.Claim.Name, diff)
		}
		return nil
	})
}

func testSharingSelectors(e *env) {
	class := &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "patient"}, Spec: resourceapi.DeviceClassSpec{Config: []resourceapi.DeviceClassConfiguration{
		{DeviceConfiguration: interval("Long")}, {DeviceConfiguration: opaque("MigDeviceConfig", `{"strategy": "MPS"}`)},
	}}}
	_, err := e.Client.ResourceV1().DeviceClasses().Create(e.t.Context(), class, metav1.CreateOptions{})
	must(e.t, err)
	classes := fleet.Classes{class.Name: class}
	underMPS := func(name, kind, settings string, requests ...string) rig.Workload {
		return configured(rig.Claiming(name, fleet.WholeClass, 1, "a.index == 0"), opaque(kind, `{"strategy": "MPS", "mpsConfig": {`+settings+`}}`), requests...)
	}
	forged := mpsShare("forged")
	forged.Claim.Spec.Devices = sharing.Confine(rig.Driver, gpu.GroupTenant("others"), forged.Claim.Spec.Devices, classes)
	for _, w := range []rig.Workload{
		rig.Claiming("plain", fleet.SharedClass, 1), sliced("default", "Default"), configured(sliced("last", "Long"), interval("Short"), "gpu"),
		configured(asAlternative(rig.Claiming("sub", fleet.SharedClass, 1)), interval("Medium"), "gpu/only"),
		mpsShare("share"), asAlternative(mpsShare("alternative")), forged,
		underMPS("mps", "GpuConfig", ""), underMPS("users", "GpuConfig", `"multiUser": true`), underMPS("named", "MigDeviceConfig", "", "gpu"),
		underMPS("threads", "GpuConfig", `"defaultActiveThreadPercentage": 0`), underMPS("memory", "MigDeviceConfig", `"defaultPinnedDeviceMemoryLimit": "1Gi"`),
		underMPS("devices", "GpuConfig", `"defaultPerDevicePinnedMemoryLimit": {"0": "1Gi"}`),
		rig.Claiming("inherited", class.Name, 1), configured(rig.Claiming("overridden", class.Name, 1), interval("Short")),
	} {
		e.checkConfined(w, rig.Namespace, classes)
	}

	claim := configured(mpsShare("twice"), opaque("GpuConfig", `{"strategy": "MPS"}`)).Claim
	claim.APIVersion, claim.Kind = resourceapi.SchemeGroupVersion.String(), "ResourceClaim"
	apply := func(flags ...string) error {
		manifest, err := json.Marshal(claim)
		must(e.t, err)
		_, err = e.Feed(e.t.Context(), string(manifest), append([]string{"apply"}, flags...)...)
		return err
	}
	must(e.t, apply())
	must(e.t, apply())
	must(e.t, apply("--server-side", "--force-conflicts"))
	must(e.t, apply("--server-side"))
	if claim.Spec.Devices.Requests[0].Exactly.Selectors = fleet.Selectors("true"); apply() == nil {
		e.t.Error("a change of the claim's own selectors was admitted")
	}
}

// No plugin runs here, so the attributes tell nothing, as when allocations are in flight.
func testSharersApart(e *env) {
	e.addNodes("H100-80GB:4", rig.Nodes(1)...)
	e.joinGroup("friends", gpu.GroupTenant("friends"))
	friends := []rig.Workload{mpsShare("friend-0"), onUpstreamsPath(mpsShare("friend-1"))}
	e.AddClaims(e.t, friends...)
	e.joinGroup("", rig.Namespace)
	burst := []rig.Workload{
		sliced("long-0", "Long"), sliced("short-0", "Short"), onUpstreamsPath(sliced("short-1", "Short")), sliced("long-1", "Long"),
		mpsShare("own-0"), mpsShare("own-1"), rig.Claiming("indifferent", fleet.SharedClass, 1),
	}
	e.submit(burst...)
	e.AddPods(e.t, friends...)
	e.scheduler = e.Installed.Run(e.t, rig.Kerf)
	for _, w := range slices.Concat(burst, friends) {
		e.await(w, rig.Bound)
	}
	used := slices.Concat(e.gpus("long"), e.gpus("short"), e.gpus("own"), e.gpus("friend"))
	expect(e.t, "the GPUs of the four kinds", slices.Sorted(slices.Values(used)), []string{first + "/0", first + "/1", first + "/2", first + "/3"})

	waiting := onUpstreamsPath(sliced("waiting", "Medium"))
	e.submit(waiting)
	e.await(waiting, func(pod *corev1.Pod) bool { return rig.Verdict(pod) != "" })
	expect(e.t, "the GPUs of a third interval", e.gpus("waiting"), nil)

	// The sharer that names no interval is in nobody's way.
	e.Remove(e.t, "waiting", "short-1")
	urgent := sliced("urgent", "Medium")
	e.preempt(urgent, burst[1])
	freed := e.gpus("short")
	e.Remove(e.t, "short-0")
	e.await(urgent, rig.Bound)
	expect(e.t, "the preemptor's GPU", e.gpus("urgent"), freed)
	expect(e.t, "disagreements", e.scheduler.Disagreements(), 0)
}
