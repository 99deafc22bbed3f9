package nvidia

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/release"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

// follow runs FollowUUIDs until the test ends, and tells of each find.
func follow(t *testing.T, handle *Handle) <-chan struct{} {
	found := make(chan struct{}, 1)
	ctx, cancel := context.WithCancel(t.Context())
	var following sync.WaitGroup
	following.Go(func() { handle.FollowUUIDs(ctx, func() { found <- struct{}{} }) })
	t.Cleanup(func() {
		cancel()
		following.Wait()
	})
	return found
}

func TestEveryGenerationGivesItsGPUsAndTheirProcesses(t *testing.T) {
	versions := []string{OldestDriver}
	for _, generation := range release.Generations {
		versions = append(versions, generation.Version)
	}
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			machine := simtest.NewOn(t, version, "H100-80GB:2")
			if count, err := open(t, machine).Count(); count != 2 {
				t.Fatalf("%d GPUs, %v", count, err)
			}
			for _, pid := range []int{11, 12} {
				machine.Must(machine.Hold(0, sim.WholeGPU, sim.Process{PID: pid, MemoryMiB: pid}))
			}
			if got := sampler(t, machine)().Processes; len(got) != 2 || got[1].PID != 12 || got[1].MemoryBytes != gpu.Measured(12*gpu.MiB) {
				t.Errorf("processes %+v", got)
			}
		})
	}
}

func TestAnOlderDriverIsRefused(t *testing.T) {
	for _, version := range []string{"470.256.02", "525.147.05", "535.54.03", "535.86.10", "535.98"} {
		t.Run(version, func(t *testing.T) {
			root, err := FindRoot("/", simtest.NewOn(t, version, "T4:1").Root)
			must(t, err)
			want := "driver is " + version + ", and Kerf needs 535.104.05 or later"
			if _, err := Open(root); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestWorkIsSeenOrUnknownButNeverTakenForIdleness(t *testing.T) {
	for name, c := range map[string]struct {
		sinceLastSample, sinceWork time.Duration
		want                       gpu.Figure
	}{
		"remembered": {9 * time.Second, 5 * time.Second, gpu.Measured(0.5)},
		"forgotten":  {time.Minute, 30 * time.Second, gpu.Figure{}},
	} {
		t.Run(name, func(t *testing.T) {
			machine := simtest.New(t, "L4:1")
			handle, err := open(t, machine).Describe(0)
			must(t, err)
			machine.Must(machine.Hold(0, sim.WholeGPU, sim.Process{PID: 7}))
			machine.Must(machine.AddPastWork(0, hardware.PastWork{PID: 7, Utilization: 50, At: time.Now().Add(-c.sinceWork)}))
			meter := handle.Meter()
			meter.last = time.Now().Add(-c.sinceLastSample)
			sample, err := meter.Read(gpu.Layout{}, false)
			must(t, err)
			if got := sample.Processes[0].Utilization; got != c.want {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestAUUIDThatSomebodyRemadeUnseenIsCorrected(t *testing.T) {
	machine := simtest.New(t, "H100-80GB:1+mig")
	machine.Must(machine.SetQuirks(0, hardware.Quirks{FreshMIGUUIDs: true}))
	handle, err := open(t, machine).Describe(0)
	must(t, err)
	found := follow(t, handle)
	uuid := func() string {
		layout, err := handle.Layout()
		must(t, err)
		return layout.Instances[0].Computes[0].UUID
	}
	first, err := machine.CreateInstance(0, "1g.10gb", 0)
	must(t, err)
	if got := uuid(); got != first.Compute[0].UUID {
		t.Fatalf("somebody else's partition has the UUID %q at first sight", got)
	}
	machine.Must(machine.DestroyInstance(0, first.ID))
	second, err := machine.CreateInstance(0, "1g.10gb", 0)
	must(t, err)
	handle.uuids.dropOutdated()
	uuid()
	<-found
	if got := uuid(); got != second.Compute[0].UUID {
		t.Errorf("got %q, want %q", got, second.Compute[0].UUID)
	}
}
