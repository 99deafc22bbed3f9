package supply

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/sim/boards"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func TestFirstFit(t *testing.T) {
	type claim struct{ form, selector, want string }
	small := func(want string) claim { return claim{"mig", "true", want} }
	atLeast := func(memory, want string) claim {
		return claim{"mig", `c.memory.compareTo(quantity("` + memory + `")) >= 0`, want}
	}
	for name, test := range map[string]struct {
		boards string
		claims []claim
	}{
		"small partitions fill one GPU and spare the next": {"H100-80GB:2", []claim{
			small("0/1g.10gb@6"), small("0/1g.10gb@4"), small("0/1g.10gb@5"), small("0/1g.10gb@0"),
			small("0/1g.10gb@1"), small("0/1g.10gb@2"), small("0/1g.10gb@3"),
			{"gpu", "true", "1/gpu"}, small(""), {"shared", "true", ""},
		}},
		"three small ones leave room for a 4g": {"H100-80GB:1", []claim{
			small("0/1g.10gb@6"), small("0/1g.10gb@4"), small("0/1g.10gb@5"), {"mig", `a.profile == "4g.40gb"`, "0/4g.40gb@0"},
		}},
		"a size gets the smallest profile on any board": {"H100-80GB:1,A100-40GB:1+mig", []claim{
			atLeast("4Gi", "1/1g.5gb@6"), atLeast("30Gi", "0/3g.40gb@4"), atLeast("100Gi", ""),
		}},
		"a share keeps the other forms out": {"H100-80GB:1", []claim{
			{"shared", "true", "0/shared"}, {"gpu", "true", ""}, small(""), {"shared", "true", "0/shared"},
		}},
		"48 shares": {"L4:1", append(slices.Repeat([]claim{{"shared", "true", "0/shared"}}, 48), claim{"shared", "true", ""})},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScheduler(t, offeringsOf(t, test.boards))
			for i, c := range test.claims {
				if got := s.allocate(c.form, c.selector); got != c.want {
					t.Fatalf("claim %d (%s, %s) got %q, want %q", i, c.form, c.selector, got, c.want)
				}
			}
		})
	}
}

func TestEveryBoardHasTheSameKeys(t *testing.T) {
	var all []string
	for _, model := range boards.Models() {
		all = append(all, model+":1")
	}
	offerings := offeringsOf(t, strings.Join(all, ",")+",A100-80GB:2+mig,A30:1+mig")
	keysByForm := map[string][]resourceapi.QualifiedName{}
	for _, device := range devicesOf(Pool(offerings, true)) {
		keys := slices.Concat(slices.Sorted(maps.Keys(device.Attributes)), slices.Sorted(maps.Keys(device.Capacity)))
		form := *device.Attributes["type"].StringValue
		if keysByForm[form] == nil {
			keysByForm[form] = keys
		}
		if diff := cmp.Diff(keysByForm[form], keys); diff != "" || len(keys) > 29 {
			t.Errorf("%s has %d keys\n%s", device.Name, len(keys), diff)
		}
		if problems := validation.IsDNS1123Label(device.Name); len(problems) > 0 {
			t.Errorf("%s: %v", device.Name, problems)
		}
	}
	for _, offering := range offerings {
		for _, want := range offering.Available() {
			name := offering.GPU.DeviceName(want)
			if got, _ := offering.GPU.Device(name); got != want || !offering.GPU.Owns(name) {
				t.Errorf("%s reads back as %+v", name, got)
			}
		}
	}
}

func TestFormsFollowWhatTheModeAllows(t *testing.T) {
	unpartitioned := []string{"gpu", "monitor", "mps", "shared"}
	for boards, want := range map[string]struct {
		forms   []string
		support string
	}{
		"L4:1":                 {unpartitioned, "Unsupported"},
		"P100:1":               {[]string{"gpu", "monitor", "shared"}, "Unsupported"},
		"A10:1":                {unpartitioned, "Unsupported"},
		"A100-40GB:1":          {unpartitioned, "FixedOff"},
		"A100-40GB:1+mig":      {[]string{"mig", "monitor"}, "FixedOn"},
		"H100-80GB:1":          {append([]string{"mig"}, unpartitioned...), "Dynamic"},
		"H100-80GB:1+mig":      {append([]string{"mig"}, unpartitioned...), "Dynamic"},
		"H100-80GB:1+vgpu":     {unpartitioned, "FixedOff"},
		"H100-80GB:1+mig+vgpu": {[]string{"mig", "monitor"}, "FixedOn"},
	} {
		t.Run(boards, func(t *testing.T) {
			var forms []string
			for _, device := range devicesOf(Pool(offeringsOf(t, boards), true)) {
				forms = append(forms, *device.Attributes["type"].StringValue)
				if got := *device.Attributes["migSupport"].StringValue; got != want.support {
					t.Fatalf("migSupport is %s", got)
				}
			}
			if diff := cmp.Diff(want.forms, slices.Compact(forms)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAShareDefaultsToItsPartRoundedDown(t *testing.T) {
	got := map[resourceapi.QualifiedName]string{}
	for name, capacity := range devicesOf(Pool(offeringsOf(t, "L4:1"), true))[3].Capacity {
		got[name] = capacity.RequestPolicy.Default.String() + " of " + capacity.Value.String()
	}
	want := map[resourceapi.QualifiedName]string{"shares": "1 of 48", "memory": "479Mi of 23034Mi", "compute": "20 of 1k"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestForeignPartitionsArePublishedAsTheyAre(t *testing.T) {
	machine := simtest.New(t, "H100-80GB:1+mig")
	finished, err := machine.CreateInstance(0, "4g.40gb", 0)
	must(t, err)
	_, err = machine.CreateBareInstance(0, "2g.20gb", 4)
	must(t, err)
	offerings, _ := discover(t, machine)
	pool := Pool(offerings, true)
	if diff := cmp.Diff([]string{"1g.10gb@6", "1g.10gb+me@6", "1g.20gb@6", "4g.40gb@0", "monitor"}, describeAll(pool)); diff != "" {
		t.Fatal(diff)
	}
	if got := *devicesOf(pool)[3].Attributes["uuid"].StringValue; got != finished.Compute[0].UUID {
		t.Errorf("uuid is %q, want %q", got, finished.Compute[0].UUID)
	}
}

func TestASplitPartitionOffersEachComputeInstance(t *testing.T) {
	offerings := offeringsOf(t, "A30:1+mig")
	profile, _ := offerings[0].GPU.Profile(0)
	offerings[0].Foreign = []gpu.Instance{{Partition: profile.At(0), Computes: []gpu.ComputeInstance{
		{ID: 0, UUID: "MIG-a", Slices: 2, Multiprocessors: 28}, {ID: 1, UUID: "MIG-b", Slices: 1, Multiprocessors: 14},
	}}}
	s := newScheduler(t, offerings)
	got := []string{s.allocate("mig", `c.multiprocessors == quantity("14")`), s.allocate("mig", `a.uuid == "MIG-a"`), s.allocate("mig", "true")}
	if diff := cmp.Diff([]string{"0/1c.4g.24gb@0", "0/2c.4g.24gb@0", ""}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAForeignPartitionOffersTheMultiprocessorsThatItHas(t *testing.T) {
	offerings := offeringsOf(t, "H100-80GB:1+mig")
	profile, _ := offerings[0].GPU.Profile(15)
	offerings[0].Foreign = []gpu.Instance{{Partition: profile.At(0), Computes: []gpu.ComputeInstance{{UUID: "MIG-a", Slices: 1, Multiprocessors: 16}}}}
	if got := newScheduler(t, offerings).allocate("mig", `a.uuid == "MIG-a" && c.multiprocessors == quantity("16")`); got != "0/1g.20gb@0" {
		t.Errorf("allocated %q, want the 1g.20gb that has 16 of its profile's 26 multiprocessors", got)
	}
}

func TestAWithdrawnDeviceStaysWhileAClaimMayHaveIt(t *testing.T) {
	offering := offeringsOf(t, "A100-40GB:1")[0]
	var memory Memory
	start := time.Now()
	memory.Linger([]Offering{offering}, start)
	offering.MIGEnabled, offering.InUse = true, []gpu.Device{{Form: gpu.Shared}}
	for _, step := range []struct {
		after time.Duration
		want  []string
	}{
		{time.Hour, []string{"mps " + gpu.WithdrawnTaint, "shared " + gpu.WithdrawnTaint}},
		{time.Hour + LingerTime, []string{"monitor", "shared " + gpu.WithdrawnTaint}},
	} {
		offerings := []Offering{offering}
		memory.Linger(offerings, start.Add(step.after))
		got := describeAll(Pool(offerings, true))
		if diff := cmp.Diff(step.want, got[len(got)-2:]); diff != "" {
			t.Error(diff)
		}
	}
}

func TestNoTolerationJoinsTheHoldersOfAWithheldGPU(t *testing.T) {
	offered := offeringsOf(t, "L4:2")
	for _, form := range []gpu.Form{gpu.Shared, gpu.MPS} {
		offerings := slices.Clone(offered)
		s := newScheduler(t, offerings)
		s.tolerations = []resourceapi.DeviceToleration{{Operator: resourceapi.DeviceTolerationOpExists}}
		holder := s.allocate(string(form), "true")
		offerings[0].Policy.Withheld, offerings[0].InUse = true, []gpu.Device{{Form: form}}
		s.pool = Pool(offerings, true)
		if next := s.allocate(string(form), "true"); holder != "0/"+string(form) || next != "1/"+string(form) {
			t.Errorf("the holder has %s, and the next claim got %s", holder, next)
		}
	}
}

func TestWithoutOverlapNothingExcludesAnythingElse(t *testing.T) {
	machine := simtest.New(t, "A30:2+mig,H100-80GB:1,L4:1")
	_, err := machine.CreateInstance(1, "2g.12gb", 0)
	must(t, err)
	offerings, _ := discover(t, machine)
	pool := Pool(offerings, false)
	want := []string{"1g.6gb@0", "1g.6gb@1", "1g.6gb@2", "1g.6gb@3", "1g.6gb@2", "1g.6gb@3", "2g.12gb@0", "gpu", "gpu", "monitor", "monitor", "monitor", "monitor"}
	if diff := cmp.Diff(want, describeAll(pool)); diff != "" || len(pool.Slices) != 1 {
		t.Errorf("%d slices\n%s", len(pool.Slices), diff)
	}
	for _, device := range devicesOf(pool) {
		if device.ConsumesCounters != nil || device.AllowMultipleAllocations != nil {
			t.Errorf("%s uses a gated field", device.Name)
		}
	}
}

func TestSemver(t *testing.T) {
	for version, want := range map[string]string{"550.163.01": "550.163.1", "9.0": "9.0.0", "": "0.0.0", "580.65.06-grid.1": "580.65.6"} {
		if got := *semver(version).VersionValue; got != want {
			t.Errorf("%q: got %s", version, got)
		}
	}
}

func TestAPolicyNarrowsTheOffer(t *testing.T) {
	offering := offeringsOf(t, "H100-80GB:1")[0]
	for name, test := range map[string]struct {
		policy gpu.Policy
		want   []string
	}{
		"withheld":            {gpu.Policy{Withheld: true}, nil},
		"forms":               {gpu.Policy{Forms: []gpu.Form{gpu.Whole, gpu.MPS}}, []string{"gpu", "monitor", "mps"}},
		"forms, and profiles": {gpu.Policy{Forms: []gpu.Form{gpu.MIG}, Profiles: []string{"3g.40gb"}}, []string{"3g.40gb@4", "3g.40gb@0", "monitor"}},
	} {
		offering.Policy = test.policy
		if diff := cmp.Diff(test.want, describeAll(Pool([]Offering{offering}, true))); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestAFixedLayoutOffersOnlyItsOwnPartitions(t *testing.T) {
	offerings := offeringsOf(t, "H100-80GB:1")
	o := &offerings[0]
	for _, device := range devicesOf(Pool(offerings, true)) {
		if _, marked := device.Attributes[gpu.FixedLayoutAttribute]; marked {
			t.Errorf("%s is marked without a policy", describe(device))
		}
	}
	settings := v1alpha1.GPUSettings{FixedLayout: true, KeepReady: []v1alpha1.ReadyPartitions{{Profile: "2g.20gb", Count: 2}, {Profile: "3g.40gb", Count: 1}}}
	o.Policy = PolicyOf(settings)
	o.Policy.Ready = o.GPU.Arrange(ReadyProfiles(settings, o.GPU), nil)
	var got []string
	for _, device := range devicesOf(Pool(offerings, true)) {
		got = append(got, fmt.Sprint(describe(device), " ", device.Attributes[gpu.FixedLayoutAttribute].BoolValue != nil))
	}
	slices.Sort(got)
	want := []string{"2g.20gb@0 true", "2g.20gb@2 true", "3g.40gb@4 true", "gpu true", "monitor false", "mps false", "shared false"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestKeptReadyPartitionsGoFirstAndAreSparedLongest(t *testing.T) {
	offerings := offeringsOf(t, "H100-80GB:3")
	offerings[0].Policy.Ready = offerings[0].GPU.Arrange([]string{"2g.20gb"}, nil)
	offerings[2].Policy.Ready = offerings[2].GPU.Arrange([]string{"3g.40gb", "1g.10gb"}, nil)
	s := newScheduler(t, offerings)
	got := []string{s.allocate("gpu", "true"), s.allocate("mig", "true"), s.allocate("mig", `a.profile == "3g.40gb"`)}
	if diff := cmp.Diff([]string{"1/gpu", "2/1g.10gb@0", "2/3g.40gb@4"}, got); diff != "" {
		t.Error(diff)
	}
}
