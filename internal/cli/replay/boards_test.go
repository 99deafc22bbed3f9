package replay

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/sim/catalog"
)

func TestH100IsTheSimulators(t *testing.T) {
	model := catalog.Lookup("H100-80GB")
	want := &gpu.GPU{MemoryBytes: int64(model.MemoryMiB) * gpu.MiB}
	for _, p := range model.Profiles {
		want.Profiles = append(want.Profiles, gpu.Profile{
			ID: uint32(p.ID), Name: p.Name, MaxInstances: p.Instances, ComputeSlices: p.Slices(), Size: p.Size, Starts: p.Starts,
			Resources: gpu.Resources{
				MemoryBytes: int64(p.MemoryMiB) * gpu.MiB, Multiprocessors: int64(p.SMs),
				CopyEngines: int64(p.Engines.Copy), Decoders: int64(p.Engines.Decoder), Encoders: int64(p.Engines.Encoder),
				JPEGEngines: int64(p.Engines.JPEG), OFAEngines: int64(p.Engines.OFA),
			},
		})
	}
	if diff := cmp.Diff(want, h100); diff != "" {
		t.Error(diff)
	}
	if got := newBoard(migModel).Slices; got != model.Whole().Size {
		t.Errorf("the board has %d slices, want %d", got, model.Whole().Size)
	}
}
