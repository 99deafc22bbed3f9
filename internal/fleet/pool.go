package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/deviceattribute"

	"github.com/kerf-gpu/kerf/internal/fleet/poolstate"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// readPool gives a pool that is still being written no GPUs, as upstream does.
func (f *Fleet) readPool(pool []*resourceapi.ResourceSlice) *Machine {
	var count poolstate.Count
	for _, slice := range pool {
		count.Add(slice.Spec.Pool)
	}
	machine, newest := &Machine{sliceCount: len(pool)}, count.Newest
	pool = slices.DeleteFunc(pool, func(s *resourceapi.ResourceSlice) bool { return s.Spec.Pool.Generation != newest.Generation })
	machine.slice = pool[0]
	if !count.Complete() {
		machine.Incomplete = true
		return machine
	}
	slices.SortFunc(pool, func(a, b *resourceapi.ResourceSlice) int { return cmp.Compare(a.Name, b.Name) })
	cards, err := f.readCards(pool)
	if err != nil {
		machine.Unreadable = err.Error()
		f.dropUnusedBoards()
		return machine
	}
	machine.cards = cards
	for _, c := range cards {
		f.cards[c.Hardware] = c
		c.node, c.reveal = newest.Name, f.Reveal
	}
	return machine
}

func (f *Fleet) readCards(pool []*resourceapi.ResourceSlice) ([]*card, error) {
	cards, err := groupByGPU(pool)
	if err != nil {
		return nil, err
	}
	unused := map[string]*resourceapi.CounterSet{}
	for _, slice := range pool {
		if len(slice.Spec.SharedCounters) > 0 && !f.features.PartitionableDevices {
			return nil, errors.New("the slices have counters, which the scheduler has switched off")
		}
		for i := range slice.Spec.SharedCounters {
			unused[slice.Spec.SharedCounters[i].Name] = &slice.Spec.SharedCounters[i]
		}
	}
	var groups []string
	for _, c := range cards {
		if err := c.takeCounterSet(unused); err != nil {
			return nil, err
		}
		if c.board, err = f.boardOf(c); err != nil {
			return nil, err
		}
		group := text(c.devices[0], nvlinkGroup)
		groups = appendNew(groups, group)
		c.Hardware = &placement.Hardware{Board: c.board.Board, Group: slices.Index(groups, group)}
	}
	return cards, nil
}

// groupByGPU returns the cards in the order of their addresses.
func groupByGPU(pool []*resourceapi.ResourceSlice) ([]*card, error) {
	var cards []*card
	byUUID, names := map[string]*card{}, sets.New[string]()
	for _, slice := range pool {
		for i := range slice.Spec.Devices {
			device := &slice.Spec.Devices[i]
			uuid := gpuOf(device)
			if uuid == "" || names.Has(device.Name) {
				return nil, fmt.Errorf("device %s names no GPU, or is listed twice", device.Name)
			}
			names.Insert(device.Name)
			if byUUID[uuid] == nil {
				byUUID[uuid] = &card{}
				cards = append(cards, byUUID[uuid])
			}
			c := byUUID[uuid]
			c.devices, c.names = append(c.devices, device), append(c.names, device.Name)
		}
	}
	slices.SortStableFunc(cards, func(a, b *card) int {
		const address = deviceattribute.StandardDeviceAttributePCIBusID
		return cmp.Compare(text(a.devices[0], address), text(b.devices[0], address))
	})
	return cards, nil
}

// takeCounterSet finds the one set on which the card draws, and no other card.
func (c *card) takeCounterSet(unused map[string]*resourceapi.CounterSet) error {
	for _, device := range c.devices {
		for _, consumption := range device.ConsumesCounters {
			if c.counterSet == nil {
				c.counterSet = unused[consumption.CounterSet]
				delete(unused, consumption.CounterSet)
			}
			if c.counterSet == nil || c.counterSet.Name != consumption.CounterSet || len(consumption.CompatibilityGroups) > 0 {
				return fmt.Errorf("device %s does not simply draw on its own GPU's counters", device.Name)
			}
		}
	}
	return nil
}
