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
	gpus, err := f.readGPUs(pool)
	if err != nil {
		machine.Unreadable = err.Error()
		f.dropUnusedBoards()
		return machine
	}
	machine.published = gpus
	for _, p := range gpus {
		f.published[p.Hardware] = p
		p.node, p.reveal = newest.Name, f.Reveal
	}
	return machine
}

func (f *Fleet) readGPUs(pool []*resourceapi.ResourceSlice) ([]*publishedGPU, error) {
	gpus, err := groupByGPU(pool)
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
	for _, p := range gpus {
		if err := p.takeCounterSet(unused); err != nil {
			return nil, err
		}
		if p.board, err = f.boardOf(p); err != nil {
			return nil, err
		}
		group := text(p.devices[0], nvlinkGroup)
		groups = appendNew(groups, group)
		p.Hardware = &placement.Hardware{Board: p.board.Board, Group: slices.Index(groups, group)}
	}
	return gpus, nil
}

// groupByGPU returns the GPUs in the order of their addresses.
func groupByGPU(pool []*resourceapi.ResourceSlice) ([]*publishedGPU, error) {
	var gpus []*publishedGPU
	byUUID, names := map[string]*publishedGPU{}, sets.New[string]()
	for _, slice := range pool {
		for i := range slice.Spec.Devices {
			device := &slice.Spec.Devices[i]
			uuid := gpuOf(device)
			if uuid == "" || names.Has(device.Name) {
				return nil, fmt.Errorf("device %s names no GPU, or is listed twice", device.Name)
			}
			names.Insert(device.Name)
			if byUUID[uuid] == nil {
				byUUID[uuid] = &publishedGPU{}
				gpus = append(gpus, byUUID[uuid])
			}
			p := byUUID[uuid]
			p.devices, p.names = append(p.devices, device), append(p.names, device.Name)
		}
	}
	slices.SortStableFunc(gpus, func(a, b *publishedGPU) int {
		const address = deviceattribute.StandardDeviceAttributePCIBusID
		return cmp.Compare(text(a.devices[0], address), text(b.devices[0], address))
	})
	return gpus, nil
}

// takeCounterSet finds the one set on which the GPU draws, and no other GPU.
func (p *publishedGPU) takeCounterSet(unused map[string]*resourceapi.CounterSet) error {
	for _, device := range p.devices {
		for _, consumption := range device.ConsumesCounters {
			if p.counterSet == nil {
				p.counterSet = unused[consumption.CounterSet]
				delete(unused, consumption.CounterSet)
			}
			if p.counterSet == nil || p.counterSet.Name != consumption.CounterSet || len(consumption.CompatibilityGroups) > 0 {
				return fmt.Errorf("device %s does not simply draw on its own GPU's counters", device.Name)
			}
		}
	}
	return nil
}
