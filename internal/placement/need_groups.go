package placement

import (
	"cmp"
	"slices"
)

// needGroup is the needs of a request that are equal. The search serves them as
// one, so eight needs for one device cost it no more than one need for eight.
type needGroup struct {
	Need
	// needs are their indexes in the request. Each may take a shareable device once.
	needs []int
}

func (group needGroup) devices() int { return group.Count * len(group.needs) }

func groupNeeds(needs []Need) []needGroup {
	var groups []needGroup
	for index, need := range needs {
		i := slices.IndexFunc(groups, func(group needGroup) bool { return group.Need == need })
		if i < 0 {
			i, groups = len(groups), append(groups, needGroup{Need: need})
		}
		groups[i].needs = append(groups[i].needs, index)
	}
	return groups
}

// talliesOf is how many tallies there are (see combiner), or maxTallies+1 if there are more.
func talliesOf(groups []needGroup) int {
	tallies := 1
	for _, group := range groups {
		tallies = min(tallies*(group.devices()+1), maxTallies+1)
	}
	return tallies
}

// assignToNeeds takes picks whose Need is a group's index, and gives them to the group's
// needs in turn, so that no need gets one device twice. It sorts them by need.
func assignToNeeds(groups []needGroup, picks []Pick) {
	slices.SortFunc(picks, comparePicks)
	var assigned [maxNeedGroups]int
	for i := range picks {
		at := picks[i].Need
		picks[i].Need = groups[at].needs[assigned[at]%len(groups[at].needs)]
		assigned[at]++
	}
	slices.SortFunc(picks, comparePicks)
}

func comparePicks(a, b Pick) int {
	return cmp.Or(cmp.Compare(a.Need, b.Need), cmp.Compare(a.GPU, b.GPU), cmp.Compare(a.Device, b.Device))
}
