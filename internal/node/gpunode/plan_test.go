package gpunode

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

var (
	half    = gpu.Profile{ID: 5, Name: "2g", MaxInstances: 2, Size: 2, Starts: []int{0, 2}}
	testGPU = &gpu.GPU{UUID: "GPU-a", PCIBusID: "a", MIG: gpu.MIGSwitchable, Profiles: []gpu.Profile{half}}
)

func specOf(settings v1alpha1.GPUSettings) v1alpha1.GPUNodeSpec {
	return v1alpha1.GPUNodeSpec{GPUs: []v1alpha1.GPUPlan{{UUID: testGPU.UUID, Policy: "p", GPUSettings: settings}}}
}

func TestEffectivePolicy(t *testing.T) {
	type specs = []v1alpha1.GPUNodeSpec
	twoHalves := []v1alpha1.ReadyPartitions{{Profile: "2g", Count: 2}}
	ready := specOf(v1alpha1.GPUSettings{KeepReady: twoHalves})
	for name, test := range map[string]struct {
		specs       specs
		cannotCarve bool
		foreign     []gpu.Partition
		want        gpu.Policy
		shortfall   string
	}{
		"withheld until planned":      {want: gpu.Policy{Withheld: true}},
		"the last spec counts":        {specs: specs{ready, specOf(v1alpha1.GPUSettings{Shares: 3, BindingConditions: true})}, want: gpu.Policy{Shares: 3, BindingConditions: true}},
		"a plan outlives its entry":   {specs: specs{specOf(v1alpha1.GPUSettings{Shares: 3}), {}}, want: gpu.Policy{Shares: 3}},
		"ready partitions are placed": {specs: specs{ready}, want: gpu.Policy{Ready: []gpu.Partition{half.At(0), half.At(2)}}},
		"a foreign one is in the way": {
			specs: specs{ready}, foreign: []gpu.Partition{half.At(0)}, want: gpu.Policy{Ready: []gpu.Partition{half.At(2)}},
			shortfall: "only 1 of the 2 partitions that policy p keeps ready fit; shorten its keepReady",
		},
		"none where Kerf cannot carve": {specs: specs{ready}, cannotCarve: true},
		"another board's profile":      {specs: specs{specOf(v1alpha1.GPUSettings{KeepReady: []v1alpha1.ReadyPartitions{{Profile: "7g", Count: 1}}})}},
		"a form that is not allowed": {
			specs: specs{specOf(v1alpha1.GPUSettings{KeepReady: twoHalves, Forms: []v1alpha1.Form{"gpu"}})}, want: gpu.Policy{Forms: []gpu.Form{gpu.Whole}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan := New()
			for _, spec := range test.specs {
				plan.setSpec(spec)
				plan.For(testGPU, true, nil) // What this caches must not outlast a change.
			}
			want := EffectivePolicy{Policy: test.want, Planned: len(test.specs) > 0, Shortfall: test.shortfall}
			if diff := cmp.Diff(want, plan.For(testGPU, !test.cannotCarve, test.foreign)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAllocations(t *testing.T) {
	claim := v1alpha1.ClaimReference{Namespace: "team", Name: "job", UID: "uid"}
	whole := gpu.Device{Form: gpu.Whole}
	for name, test := range map[string]struct {
		device     string
		releasedAt int64
		want       []Allocation
	}{
		"released":                {"gpu-a", 7, []Allocation{{Claim: claim, AllocatedAt: 7, Device: whole, Released: true}}},
		"allocated anew since":    {"gpu-a", 6, []Allocation{{Claim: claim, AllocatedAt: 7, Device: whole}}},
		"another GPU's":           {device: "gpu-b"},
		"a profile that it lacks": {device: "gpu-a-mig-7g-0-at-0"},
	} {
		t.Run(name, func(t *testing.T) {
			plan := New()
			plan.setSpec(v1alpha1.GPUNodeSpec{Allocations: []v1alpha1.Allocation{
				{ClaimReference: claim, Devices: []string{test.device}, AllocatedAt: &metav1.Time{Time: time.Unix(7, 0)}},
			}})
			plan.Release("uid", test.releasedAt)
			if diff := cmp.Diff(test.want, plan.Allocations(testGPU)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestMemoryLimitsAreEnforcedByDefaultOnceThePlanIsKnown(t *testing.T) {
	p := New()
	expect := func(want v1alpha1.MemoryLimits) {
		t.Helper()
		if got := p.MemoryLimits(testGPU.UUID); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect("")
	p.setDefault([]string{testGPU.UUID})
	expect(v1alpha1.MemoryLimitsEnforce)
	p.setSpec(specOf(v1alpha1.GPUSettings{MemoryLimits: v1alpha1.MemoryLimitsReport}))
	expect(v1alpha1.MemoryLimitsReport)
}
