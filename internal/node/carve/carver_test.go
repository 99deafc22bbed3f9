package carve

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

var (
	oneSlice  = gpu.Profile{ID: 19, Name: "1g", MaxInstances: 4, Size: 1, Starts: []int{0, 1, 2, 3}}
	twoSlices = gpu.Profile{ID: 5, Name: "2g", MaxInstances: 2, Size: 2, Starts: []int{0, 2}}
	errBusy   = errors.New("busy")
)

func partition(p gpu.Partition) gpu.Device { return gpu.Device{Form: gpu.MIG, Partition: p} }
func holding(d gpu.Device) Want            { return Want{Held: []gpu.Use{{Device: d}}} }

// fakeGPU is Hardware in memory. Each change fails with err, if that is set.
type fakeGPU struct {
	described   *gpu.GPU
	layout      gpu.Layout
	fabric      gpu.Fabric
	timeSlice   gpu.TimeSlice
	computeMode gpu.ComputeMode
	err         error
}

func newFakeGPU() *fakeGPU {
	g := &gpu.GPU{UUID: "GPU-a", PCIBusID: "a", MIG: gpu.MIGSwitchable, Profiles: []gpu.Profile{oneSlice, twoSlices}}
	return &fakeGPU{described: g, fabric: gpu.FabricRegistered, timeSlice: gpu.TimeSliceDefault, computeMode: gpu.ComputeDefault}
}

func (f *fakeGPU) do(change func()) error {
	if f.err == nil {
		change()
	}
	return f.err
}

func (f *fakeGPU) Layout() (gpu.Layout, error) {
	if f.layout.MIGEnabled && f.described.ProfilesUnknown() {
		learned := *f.described
		learned.Profiles, f.described = []gpu.Profile{oneSlice}, &learned
	}
	layout := f.layout
	layout.Instances = slices.Clone(layout.Instances)
	return layout, nil
}

func (f *fakeGPU) Fabric() (gpu.Fabric, error)           { return f.fabric, nil }
func (f *fakeGPU) Description() *gpu.GPU                 { return f.described }
func (f *fakeGPU) TimeSlice() (gpu.TimeSlice, error)     { return f.timeSlice, nil }
func (f *fakeGPU) ComputeMode() (gpu.ComputeMode, error) { return f.computeMode, nil }
func (f *fakeGPU) CreateCompute(gpu.Partition) error     { return f.err }

func (f *fakeGPU) SetTimeSlice(to gpu.TimeSlice) error { return f.do(func() { f.timeSlice = to }) }

func (f *fakeGPU) SetComputeMode(to gpu.ComputeMode) error {
	return f.do(func() { f.computeMode = to })
}

func (f *fakeGPU) SetMIG(on bool) error {
	return f.do(func() { f.layout.MIGEnabled, f.layout.MIGPending = on, on })
}

func (f *fakeGPU) CreateInstance(p gpu.Partition) error {
	return f.do(func() {
		f.layout.Instances = append(f.layout.Instances, gpu.Instance{Partition: p, Computes: []gpu.ComputeInstance{{}}})
	})
}

func (f *fakeGPU) Destroy(p gpu.Partition) error {
	return f.do(func() {
		f.layout.Instances = slices.DeleteFunc(f.layout.Instances, func(i gpu.Instance) bool { return i.Partition == p })
	})
}

// logTo names each claim after the form or the profile that it uses.
func logTo(t *testing.T, lines *[]string) Log {
	write := func(object string) {
		var line struct {
			Msg, GPU, UUID, Reason, Profile, From, To string
			Start                                     int
			Enabled                                   bool
			Claims                                    []string
		}
		if err := json.Unmarshal([]byte(object), &line); err != nil || line.GPU != "gpu-a" || line.UUID != "GPU-a" {
			t.Errorf("the line %s does not name its GPU: %v", object, err)
		}
		what := fmt.Sprint(line.Enabled)
		if line.Profile != "" {
			what = fmt.Sprint(line.Profile, "@", line.Start)
		} else if line.To != "" {
			what = line.From + ">" + line.To
		}
		*lines = append(*lines, strings.Join(append([]string{line.Msg, what, line.Reason}, line.Claims...), ", "))
	}
	return Log{Logger: funcr.NewJSON(write, funcr.Options{}), Claims: func(_ *gpu.GPU, uses []gpu.Use) (names []string) {
		for _, use := range uses {
			names = append(names, string(use.Form)+use.Partition.Profile)
		}
		return names
	}}
}

func TestEachChangeIsLoggedOnceWithItsReason(t *testing.T) {
	small, large := partition(oneSlice.At(0)), partition(twoSlices.At(0))
	whole, shared := gpu.Device{Form: gpu.Whole}, gpu.Device{Form: gpu.Shared}
	ready := Want{Ready: []gpu.Partition{small.Partition}}
	sliced := Want{Held: []gpu.Use{{Device: shared, TimeSlice: gpu.TimeSliceLong}, {Device: shared}}}
	mps := Want{Held: []gpu.Use{{Device: gpu.Device{Form: gpu.MPS}, ComputeMode: gpu.ComputeExclusiveProcess}}}
	migOn := func(f *fakeGPU) { f.layout.MIGEnabled, f.layout.MIGPending = true, true }

	for name, test := range map[string]struct {
		// The GPU is set up, converged to before, altered, and converged to want.
		setUp, alter func(*fakeGPU)
		before, want Want
		lines        []string
	}{
		"a claim's partition": {want: holding(small), lines: []string{
			"Set MIG mode, true, for a claim, mig1g", "Created a partition, 1g@0, for a claim, mig1g"}},
		"carving ahead": {want: Want{Expected: []gpu.Device{large}}, lines: []string{
			"Set MIG mode, true, ahead of a claim, mig2g", "Created a partition, 2g@0, ahead of a claim, mig2g"}},
		"keeping ready": {want: ready, lines: []string{
			"Set MIG mode, true, to keep partitions ready", "Created a partition, 1g@0, to keep partitions ready"}},
		"a release": {before: holding(small), lines: []string{
			"Destroyed a partition, 1g@0, idle", "Set MIG mode, false, restored"}},
		"a claim displaces a ready partition": {before: ready, want: holding(large), lines: []string{
			"Destroyed a partition, 1g@0, for a claim, mig2g", "Created a partition, 2g@0, for a claim, mig2g"}},
		"a whole GPU is expected": {before: ready, want: Want{Expected: []gpu.Device{whole}}, lines: []string{
			"Destroyed a partition, 1g@0, ahead of a claim, gpu", "Set MIG mode, false, ahead of a claim, gpu"}},
		"a hint that was not followed is not blamed": {
			before: Want{Held: holding(small).Held, Ready: []gpu.Partition{oneSlice.At(1)}},
			want:   Want{Held: holding(small).Held, Expected: []gpu.Device{whole, large}},
			lines:  []string{"Destroyed a partition, 1g@1, idle"}},
		"MIG goes back on": {setUp: migOn, before: holding(whole), lines: []string{"Set MIG mode, true, restored"}},
		"learning the profiles": {
			setUp: func(f *fakeGPU) { f.described.ProfilesNeedMIG, f.described.Profiles = true, nil },
			want:  Want{Profiles: true},
			lines: []string{"Set MIG mode, true, to learn the MIG profiles", "Set MIG mode, false, restored"}},
		"a fabric that waits": {
			setUp:  func(f *fakeGPU) { migOn(f); f.fabric = gpu.FabricWaiting },
			before: holding(small), want: ready,
			lines: []string{"Destroyed a partition, 1g@0, to let the GPU register with its fabric"}},
		"a time slice names only who asked": {want: sliced, lines: []string{"Set the time slice, Default>Long, for a claim, shared"}},
		"MPS follows time slicing": {before: sliced, want: mps, lines: []string{
			"Set the time slice, Long>Default, restored", "Set the compute mode, Default>ExclusiveProcess, for a claim, mps"}},
		"settings are restored before MIG goes on": {before: mps, want: ready, lines: []string{
			"Set the compute mode, ExclusiveProcess>Default, restored",
			"Set MIG mode, true, to keep partitions ready", "Created a partition, 1g@0, to keep partitions ready"}},
		"a claim takes a ready partition": {before: ready, want: holding(small)},
		"a foreign partition stays":       {setUp: func(f *fakeGPU) { migOn(f); _ = f.CreateInstance(small.Partition) }},
		"failed partitions":               {before: ready, alter: func(f *fakeGPU) { f.err = errBusy }, want: holding(partition(twoSlices.At(2)))},
		"a failed switch":                 {alter: func(f *fakeGPU) { f.err = errBusy }, want: ready},
		"a failed setting":                {alter: func(f *fakeGPU) { f.err = errBusy }, want: sliced},
	} {
		t.Run(name, func(t *testing.T) {
			var lines []string
			hardware := newFakeGPU()
			if test.setUp != nil {
				test.setUp(hardware)
			}
			carver := NewCarver(hardware.described, hardware, noJournal{}, record.Changes{}, clock.RealClock{}, logTo(t, &lines))
			carver.Converge(test.before, InBackground)
			if lines = nil; test.alter != nil {
				test.alter(hardware)
			}
			carver.Converge(test.want, InBackground)
			carver.Converge(test.want, InBackground)
			if diff := cmp.Diff(test.lines, lines); diff != "" {
				t.Error(diff)
			}
		})
	}
}

type fullDisk struct{ noJournal }

func (fullDisk) Save(string, record.Changes) error { return errors.New("no space") }

func TestWhatOnePassDoes(t *testing.T) {
	first, second := oneSlice.At(0), oneSlice.At(1)
	ready := Want{Ready: []gpu.Partition{first, second}}
	type result struct {
		Partitions      []gpu.Partition
		MIG, Unfinished bool
		Failed          []Step
	}
	for name, test := range map[string]struct {
		journal  Journal
		occasion Occasion
		want     Want
		result   result
	}{
		"one hint at a time":       {noJournal{}, InBackground, ready, result{Partitions: []gpu.Partition{first}, MIG: true, Unfinished: true}},
		"no hint before a claim":   {noJournal{}, ForClaim, Want{Held: holding(partition(second)).Held, Ready: ready.Ready}, result{Partitions: []gpu.Partition{second}, MIG: true, Unfinished: true}},
		"no change without record": {fullDisk{}, ForClaim, holding(partition(first)), result{Failed: []Step{Record}}},
	} {
		t.Run(name, func(t *testing.T) {
			hardware := newFakeGPU()
			outcome := NewCarver(hardware.described, hardware, test.journal, record.Changes{}, clock.RealClock{}, Log{}).Converge(test.want, test.occasion)
			got := result{Partitions: gpu.PartitionsOf(hardware.layout.Instances), MIG: hardware.layout.MIGEnabled, Unfinished: outcome.Unfinished}
			for _, failure := range outcome.Failures {
				got.Failed = append(got.Failed, failure.Step)
			}
			if diff := cmp.Diff(test.result, got, cmpopts.EquateEmpty()); diff != "" {
				t.Error(diff)
			}
		})
	}
}
