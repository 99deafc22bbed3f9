package cost

import (
	"fmt"
	"math"
	"strings"

	"github.com/kerf-gpu/kerf/internal/plural"
)

// FractionRule is stated beside the figures.
const FractionRule = "A claim pays for the mean of its parts of a GPU's compute and memory."

// Decimals is how many a cost per result needs: cents, or four digits of one below 1.
func Decimals(price float64) int {
	if price >= 1 || price <= 0 {
		return 2
	}
	return 3 - int(math.Floor(math.Log10(price)))
}

// FirstNames lists up to three names. Of more, it lists two and counts the rest.
func FirstNames(names []string) string {
	const most = 3
	if len(names) > most {
		return plural.FirstFew(names, most-1)
	}
	return strings.Join(names, ", ")
}

// Notes says why rows were left out, and lists at most some names. They may quote users' text.
func (left *Leftovers) Notes(most int) (notes []string) {
	add := func(rows int, reason string) {
		if rows > 0 {
			notes = append(notes, fmt.Sprintf("%d %s", rows, reason))
		}
	}
	add(left.OutsideWindow, "finished outside the window")
	add(left.InGaps, "finished in a gap, while no GPU was counted")
	add(left.Unfinished, "did not finish")
	add(left.OtherNamespaces, "of other namespaces")
	for _, u := range left.Unmatched[:min(most, len(left.Unmatched))] {
		if len(u.Candidates) == 0 {
			add(u.Rows, fmt.Sprintf("of %.80q: no workload of that name held a GPU", u.Workload))
		} else {
			add(u.Rows, fmt.Sprintf("of %.80q, which fits several: write one of %s", u.Workload, FirstNames(u.Candidates)))
		}
	}
	add(len(left.Unmatched)-most, "more names fit no one workload; kerf cost -o json lists them")
	return notes
}
