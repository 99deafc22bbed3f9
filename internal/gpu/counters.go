package gpu

import (
	"maps"
	"slices"
	"strconv"
)

// Counter names something of a GPU that its forms compete for.
type Counter string

// Counters are amounts by counter. An amount of zero is left out.
type Counters map[Counter]int64

// Memory is the counter that every GPU has, in bytes.
const Memory Counter = "memory"

// SliceCounterPrefix and its number name the counter of a memory slice.
const SliceCounterPrefix = "memory-slice-"

// ProfileCounterPrefix and its ID name the counter of a profile that has fewer instances than places.
const ProfileCounterPrefix = "profile-"

// Counters returns all that the GPU has to give. A set of partitions can be
// created exactly when its costs add up to no more than this.
func (g *GPU) Counters() Counters {
	totals := Counters{Memory: g.MemoryBytes}
	for _, profile := range g.Profiles {
		// The largest profile has every engine that MIG can hand out.
		for counter, amount := range profile.counters() {
			totals[counter] = max(totals[counter], amount)
		}
		for _, start := range profile.Starts {
			totals.addSlices(profile.At(start))
		}
		if profile.limited() {
			totals[profile.instanceCounter()] = int64(profile.MaxInstances)
		}
	}
	return totals
}

// Cost returns what a partition takes from the GPU's counters.
func (g *GPU) Cost(p Partition) Counters {
	profile, _ := g.Profile(p.ProfileID)
	cost := profile.counters()
	cost.addSlices(p)
	if profile.limited() {
		cost[profile.instanceCounter()] = 1
	}
	return cost
}

// Fits says whether a partition can be created beside the others.
func (g *GPU) Fits(p Partition, others []Partition) bool {
	if slices.ContainsFunc(others, p.Overlaps) {
		return false
	}
	left := g.Counters()
	for _, other := range others {
		for counter, amount := range g.Cost(other) {
			left[counter] -= amount
		}
	}
	for counter, amount := range g.Cost(p) {
		if amount > left[counter] {
			return false
		}
	}
	return true
}

func (c Counters) addSlices(p Partition) {
	for slice := p.Start; slice < p.Start+p.Size; slice++ {
		c[Counter(SliceCounterPrefix+strconv.Itoa(slice))] = 1
	}
}

func (r Resources) counters() Counters {
	counters := Counters{
		Memory:            r.MemoryBytes,
		"multiprocessors": r.Multiprocessors,
		"copy-engines":    r.CopyEngines,
		"decoders":        r.Decoders,
		"encoders":        r.Encoders,
		"jpeg-engines":    r.JPEGEngines,
		"ofa-engines":     r.OFAEngines,
	}
	maps.DeleteFunc(counters, func(_ Counter, amount int64) bool { return amount <= 0 })
	return counters
}

// limited says that the profile allows fewer instances than it has places.
// Engine totals do not always imply that: a GB200 has two OFA engines and
// still allows one +me partition.
func (p Profile) limited() bool {
	return p.MaxInstances < len(p.Starts)
}

func (p Profile) instanceCounter() Counter {
	return Counter(ProfileCounterPrefix + strconv.FormatUint(uint64(p.ID), 10))
}
