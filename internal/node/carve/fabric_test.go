package carve

import (
	"slices"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// board is a GPU with MIG on whose fabric the test sets.
type board struct {
	Hardware
	described *gpu.GPU
	instances []gpu.Instance
	fabric    gpu.Fabric
	asked     int
}

func (b *board) Layout() (gpu.Layout, error) {
	return gpu.Layout{MIGEnabled: true, MIGPending: true, Instances: slices.Clone(b.instances)}, nil
}

func (b *board) Description() *gpu.GPU { return b.described }

func (b *board) Fabric() (gpu.Fabric, error) {
	b.asked++
	return b.fabric, nil
}

func (b *board) CreateInstance(p gpu.Partition) error {
	b.instances = append(b.instances, gpu.Instance{Partition: p, Computes: []gpu.ComputeInstance{{}}})
	return nil
}

func (*board) CreateCompute(gpu.Partition) error { return nil }

func (b *board) Destroy(gpu.Partition) error {
	b.instances = nil
	return nil
}

type noJournal struct{}

func (noJournal) Save(string, record.Changes) error { return nil }
func (noJournal) Delete(string) error               { return nil }
func (noJournal) SaveProfiles(*gpu.GPU) error       { return nil }

func TestCarvingNeitherLooksLikeAFabricInTroubleNorCausesOne(t *testing.T) {
	profile := gpu.Profile{Name: "1g", MaxInstances: 1, ComputeSlices: 1, Size: 1, Starts: []int{0}}
	g := &gpu.GPU{MIG: gpu.MIGSwitchable, Profiles: []gpu.Profile{profile}}
	ready := Want{Ready: []gpu.Partition{profile.At(0)}}
	held := Want{Held: []gpu.Use{{Device: gpu.Device{Form: gpu.MIG, Partition: profile.At(0)}}}}
	hardware, clock := &board{described: g}, clocktesting.NewFakePassiveClock(time.Now())
	carver := NewCarver(g, hardware, noJournal{}, record.Changes{}, clock, Log{})

	for _, step := range []struct {
		name       string
		fabric     gpu.Fabric
		want       Want
		partitions int
		trouble    bool
	}{
		{"nothing is kept ready before registration", gpu.FabricWaiting, ready, 0, true},
		{"a claim still gets its partition", gpu.FabricWaiting, held, 1, false},
		{"which holds up the registration", gpu.FabricWaiting, held, 1, false},
		{"and is not kept afterwards", gpu.FabricWaiting, ready, 0, false},
		{"the grace ends", gpu.FabricWaiting, ready, 0, true},
		{"registration lets carving go ahead", gpu.FabricRegistered, ready, 1, false},
		{"a registration that partitions suspend is no trouble", gpu.FabricWaiting, ready, 1, false},
		{"a failure is, partitions or not", gpu.FabricFailed, ready, 1, true},
	} {
		clock.SetTime(clock.Now().Add(time.Minute))
		hardware.fabric = step.fabric
		outcome := carver.Converge(step.want, InBackground)
		if len(hardware.instances) != step.partitions || outcome.FabricInTrouble != step.trouble {
			t.Fatalf("%s: got %d partitions and trouble %t", step.name, len(hardware.instances), outcome.FabricInTrouble)
		}
	}

	hardware.asked = 0
	if carver.Converge(held, ForClaim); hardware.asked != 0 {
		t.Errorf("a claim for a partition waited for %d readings of the fabric", hardware.asked)
	}
}
