package placement_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// plainGPU has a whole device and a shared one.
func plainGPU() *placement.Hardware {
	return &placement.Hardware{Board: placement.NewBoard(0, []int64{1}, []placement.Device{
		{Size: placement.Whole, Cost: []int64{1}},
		{Size: placement.Whole, Cost: []int64{1}, Capacity: placement.Amounts{placement.Whole}},
	})}
}

// fraction selects thousandths of a plain GPU, or of one GPU only.
type fraction struct {
	size int64
	only *placement.Hardware
}

func (f fraction) Offer(hardware *placement.Hardware) placement.Offer {
	switch {
	case f.only != nil && f.only != hardware:
		return placement.Offer{}
	case f.size == placement.Whole:
		return placement.Offer{Devices: 0b01}
	}
	return placement.Offer{Devices: 0b10, Amounts: []placement.Amounts{1: {f.size}}}
}

func asking(cpu int64, count int, f fraction) *placement.Request {
	return &placement.Request{Resources: placement.Resources{MilliCPU: cpu}, Needs: []placement.Need{{Selector: f, Count: count}}}
}

// sharing is a node with a GPU for each amount that is taken.
func sharing(hardware *placement.Hardware, cpu int64, taken ...int64) *placement.Node {
	n := &placement.Node{Total: placement.Resources{MilliCPU: cpu}, Free: placement.Resources{MilliCPU: cpu}}
	for _, amount := range taken {
		g := hardware.Empty()
		if amount > 0 {
			g = g.With(1, placement.Amounts{amount})
		}
		n.GPUs = append(n.GPUs, g)
	}
	return n
}

// In each case one term of the cost must turn the request away from the first node.
func TestEachTermOfTheCost(t *testing.T) {
	hardware, rare := plainGPU(), plainGPU()
	whole := fraction{size: placement.Whole}
	for name, c := range map[string]struct {
		first, second *placement.Node
		seen, request *placement.Request
	}{
		"leaves a gap that the mix can fill": {
			sharing(hardware, 0, 500), sharing(hardware, 0, 200), asking(0, 1, fraction{size: 500}), asking(0, 1, fraction{size: 300}),
		},
		"leaves CPU for the other GPU": {
			sharing(hardware, 20, 0, 0), sharing(hardware, 64, 0, 0), asking(10, 1, whole), asking(18, 1, whole),
		},
		"keeps empty GPUs together": {
			sharing(hardware, 0, 1000, 0, 0), sharing(hardware, 0, 0, 1000, 1000), asking(0, 2, whole), asking(0, 1, whole),
		},
		"spares the board that others need": {
			sharing(rare, 0, 0), sharing(hardware, 0, 0), asking(0, 1, fraction{placement.Whole, rare}), asking(0, 1, whole),
		},
		"keeps an empty node empty": {
			sharing(hardware, 0, 0, 0), sharing(hardware, 0, 1000, 0), asking(0, 1, whole), asking(0, 1, whole),
		},
	} {
		nodes := []*placement.Node{c.first, c.second}
		var history placement.History
		if got, fits := placement.Place(nodes, c.request, history.Observe(c.seen, nodes)); !fits || got.Node != 1 {
			t.Errorf("%s: got %+v at costs %v, want the second node", name, got, placement.Costs(nodes, c.request, history.Mix()))
		}
	}
}

func TestRememberedCostsEqualFreshOnes(t *testing.T) {
	random, hardware := rand.New(rand.NewPCG(1, 0)), plainGPU()
	all := slices.Repeat([]*placement.Node{sharing(hardware, 40, 0, 0)}, 150)
	requests := []*placement.Request{
		asking(5, 1, fraction{size: 300}), asking(9, 1, fraction{size: 550}), asking(20, 2, fraction{size: placement.Whole}),
	}
	newMix := func() *placement.Mix { return new(placement.History).Observe(requests[0], all) }
	mix := newMix()
	for step := range 200 {
		// The list grows, shrinks and shifts, as a scheduler's does.
		nodes, request := all[random.IntN(8)/7:], requests[random.IntN(len(requests))]
		if step%5 == 0 {
			nodes = nodes[:random.IntN(len(nodes))]
		}
		want := placement.Costs(nodes, request, newMix())
		got, fits := placement.Place(nodes, request, mix)
		if costs := placement.Costs(nodes, request, mix); !slices.Equal(want, costs) {
			t.Fatalf("step %d: costs are %v, want %v", step, costs, want)
		}
		lowest := slices.MinFunc(append(want, placement.NoRoom), placement.Cost.Compare)
		if fits == (lowest == placement.NoRoom) || fits && got.Node != slices.Index(want, lowest) {
			t.Fatalf("step %d: got %+v, %v at costs %v", step, got, fits, want)
		}
		if fits {
			nodes[got.Node] = nodes[got.Node].With(request, got.Picks)
		}
	}
}
