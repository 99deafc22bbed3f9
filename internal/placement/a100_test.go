package placement_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// a100Devices are an A100's devices, each as its kind and its first memory slice.
var a100Devices = strings.Fields("whole@0 share@0 1g@0 1g@1 1g@2 1g@3 1g@4 1g@5 1g@6 2g@0 2g@2 2g@4 3g@0 3g@4 4g@0")

var a100Board = func() *placement.Board {
	var devices []placement.Device
	for _, name := range a100Devices {
		kind, at, _ := strings.Cut(name, "@")
		start, size := int(at[0]-'0'), map[string]int{"whole": 8, "share": 8, "1g": 1, "2g": 2, "3g": 4, "4g": 4}[kind]
		device := placement.Device{Size: size * placement.Whole / 8, Bulk: int64(size), Cost: make([]int64, 8)}
		for slice := range size {
			device.Cost[start+slice] = 1
		}
		if kind == "share" {
			device.Bulk, device.Capacity = 0, placement.Amounts{placement.Whole}
		}
		devices = append(devices, device)
	}
	return placement.NewBoard(8, slices.Repeat([]int64{1}, 8), devices)
}()

// a100 is a GPU on which some devices are held.
func a100(held ...string) placement.GPUState {
	g := (&placement.Hardware{Board: a100Board}).Empty()
	for _, name := range held {
		g = g.With(pickOf(0, name).Device, placement.Amounts{})
	}
	return g
}

func sharedA100(taken placement.Amounts) placement.GPUState {
	return a100().With(pickOf(0, "share@0").Device, taken)
}

func linked(g placement.GPUState) placement.GPUState {
	g.Group = 1
	return g
}

func nodeOf(gpus ...placement.GPUState) *placement.Node { return &placement.Node{GPUs: gpus} }

func pickOf(gpu int, device string) placement.Pick {
	return placement.Pick{GPU: gpu, Device: slices.Index(a100Devices, device)}
}

// ofKinds selects the devices whose kind it names.
type ofKinds struct {
	kinds string
	share placement.Amounts
}

func (s ofKinds) Offer(*placement.Hardware) placement.Offer {
	offer := placement.Offer{Amounts: []placement.Amounts{1: s.share}}
	for i, name := range a100Devices {
		if kind, _, _ := strings.Cut(name, "@"); strings.Contains(s.kinds, kind) {
			offer.Devices = offer.Devices.With(i)
		}
	}
	return offer
}

func need(count int, kinds string) placement.Need {
	return placement.Need{Selector: ofKinds{kinds: kinds}, Count: count}
}

func share(amounts placement.Amounts) placement.Need {
	return placement.Need{Selector: ofKinds{"share", amounts}, Count: 1}
}

func wanting(needs ...placement.Need) *placement.Request { return &placement.Request{Needs: needs} }

// describe gives picks as "need:GPU/device".
func describe(picks []placement.Pick) (names []string) {
	for _, pick := range picks {
		names = append(names, fmt.Sprintf("%d:%d/%s", pick.Need, pick.GPU, a100Devices[pick.Device]))
	}
	return names
}
