package fleet

import (
	"errors"
	"fmt"
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

func TestRefusalsAreExplained(t *testing.T) {
	at := func(index, start int, name string) request {
		return want(1, "mig", fmt.Sprintf("a.index == %d && a.placementStart == %d && a.profile == %q", index, start, name))
	}
	share := func(memory string) request { return sized(want(1, "shared", ""), "memory", memory) }
	cards := cardsOf(t, "H100-80GB:4")
	for message, test := range map[string]struct {
		held  []request
		claim resourceapi.DeviceClaim
	}{
		"4g.40gb; 13 slices are free, on 2 GPUs, none in a usable place": {
			[]request{want(2, "gpu", ""), at(2, 0, "1g.10gb"), at(3, 2, "2g.20gb")}, claim(profile(1, "4g.40gb")),
		},
		"29 x 1g.10gb; no node could hold more than 28, even empty": {nil, claim(profile(29, "1g.10gb"))},
		"2 x whole GPU; no node has room for more than 1":           {[]request{want(3, "gpu", "")}, claim(want(2, "gpu", ""))},
		"a whole GPU; 27 slices are free, on 4 GPUs, none in a usable place": {
			[]request{at(0, 0, "1g.10gb"), at(1, 0, "1g.10gb"), at(2, 0, "1g.10gb"), at(3, 0, "2g.20gb")}, claim(want(1, "gpu", "")),
		},
		"a partition; 4 GPUs offer that, and all are in use": {[]request{want(4, "gpu", "")}, claim(want(1, "mig", ""))},
		"a time-sliced share (memory 50Gi); no GPU is empty, and the emptiest shared one has 49% free": {
			[]request{want(3, "gpu", ""), share("40Gi")}, claim(share("50Gi")),
		},
		"a device of class shared (memory 1Ti); no GPU offers that: check the selector, the amounts and the devices' taints": {nil, claim(share("1Ti"))},
		"2 x 4g.40gb; no GPU has room for all of it together": {
			nil, matching(parentUUID, claim(profile(1, "4g.40gb"), profile(1, "4g.40gb"))),
		},
	} {
		t.Run(message, func(t *testing.T) {
			c := newCluster(t)
			c.publish("a", cards)
			for _, held := range test.held {
				c.hold("a", held)
			}
			r := c.request(test.claim)
			if _, fits := placement.Place(c.nodes("a"), r, new(placement.History).Mix()); fits {
				t.Fatal("it fits")
			}
			if got := Describe(r) + "; " + placement.Explain(c.nodes("a"), r); got != message {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestWhatIsLeftToUpstream(t *testing.T) {
	one := want(1, "gpu", "")
	admin, all := one, one
	admin.AdminAccess, all.AllocationMode = new(true), resourceapi.DeviceAllocationModeAll
	partly := matching(parentUUID, claim(one, one))
	partly.Constraints[0].Requests = []string{"r0"}

	c := newCluster(t)
	c.publish("a", cardsOf(t, "H100-80GB:1"))
	c.update()
	for name, test := range map[string]struct {
		claim resourceapi.DeviceClaim
		want  Unjudged
	}{
		"another driver":            {claim(one, want(1, "nic", "")), OtherDriver},
		"a missing attribute":       {claim(want(1, "gpu", `a.profile == "x"`)), BadSelector},
		"the same, beside a UUID":   {claim(want(1, "gpu", `a.profile == a.uuid`)), BadSelector},
		"no expression":             {claim(want(1, "gpu", "((")), BadSelector},
		"firstAvailable":            {resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{}}}, Alternatives},
		"admin access":              {claim(admin), SpecialRequest},
		"all devices":               {claim(all), SpecialRequest},
		"another attribute":         {matching("productName", claim(one, one)), Constraint},
		"some requests constrained": {partly, Constraint},
		"past a claim's limit":      {claim(want(1<<40, "gpu", "")), TooManyRequests},
		"no request":                {claim(), SpecialRequest},
		"too many kinds":            {claim(want(7, "mig", ""), want(6, "mig", ""), want(5, "mig", "")), TooManyRequests},
	} {
		if _, err := c.fleet.Request([]resourceapi.DeviceClaim{test.claim}, classes{}); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}

	forAllNodes := c.slices[0].DeepCopy()
	forAllNodes.Spec.NodeName, forAllNodes.Spec.Pool.Name = nil, "all"
	c.slices = append(c.slices, forAllNodes)
	c.update()
	if _, err := c.fleet.Request([]resourceapi.DeviceClaim{claim(one)}, classes{}); !errors.Is(err, StraySlices) {
		t.Errorf("with a slice for all nodes: got %v", err)
	}
}

// However an expression gets at a GPU's identity, GPUs of one board must not share its result.
func TestSelectorsTellGPUsApart(t *testing.T) {
	cards := cardsOf(t, "H100-80GB:2")
	second := cards[1].GPU
	const all = `device.attributes["` + driver + `"]`
	for _, expression := range []string{
		`a.index == 1`,
		`a.?index.orValue(0) == 1`,
		all + `["\x69ndex"] == 1`,
		all + `["in" + "dex"] == 1`,
		all + `[?"in" + "dex"].orValue(0) == 1`,
		`cel.bind(x, ` + all + `, x.index == 1)`,
		fmt.Sprintf(`%s.exists(key, value, string(value) == %q && key.startsWith("uu"))`, all, second.UUID),
		fmt.Sprintf(`device.attributes["resource.kubernetes.io"].pciBusID == %q`, second.PCIBusID),
	} {
		c := newCluster(t)
		c.publish("a", cards)
		r := c.request(claim(want(1, "gpu", expression)))
		placed, fits := placement.Place(c.nodes("a"), r, new(placement.History).Mix())
		if !fits || placed.Picks[0].GPU != 1 || !Pinned(r) {
			t.Errorf("%s: got %v, pinned %v", expression, placed, Pinned(r))
		}
	}
}

func TestLikeGPUsShareABoard(t *testing.T) {
	cards := cardsOf(t, "H100-80GB:8")
	c := newCluster(t)
	c.publish("a", cards)
	c.publish("b", cards)
	if r := c.request(claim(profile(1, "1g.10gb"))); len(c.fleet.boards) != 1 || Pinned(r) {
		t.Errorf("got %d boards, pinned %v", len(c.fleet.boards), Pinned(r))
	}
	before := c.nodes("a", "b")

	cards[0].Troubles = []supply.Trouble{{Key: faultTaint, Blocks: func(gpu.Device) bool { return true }}}
	c.publish("b", cards)
	c.update()
	if after := c.nodes("a", "b"); len(c.fleet.boards) != 2 || after[0] != before[0] || after[1] == before[1] {
		t.Errorf("after a taint on b: %d boards, a unchanged %v, b unchanged %v", len(c.fleet.boards), after[0] == before[0], after[1] == before[1])
	}

	c.slices = nil
	c.update()
	if len(c.fleet.boards)+len(c.fleet.published)+len(c.fleet.machines) > 0 {
		t.Error("the fleet keeps GPUs that are gone")
	}
}

func TestOddPools(t *testing.T) {
	type pool = []*resourceapi.ResourceSlice
	cards := cardsOf(t, "H100-80GB:2")
	for name, test := range map[string]struct {
		change     func(pool) pool
		unreadable bool
	}{
		"a slice is missing":    {func(p pool) pool { return p[1:] }, false},
		"a new generation":      {func(p pool) pool { p[0].Spec.Pool.Generation++; return p }, false},
		"a device twice":        {func(p pool) pool { p[1].Spec.Devices[1].Name = p[1].Spec.Devices[0].Name; return p }, true},
		"another GPU's counter": {func(p pool) pool { p[1].Spec.Devices[0].ConsumesCounters[0].CounterSet = cards[1].GPU.Name(); return p }, true},
		"a shared partition":    {func(p pool) pool { p[1].Spec.Devices[0].AllowMultipleAllocations = new(true); return p }, true},
	} {
		c := newCluster(t)
		c.publish("a", cards)
		c.slices = test.change(c.slices)
		c.update()
		if machine := c.fleet.Machine("a"); len(machine.gpus) > 0 || (machine.Unreadable != "") != test.unreadable {
			t.Errorf("%s: got %d GPUs, unreadable %q", name, len(machine.gpus), machine.Unreadable)
		}
	}
}

// Upstream refuses the whole node then. The other GPUs are sound, so Kerf uses them.
func TestAnOverbookedGPUTakesNoMore(t *testing.T) {
	c := newCluster(t)
	c.publish("a", cardsOf(t, "H100-80GB:2"))
	c.hold("a", want(1, "shared", "a.index == 0"))
	winner := c.held
	c.held = nil
	c.hold("a", want(1, "mig", "a.index == 0"))
	c.held = append(c.held, winner...)

	share := claim(want(1, "shared", ""))
	r := c.request(share)
	placed, fits := placement.Place(c.nodes("a"), r, new(placement.History).Mix())
	if !fits || placed.Picks[0].GPU != 1 {
		t.Fatalf("got %v", placed)
	}
	steered, held := c.fleet.Machine("a").Steer(c.nodes("a")[0], placed.Picks)
	if c.upstream("a", steered, held, share) == nil {
		t.Error("upstream refuses the sound GPU")
	}
}

func TestPartitionsAreSizedByTheirBoardsSlices(t *testing.T) {
	for board, want := range map[string]int{"H100-80GB:1": 8, "A30:1+mig": 4, "RTX-PRO-6000-Blackwell:1+mig": 12, "L4:1": 0} {
		cards := cardsOf(t, board)
		cards[0].MIGEnabled = want > 0
		for _, overlap := range []bool{true, false} {
			f := New(driver, features)
			f.SetPool("a", supply.Slices(supply.Pool(cards, overlap), driver, "a"))
			if got := f.Machine("a").GPUs()[0].Board.Slices; got != want {
				t.Errorf("%s, overlap %v: %d slices, want %d", board, overlap, got, want)
			}
		}
	}
}
