package catalog

import (
	"math/bits"
	"strconv"
)

// computeSlices gives the slice count of the plain compute profiles, by id.
var computeSlices = []int{1, 2, 3, 4, 7}

// wideSingleSlice is the id of the second 1-slice compute profile.
const wideSingleSlice = 7

// ComputeProfiles returns what a GPU instance of profile p can be divided
// into. The last one has the most SMs.
//
// A 1g instance with double memory may own more SMs than a plain 1g. It then
// has two compute profiles of the same name, and only the second uses them all.
func (m *Model) ComputeProfiles(p *Profile) []ComputeProfile {
	whole, smsPerSlice := p.Slices(), m.Profiles[0].SMs
	var profiles []ComputeProfile
	for id, n := range computeSlices {
		c := ComputeProfile{ID: id, Name: p.Name, Slices: n, SMs: n * smsPerSlice, Starts: alignedStarts(n, whole)}
		switch {
		case n == whole && n > 1:
			c.SMs = p.SMs
		case 2*n > whole+1:
			continue
		case n < whole:
			c.Name = strconv.Itoa(n) + "c." + p.Name
		}
		profiles = append(profiles, c)
	}
	if whole == 1 && p.SMs > smsPerSlice {
		profiles = append(profiles, ComputeProfile{ID: wideSingleSlice, Name: p.Name, Slices: 1, SMs: p.SMs, Starts: []int{0}})
	}
	return profiles
}

// alignedStarts places a run of size slices at multiples of a power of two.
func alignedStarts(size, total int) []int {
	var starts []int
	for start := 0; start+size <= total; start += 1 << bits.Len(uint(size-1)) {
		starts = append(starts, start)
	}
	return starts
}
