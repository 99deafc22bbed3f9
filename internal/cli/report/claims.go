package report

import (
	"cmp"
	"maps"
	"slices"

	usage "github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Claim is the sum over a claim's devices. A figure that one of them lacks is nil.
type Claim struct {
	Name        string
	Devices     int
	Forms       []string
	Allocated   float64
	Busy        *float64
	UsedBytes   *int64
	MemoryBytes int64
}

// Claims lists those that waste most first, and then those that were not measured.
func (p *Page) Claims() Top[*Claim] {
	claims := map[string]*Claim{}
	for _, node := range p.Usage.Nodes {
		for _, device := range node.Claims {
			name := device.Namespace + "/" + device.Name
			if claims[name] == nil {
				claims[name] = &Claim{Name: name, Busy: new(0.0), UsedBytes: new(int64(0))}
			}
			claims[name].add(device)
		}
	}
	return firstRows(slices.SortedFunc(maps.Values(claims), func(a, b *Claim) int {
		return cmp.Or(cmp.Compare(b.waste(), a.waste()), cmp.Compare(a.Name, b.Name))
	}))
}

func (c *Claim) add(device usage.Claim) {
	form := device.Type
	if form == string(gpu.Whole) {
		form = "whole"
	}
	if at, listed := slices.BinarySearch(c.Forms, form); !listed {
		c.Forms = slices.Insert(c.Forms, at, form)
	}
	c.Devices++
	c.Allocated += device.AllocatedRatio
	c.MemoryBytes += device.MemoryAllocatedBytes
	c.Busy, c.UsedBytes = sumIfBothKnown(c.Busy, device.BusyRatio), sumIfBothKnown(c.UsedBytes, device.MemoryUsedBytes)
}

func (c *Claim) waste() float64 {
	if c.Busy == nil {
		return -1
	}
	return c.Allocated - *c.Busy
}

func sumIfBothKnown[T int64 | float64](a, b *T) *T {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}
