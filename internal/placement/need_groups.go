package placement

import (
	"cmp"
	"slices"
)

// lot is a request's equal needs, which the search serves as one. Eight needs
// for one device thus cost it no more than one need for eight.
type lot struct {
	Need
	// needs are their indexes in the request. Each may take a shareable device once.
	needs []int
}

func (l lot) devices() int { return l.Count * len(l.needs) }

func lotsOf(needs []Need) []lot {
	var lots []lot
	for index, need := range needs {
		i := slices.IndexFunc(lots, func(l lot) bool { return l.Need == need })
		if i < 0 {
			i, lots = len(lots), append(lots, lot{Need: need})
		}
		lots[i].needs = append(lots[i].needs, index)
	}
	return lots
}

// talliesOf stops counting above maxTallies.
func talliesOf(lots []lot) int {
	tallies := 1
	for _, l := range lots {
		tallies = min(tallies*(l.devices()+1), maxTallies+1)
	}
	return tallies
}

// deal gives each lot's picks to its needs in turn, so that no need gets one
// device twice, and puts them in the order of the needs.
func deal(lots []lot, picks []Pick) {
	slices.SortFunc(picks, comparePicks)
	var dealt [maxKinds]int
	for i := range picks {
		at := picks[i].Need
		picks[i].Need = lots[at].needs[dealt[at]%len(lots[at].needs)]
		dealt[at]++
	}
	slices.SortFunc(picks, comparePicks)
}

func comparePicks(a, b Pick) int {
	return cmp.Or(cmp.Compare(a.Need, b.Need), cmp.Compare(a.GPU, b.GPU), cmp.Compare(a.Device, b.Device))
}
