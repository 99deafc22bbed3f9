package prepare

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/release"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func (n *node) awaitProfiles() {
	n.t.Helper()
	n.eventually("the profiles", func() bool {
		managed, _ := n.Inventory.ByUUID(n.GPU(0).UUID)
		return len(managed.GPU().Profiles) == len(n.State().GPUs[0].Board().Profiles)
	})
}

func TestEveryGenerationCarvesAndShares(t *testing.T) {
	for _, generation := range release.Generations {
		t.Run(generation.Version, func(t *testing.T) {
			n := newNodeOf(t, simtest.NewOn(t, generation.Version, "H100-80GB:2"))
			claim := n.claim("both", "0/3g.40gb@4", "1/shared")
			n.prepare(claim)
			n.expect("on 3g.40gb@4", "off")
			n.unprepare(claim)
			n.await("off", "off")
		})
	}
}

func TestDriver535ShowsItsProfilesOnce(t *testing.T) {
	n := newNodeOf(t, simtest.NewOn(t, "535", "H100-80GB:1"))
	n.awaitProfiles()
	n.expect("off")
	changes := n.Changes()
	n.restart(func() { n.Must(n.Reboot()) })
	n.awaitProfiles()
	if n.Changes() != changes {
		t.Errorf("the second start made %d changes", n.Changes()-changes)
	}
}

func TestAHeldGPUIsNotSwitchedToShowItsProfiles(t *testing.T) {
	n := newNodeOf(t, simtest.NewOn(t, "535", "H100-80GB:1"))
	claim := n.claim("whole", "0/gpu")
	n.prepare(claim)
	changes := n.Changes()
	// Another version voids what was stored.
	n.restart(func() { n.Must(n.SwapDriver("535.274.02")) })
	if managed, _ := n.Inventory.ByUUID(n.GPU(0).UUID); !managed.GPU().ProfilesUnknown() || n.Changes() != changes {
		t.Errorf("%d changes, and the profiles %v", n.Changes()-changes, managed.GPU().Profiles)
	}
	n.unprepare(claim)
	n.awaitProfiles()
	n.await("off")
}

func TestAmpereShowsItsProfilesWhenSomebodySwitchesMIGOn(t *testing.T) {
	n := newNodeOf(t, simtest.NewOn(t, "535", "A100-40GB:1"))
	if n.Changes() != 0 {
		t.Errorf("%d changes", n.Changes())
	}
	n.Must(n.SetMIG(0, true))
	n.awaitProfiles()
	n.prepare(n.claim("small", "0/1g.5gb@0"))
	n.expect("on 1g.5gb@0")
}

func TestPrepareWaitsForNoSearchByUUID(t *testing.T) {
	n := newNode(t, "H100-80GB:1")
	for _, call := range []string{"DeviceGetMigDeviceHandleByIndex", "DeviceGetHandleByUUID"} {
		n.Must(n.Inject(sim.Fault{Call: call, Hang: true}))
	}
	n.prepare(n.claim("first", "0/1g.10gb@0"), n.claim("second", "0/1g.10gb@1"))
	n.Must(n.ClearFaults())
	n.eventually("the UUIDs", func() bool {
		managed, _ := n.Inventory.ByUUID(n.GPU(0).UUID)
		return managed.Status().Layout.Instances[1].Computes[0].UUID == n.GPU(0).Instances[1].Compute[0].UUID
	})
}
