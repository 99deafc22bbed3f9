package gpu

import (
	"cmp"
	"slices"
)

const (
	defaultShares = 48
	// maxMPSClients is how many clients one MPS server takes.
	maxMPSClients = 48
)

// Policy narrows what one GPU offers. The zero value offers everything.
type Policy struct {
	Withheld bool
	// Forms and Profiles allow all if they are empty.
	Forms    []Form
	Profiles []string
	Shares   int64
	// Ready are the partitions to keep carved.
	Ready []Partition
	// FixedLayout allows no others to be carved.
	FixedLayout       bool
	BindingConditions bool
}

// Allows says whether a device may be offered.
func (p Policy) Allows(d Device) bool {
	switch {
	case p.Withheld:
		return false
	case d.Form == Monitor:
		return true
	case len(p.Forms) > 0 && !slices.Contains(p.Forms, d.Form):
		return false
	default:
		return d.Form != MIG || len(p.Profiles) == 0 || slices.Contains(p.Profiles, d.Partition.Profile)
	}
}

// Carves says whether Kerf may make a partition at its place.
func (p Policy) Carves(partition Partition) bool {
	return !p.FixedLayout || slices.Contains(p.Ready, partition)
}

// AllowsPartitions says whether any partition may be offered.
func (p Policy) AllowsPartitions() bool {
	return !p.Withheld && (len(p.Forms) == 0 || slices.Contains(p.Forms, MIG))
}

// SharesOf returns how many claims may hold the device of a shareable form.
func (p Policy) SharesOf(form Form) int64 {
	shares := cmp.Or(p.Shares, defaultShares)
	if form == MPS {
		return min(shares, maxMPSClients)
	}
	return shares
}

// Arrange finds places for partitions of the named profiles, one for each
// entry, beside those that are fixed. If they cannot all be placed, it places
// as many as it can from the front of the list.
func (g *GPU) Arrange(names []string, fixed []Partition) []Partition {
	var (
		profiles []Profile
		best     []Partition
	)
	for _, name := range names {
		i := slices.IndexFunc(g.Profiles, func(p Profile) bool { return p.Name == name })
		if i < 0 {
			continue
		}
		// Large ones go first, since they have fewer places to choose from.
		tried := slices.SortedStableFunc(slices.Values(append(profiles, g.Profiles[i])), func(a, b Profile) int { return CompareProfiles(b, a) })
		if placed, ok := g.place(tried, slices.Clip(fixed), 0); ok {
			profiles, best = tried, placed[len(fixed):]
		}
	}
	return best
}

// place searches in order of preference. Equal profiles take their places in
// that order too, from skip on, so that no set is tried twice.
func (g *GPU) place(profiles []Profile, taken []Partition, skip int) ([]Partition, bool) {
	if len(profiles) == 0 {
		return taken, true
	}
	for i, p := range g.Placements(profiles[0]) {
		if i < skip || !g.Fits(p, taken) {
			continue
		}
		next := 0
		if len(profiles) > 1 && profiles[1].ID == profiles[0].ID {
			next = i + 1
		}
		if placed, ok := g.place(profiles[1:], append(taken, p), next); ok {
			return placed, true
		}
	}
	return nil, false
}
