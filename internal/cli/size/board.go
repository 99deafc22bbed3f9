package size

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/size/solver"
	"github.com/kerf-gpu/kerf/internal/cli/spelling"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Boards lists the catalogue's names.
func Boards() (names []string) {
	for _, model := range gpu.Models() {
		names = append(names, model.Name)
	}
	return names
}

// LookupBoard also takes a part of a name, such as H100, if only one board has it.
func LookupBoard(name string) (gpu.Model, error) {
	if model, found := gpu.LookupModel(name); found {
		return model, nil
	}
	matches := slices.DeleteFunc(gpu.Models(), func(m gpu.Model) bool { return !gpu.IsModel(m.Name, name) && !spelling.Same(m.Name, name) })
	if len(matches) == 1 {
		return matches[0], nil
	}
	return gpu.Model{}, fmt.Errorf("%.60q is not the name of one board; choose from %s", name, strings.Join(Boards(), ", "))
}

// sizesOf lists a board's sizes, the largest first.
func sizesOf(model gpu.Model) []measurements.Size {
	sizes := []measurements.Size{measurements.Whole}
	for _, profile := range slices.Backward(slices.SortedFunc(slices.Values(model.GPU().Profiles), gpu.CompareProfiles)) {
		sizes = append(sizes, measurements.Size(profile.Name))
	}
	return sizes
}

// board is all that one GPU can hold of some sizes.
type board struct {
	sizes    []measurements.Size
	room     []int
	patterns []solver.Counts
	// cuts has a way to place each pattern, which is empty for the whole GPU.
	cuts [][]gpu.Partition
}

func newBoard(model gpu.Model, sizes []measurements.Size) *board {
	g := model.GPU()
	b := &board{sizes: sizes, room: make([]int, len(sizes))}
	allSlices := 1
	for _, profile := range g.Profiles {
		allSlices = max(allSlices, profile.Size)
	}
	var places []gpu.Partition
	for i, size := range sizes {
		if size == measurements.Whole {
			b.room[i] = allSlices
			b.patterns, b.cuts = append(b.patterns, make(solver.Counts, len(sizes))), append(b.cuts, nil)
			b.patterns[0][i] = 1
			continue
		}
		profile := g.Profiles[slices.IndexFunc(g.Profiles, func(p gpu.Profile) bool { return p.Name == string(size) })]
		b.room[i], places = profile.Size, append(places, g.Placements(profile)...)
	}

	b.grow(&g, nil, places, make(solver.Counts, len(sizes)), map[string]bool{})
	return b
}

// grow finds the patterns that add some of the places to a cut. Of partitions that
// do not overlap only the counts decide whether they fit, so fits remembers by those.
func (b *board) grow(g *gpu.GPU, cut, places []gpu.Partition, counts solver.Counts, fits map[string]bool) {
	for i, place := range places {
		if slices.ContainsFunc(cut, place.Overlaps) {
			continue
		}
		grown, counts := append(slices.Clip(cut), place), slices.Clone(counts)
		counts[b.indexOf(place)]++
		name := fmt.Sprint(counts)
		if _, known := fits[name]; !known {
			if fits[name] = g.Fits(place, cut); fits[name] {
				b.patterns, b.cuts = append(b.patterns, counts), append(b.cuts, grown)
			}
		}
		if fits[name] {
			b.grow(g, grown, places[i+1:], counts, fits)
		}
	}
}

func (b *board) indexOf(p gpu.Partition) int {
	return slices.Index(b.sizes, measurements.Size(p.Profile))
}

// layout names a group's services, and puts them in their places.
func (b *board) layout(group solver.Group, name func(service int) string) Layout {
	layout := Layout{Count: group.Count}
	cut := slices.SortedFunc(slices.Values(b.cuts[group.Pattern]), func(p, q gpu.Partition) int { return p.Start - q.Start })
	if len(cut) == 0 {
		layout.Whole = name(slices.Concat(group.Services...)[0])
	}
	placed := make([]int, len(b.sizes))
	for _, p := range cut {
		size := b.indexOf(p)
		layout.Partitions = append(layout.Partitions, Partition{Profile: p.Profile, Start: p.Start, Service: name(group.Services[size][placed[size]])})
		placed[size]++
	}
	return layout
}
