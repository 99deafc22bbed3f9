package sim_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/boards"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// go-nvlib derives a profile's name from its figures, which checks the catalogue.
func TestEveryProfileAtEveryPlacement(t *testing.T) {
	for _, model := range boards.Models() {
		t.Run(model, func(t *testing.T) {
			r := newRig(t, model)
			g, gpu := r.GPU(0), r.device(0)
			is(t, get(gpu.GetName()), g.Board().Product)
			if !g.Board().HasMIG() {
				is(t, code(gpu.SetMigMode(1)), nvml.ERROR_NOT_SUPPORTED)
				is(t, code(gpu.GetGpuInstanceProfileInfo(oneSlice)), nvml.ERROR_NOT_SUPPORTED)
				return
			}
			r.Must(r.SetMIG(0, true))
			for _, p := range g.Board().Profiles {
				info := get(gpu.GetGpuInstanceProfileInfo(p.Enum))
				is(t, get(gpu.GetGpuInstanceRemainingCapacity(&info)), int(info.InstanceCount))
				for _, at := range get(gpu.GetGpuInstancePossiblePlacements(&info)) {
					gi := must(r.CreateInstance(0, p.Name, int(at.Start)))
					mig := must(device.New(r.Interface).NewMigDevice(get(gpu.GetMigDeviceHandleByIndex(0))))
					is(t, must(mig.GetProfile()).String(), p.Name)
					is(t, get(mig.GetAttributes()).MultiprocessorCount, info.MultiprocessorCount)
					is(t, get(get(gpu.GetGpuInstances(&info))[0].GetInfo()).Placement, at)
					r.Must(r.DestroyInstance(0, gi.ID))
				}
			}
		})
	}
}

func TestCreateRefusals(t *testing.T) {
	type request struct{ enum, start int }
	const rtx = "RTX-PRO-6000-Blackwell+mig"
	tests := map[string]struct {
		boards string
		before []request
		last   request
		want   nvml.Return
	}{
		"MIG off":         {"H100-80GB", nil, request{oneSlice, 0}, nvml.ERROR_NOT_SUPPORTED},
		"vGPU guest":      {"H100-80GB+mig+vgpu", nil, request{oneSlice, 0}, nvml.ERROR_NOT_SUPPORTED},
		"unlisted start":  {"H100-80GB+mig", nil, request{twoSlices, 1}, nvml.ERROR_INVALID_ARGUMENT},
		"identical":       {"H100-80GB+mig", []request{{oneSlice, 2}}, request{oneSlice, 2}, nvml.ERROR_INSUFFICIENT_RESOURCES},
		"overlap":         {"H100-80GB+mig", []request{{threeSlices, 0}}, request{oneSlice, 3}, nvml.ERROR_INSUFFICIENT_RESOURCES},
		"4g beside 3g":    {"H100-80GB+mig", []request{{fourSlices, 0}}, request{threeSlices, 4}, nvml.SUCCESS},
		"second +me":      {"H100-80GB+mig", []request{{oneMedia, 0}}, request{oneMedia, 1}, nvml.ERROR_INSUFFICIENT_RESOURCES},
		"two sizes of me": {"A30+mig", []request{{oneMedia, 0}}, request{nvml.GPU_INSTANCE_PROFILE_2_SLICE_REV1, 2}, nvml.ERROR_INSUFFICIENT_RESOURCES},
		"plain by me.all": {rtx, []request{{nvml.GPU_INSTANCE_PROFILE_1_SLICE_ALL_ME, 0}}, request{oneSlice, 3}, nvml.ERROR_INSUFFICIENT_RESOURCES},
		"-me by me.all":   {rtx, []request{{nvml.GPU_INSTANCE_PROFILE_1_SLICE_ALL_ME, 0}}, request{nvml.GPU_INSTANCE_PROFILE_1_SLICE_NO_ME, 3}, nvml.SUCCESS},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			gpu := newRig(t, tc.boards).device(0)
			for _, q := range tc.before {
				get(createAt(gpu, q.enum, q.start))
			}
			is(t, code(createAt(gpu, tc.last.enum, tc.last.start)), tc.want)
		})
	}
}

func TestAutomaticPlacementIsNotFirstFit(t *testing.T) {
	gpu := newRig(t, "A100-40GB+mig").device(0)
	create := func(enum int) (nvml.GpuInstance, nvml.Return) {
		info := get(gpu.GetGpuInstanceProfileInfo(enum))
		return gpu.CreateGpuInstance(&info)
	}
	first := get(get(create(oneSlice)).GetInfo())
	is(t, [2]uint32{first.Placement.Start, first.Id}, [2]uint32{6, 13})
	get(create(oneSlice))
	get(create(twoSlices))
	is(t, code(create(threeSlices)), nvml.ERROR_INSUFFICIENT_RESOURCES)
}

func text(chars []int8) string {
	var s strings.Builder
	for i := 0; chars[i] != 0; i++ {
		s.WriteByte(byte(chars[i]))
	}
	return s.String()
}

func TestProfileQueries(t *testing.T) {
	gpu := newRig(t, "RTX-PRO-6000-Blackwell").device(0)
	is(t, code(gpu.GetGpuInstanceProfileInfo(sevenSlices)), nvml.ERROR_NOT_SUPPORTED)
	is(t, code(gpu.GetGpuInstanceProfileInfo(nvml.GPU_INSTANCE_PROFILE_COUNT)), nvml.ERROR_INVALID_ARGUMENT)

	v1 := get(gpu.GetGpuInstanceProfileInfo(nvml.GPU_INSTANCE_PROFILE_2_SLICE_GFX))
	is(t, v1, nvml.GpuInstanceProfileInfo{
		Id: 35, SliceCount: 2, InstanceCount: 2, MultiprocessorCount: 94, CopyEngineCount: 2,
		DecoderCount: 2, EncoderCount: 2, JpegCount: 2, MemorySizeMB: 48512,
	})
	v2 := get(gpu.GetGpuInstanceProfileInfoV(nvml.GPU_INSTANCE_PROFILE_2_SLICE_GFX).V2())
	is(t, fmt.Sprintf("%s %d %d", text(v2.Name[:]), v2.SliceCount, v2.MemorySizeMB), "MIG 2g.48gb+gfx 2 48512")
	v3 := get(gpu.GetGpuInstanceProfileInfoByIdV(35).V3())
	is(t, fmt.Sprintf("%s %d %d", text(v3.Name[:]), v3.SliceCount, v3.Capabilities), "MIG 2g.48gb+gfx 2 2")

	// With MIG off, placements can be listed but instances cannot.
	is(t, get(gpu.GetGpuInstancePossiblePlacements(&v1)), []nvml.GpuInstancePlacement{{Start: 0, Size: 6}, {Start: 6, Size: 6}})
	is(t, code(gpu.GetGpuInstances(&v1)), nvml.ERROR_NOT_SUPPORTED)
	is(t, code(gpu.GetGpuInstanceRemainingCapacity(&v1)), nvml.ERROR_NOT_SUPPORTED)
	is(t, code(gpu.GetGpuInstanceById(1)), nvml.ERROR_NOT_SUPPORTED)
	is(t, get(gpu.GetMaxMigDeviceCount()), 0)
}

func TestComputeProfiles(t *testing.T) {
	gpu := newRig(t, "H100-80GB+mig").device(0)
	for enum, want := range map[int][]string{
		oneSlice:    {"0 MIG 1g.10gb 1x16"},
		oneDouble:   {"0 MIG 1g.20gb 1x16", "7 MIG 1g.20gb 1x26"},
		threeSlices: {"0 MIG 1c.3g.40gb 3x16", "1 MIG 2c.3g.40gb 1x32", "2 MIG 3g.40gb 1x60"},
		sevenSlices: {"0 MIG 1c.7g.80gb 7x16", "1 MIG 2c.7g.80gb 3x32", "2 MIG 3c.7g.80gb 2x48", "3 MIG 4c.7g.80gb 1x64", "4 MIG 7g.80gb 1x132"},
	} {
		gi := get(createAt(gpu, enum, 0))
		var got []string
		for profile := range nvml.COMPUTE_INSTANCE_PROFILE_COUNT {
			v3, ret := gi.GetComputeInstanceProfileInfoV(profile, 0).V3()
			if ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_INVALID_ARGUMENT {
				continue
			}
			is(t, get(gi.GetComputeInstanceProfileInfoV(profile, 0).V2()).Name, v3.Name)
			got = append(got, fmt.Sprintf("%d %s %dx%d", v3.Id, text(v3.Name[:]), v3.InstanceCount, v3.MultiprocessorCount))
		}
		is(t, got, want)
		is(t, gi.Destroy(), nvml.SUCCESS)
	}

	gi := get(createAt(gpu, threeSlices, 0))
	get(createCompute(gi, nvml.COMPUTE_INSTANCE_PROFILE_2_SLICE))
	is(t, get(get(createCompute(gi, nvml.COMPUTE_INSTANCE_PROFILE_1_SLICE)).GetInfo()).Id, 1)
	is(t, code(createCompute(gi, nvml.COMPUTE_INSTANCE_PROFILE_1_SLICE)), nvml.ERROR_INSUFFICIENT_RESOURCES)
	is(t, code(gi.CreateComputeInstance(&nvml.ComputeInstanceProfileInfo{Id: nvml.COMPUTE_INSTANCE_PROFILE_7_SLICE})), nvml.ERROR_NOT_SUPPORTED)
}

func TestDestroyNeedsAnUnusedInstance(t *testing.T) {
	r := newRig(t, "H100-80GB+mig")
	gpu := r.device(0)
	gi := get(createAt(gpu, oneSlice, 0))
	is(t, code(gpu.GetMigDeviceHandleByIndex(0)), nvml.ERROR_NOT_FOUND)
	ci := get(createCompute(gi, 0))
	mig := get(gpu.GetMigDeviceHandleByIndex(0))
	is(t, gi.Destroy(), nvml.ERROR_IN_USE)

	for leaked, listed := range map[bool][]nvml.ProcessInfo{
		false: {{Pid: 42, UsedGpuMemory: 1 << 20, GpuInstanceId: 7}},
		true:  {},
	} {
		r.Must(r.Hold(0, 7, sim.Process{PID: 42, MemoryMiB: 1, Leaked: leaked}))
		is(t, get(mig.GetComputeRunningProcesses()), listed)
		is(t, ci.Destroy(), nvml.ERROR_IN_USE)
		r.Must(r.Release(0, 42))
	}
	is(t, ci.Destroy(), nvml.SUCCESS)
	is(t, gi.Destroy(), nvml.SUCCESS)
	is(t, code(gpu.GetGpuInstanceById(7)), nvml.ERROR_NOT_FOUND)
	is(t, r.Changes(), 4)

	// The same ids come back, and the MIG handle with them, but not the instances' handles.
	must(r.CreateInstance(0, "1g.10gb", 0))
	is(t, gi.Destroy(), nvml.ERROR_INVALID_ARGUMENT)
	is(t, ci.Destroy(), nvml.ERROR_INVALID_ARGUMENT)
	is(t, get(mig.GetGpuInstanceId()), 7)
}

func TestMIGIdentity(t *testing.T) {
	r := newRig(t, "H100-80GB+mig")
	gpu := r.device(0)
	recreate := func(profile string) string {
		r.Must(r.DestroyInstance(0, 9))
		return must(r.CreateInstance(0, profile, 2)).Compute[0].UUID
	}
	uuid := must(r.CreateInstance(0, "1g.10gb", 2)).Compute[0].UUID
	mig := get(r.DeviceGetHandleByUUID(uuid))
	is(t, get(mig.GetIndex()), 0)
	must(r.CreateInstance(0, "3g.40gb", 4))
	is(t, get(mig.GetIndex()), 1)

	parent := get(get(get(gpu.GetGpuInstanceById(9)).GetComputeInstanceById(0)).GetInfo()).Device
	is(t, get(parent.GetUUID()), r.GPU(0).UUID)

	is(t, recreate("1g.10gb+me"), uuid)
	r.Must(r.SetQuirks(0, hardware.Quirks{FreshMIGUUIDs: true}))
	is(t, recreate("1g.10gb") == uuid, false)
}

func TestAnInstanceIDMayNameAnotherPlacementAfterAReset(t *testing.T) {
	r := newRig(t, "A100-40GB:1+mig")
	r.Must(r.SetQuirks(0, hardware.Quirks{ReuseInstanceIDs: true}))
	id := func(profile string, start int) int { return must(r.CreateInstance(0, profile, start)).ID }
	is(t, [3]int{id("1g.5gb", 6), id("1g.5gb", 4), id("3g.20gb", 0)}, [3]int{7, 8, 1})
	r.Must(r.ResetGPU(0))
	is(t, [2]int{id("1g.5gb", 4), id("1g.5gb", 6)}, [2]int{7, 8})
}
