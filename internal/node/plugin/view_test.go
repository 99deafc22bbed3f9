package plugin

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/claimstatus"
	"github.com/kerf-gpu/kerf/internal/node/gpunode"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/preflight"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

var (
	halfProfile = gpu.Profile{ID: 5, Name: "2g", MaxInstances: 2, Size: 2, Starts: []int{0, 2}}
	testGPU     = &gpu.GPU{UUID: "GPU-a", PCIBusID: "a", MIG: gpu.MIGSwitchable, Profiles: []gpu.Profile{halfProfile}}
	firstHalf   = gpu.Device{Form: gpu.MIG, Partition: halfProfile.At(0)}
	job         = v1alpha1.ClaimReference{Namespace: "team", Name: "job", UID: "job"}
	broken      = cannotPrepare("failed", "broken", everyDevice)
)

func idleView() view {
	return view{gpus: []gpuView{{Seen: inventory.Seen{GPU: testGPU}}}}
}

func claimHolding(namespace string, use gpu.Use, admin bool) record.Claim {
	return record.Claim{Namespace: namespace, Name: "job", UID: "job", Holds: []record.Hold{record.NewHold(testGPU, use, admin)}}
}

func TestWhichFailedClaimsAreUnservable(t *testing.T) {
	for name, test := range map[string]struct {
		alter func(*view)
		want  bool
	}{
		"its device is on offer":  {func(*view) {}, false},
		"its device is tainted":   {func(v *view) { v.gpus[0].troubles = []trouble{broken} }, true},
		"its GPU is withheld":     {func(v *view) { v.gpus[0].effective.Withheld = true }, true},
		"its GPU is gone":         {func(v *view) { v.gpus = nil }, true},
		"the driver may yet come": {func(v *view) { v.gpus, v.Problem = nil, errors.New("no driver") }, false},
		"the driver has not come": {func(v *view) { v.gpus, v.Problem, v.uptime = nil, errors.New("no driver"), driverGrace }, true},
		"shared on other terms":   {func(v *view) { v.failures[0].termsDiffer = true }, true},
		"MPS is still down":       {func(v *view) { v.failures[0].avoidsNoMPS, v.outages.mps = true, "down" }, true},
		"MPS is back":             {func(v *view) { v.failures[0].avoidsNoMPS = true }, false},
		"its own allocation":      {func(v *view) { v.gpus[0].allocations = []gpunode.Allocation{{Claim: job, Device: firstHalf}} }, false},
		"another's allocation":    {func(v *view) { v.gpus[0].allocations = []gpunode.Allocation{{Device: firstHalf}} }, true},
	} {
		v := idleView()
		v.failures = []failure{{UnservableClaim: v1alpha1.UnservableClaim{ClaimReference: job}, devices: []string{"gpu-a"}}}
		test.alter(&v)
		if got := v.unservable(v.offerings()); len(got) > 0 != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestWhatAClaimIsToldOfItsPartition(t *testing.T) {
	carve := func(g *gpuView, p gpu.Partition) {
		g.Layout = gpu.Layout{MIGEnabled: true, Instances: []gpu.Instance{{Partition: p, Computes: []gpu.ComputeInstance{{UUID: "MIG-1"}}}}}
	}
	device := testGPU.DeviceName(firstHalf)
	for name, test := range map[string]struct {
		alter func(*gpuView)
		want  []claimstatus.Report
	}{
		"not there yet": {alter: func(*gpuView) {}},
		"there": {func(g *gpuView) {
			carve(g, firstHalf.Partition)
			g.Own.Partitions = []record.Partition{record.Partition(firstHalf.Partition)}
		}, []claimstatus.Report{{Device: device, Partition: v1alpha1.PartitionStatus{Profile: "2g", PlacementSize: 2, UUID: "MIG-1"}}}},
		"tainted": {func(g *gpuView) { g.troubles = []trouble{broken} }, []claimstatus.Report{{Device: device, Failure: "broken"}}},
		"a foreign one is in the way": {
			func(g *gpuView) { carve(g, gpu.Partition{ProfileID: 19, Profile: "1g", Start: 1, Size: 1}) },
			[]claimstatus.Report{{Device: device, Failure: "somebody else has changed the GPU, and 2g at slice 0 no longer fits"}},
		},
		"released":     {alter: func(g *gpuView) { g.troubles, g.allocations[0].Released = []trouble{broken}, true }},
		"no partition": {alter: func(g *gpuView) { g.troubles, g.allocations[0].Device = []trouble{broken}, gpu.Device{Form: gpu.Whole} }},
	} {
		v := idleView()
		v.gpus[0].allocations = []gpunode.Allocation{{Claim: job, Device: firstHalf}}
		test.alter(&v.gpus[0])
		if diff := cmp.Diff(test.want, v.claimReports()[job]); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestTheReasonsOfTheNodesConditions(t *testing.T) {
	harmless := broken
	harmless.harmless = true
	for name, test := range map[string]struct {
		alter func(*view)
		want  []string
	}{
		"all is well":        {func(*view) {}, []string{"Healthy", "Planned", "Ready"}},
		"awaiting a plan":    {func(v *view) { v.waiting = true }, []string{"Healthy", "AwaitingPlan", "Ready"}},
		"a GPU in trouble":   {func(v *view) { v.gpus[0].troubles = []trouble{broken} }, []string{"CannotPrepare", "Planned", "Ready"}},
		"a harmless trouble": {func(v *view) { v.gpus[0].troubles = []trouble{harmless} }, []string{"Healthy", "Planned", "Ready"}},
		"a driver upgrade":   {func(v *view) { v.Problem = errUpgrading }, []string{"DriverUpgrade", "Planned", "Ready"}},
		"an obstacle comes first": {func(v *view) {
			v.Problem, v.obstacles = errors.New("no driver"), []preflight.Obstacle{{Kind: preflight.DRADriver}}
		}, []string{string(preflight.DRADriver), "Planned", "Ready"}},
	} {
		v := idleView()
		test.alter(&v)
		var got []string
		for _, c := range v.status(v.offerings(), nil).Conditions {
			got = append(got, c.Reason)
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestTheTermsThatAGPUPublishes(t *testing.T) {
	mps, shared := gpu.Use{Device: gpu.Device{Form: gpu.MPS}}, gpu.Use{Device: gpu.Device{Form: gpu.Shared}}
	long := gpu.Use{Device: shared.Device, TimeSlice: gpu.TimeSliceLong}
	for name, test := range map[string]struct {
		claims []record.Claim
		want   gpu.Terms
	}{
		"one tenant":   {[]record.Claim{claimHolding("a", mps, false), claimHolding("a", mps, false)}, gpu.Terms{Tenant: "a"}},
		"two tenants":  {[]record.Claim{claimHolding("a", mps, false), claimHolding("b", mps, false)}, gpu.Terms{Tenant: gpu.SeveralTenants}},
		"admin access": {[]record.Claim{claimHolding("a", mps, true)}, gpu.Terms{}},
		"an interval":  {[]record.Claim{claimHolding("a", long, false), claimHolding("b", shared, false)}, gpu.Terms{Interval: gpu.TimeSliceLong}},
	} {
		if diff := cmp.Diff(test.want, view{claims: test.claims}.termsOn(testGPU.UUID)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestTheClaimsThatALogLineNames(t *testing.T) {
	use, other := gpu.Use{Device: firstHalf}, gpu.Use{Device: gpu.Device{Form: gpu.Whole}}
	for name, test := range map[string]struct {
		claims      []record.Claim
		allocations []gpunode.Allocation
		want        []string
	}{
		"held":               {claims: []record.Claim{claimHolding("b", use, false), claimHolding("c", other, false), claimHolding("a", use, false)}, want: []string{"a/job", "b/job"}},
		"allocated":          {allocations: []gpunode.Allocation{{Claim: job, Device: firstHalf}, {Device: other.Device}}, want: []string{"team/job"}},
		"held and allocated": {[]record.Claim{claimHolding("team", use, false)}, []gpunode.Allocation{{Claim: job, Device: firstHalf}}, []string{"team/job"}},
		"released":           {allocations: []gpunode.Allocation{{Claim: job, Device: firstHalf, Released: true}}},
		"admin access":       {claims: []record.Claim{claimHolding("a", use, true)}},
	} {
		if diff := cmp.Diff(test.want, claimsFor(testGPU.UUID, []gpu.Use{use}, test.claims, test.allocations)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
