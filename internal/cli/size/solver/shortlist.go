package solver

import (
	"cmp"
	"math"
	"slices"
)

// shortlist keeps the entries of lowest rank, and none that uses as much of every limit as another.
type shortlist[T any] struct {
	*meter
	length  int
	entries []entry[T]
	// cutoff is the rank from which entries are lost. It is infinite while none has been.
	cutoff float64
}

type entry[T any] struct {
	// rank must not fall as usage rises.
	rank  float64
	usage []int
	value T
	// sifted marks one that has been compared with the others so marked.
	sifted bool
}

func newShortlist[T any](m *meter, length int) *shortlist[T] {
	return &shortlist[T]{meter: m, length: length, cutoff: math.Inf(1)}
}

func (l *shortlist[T]) complete() bool { return math.IsInf(l.cutoff, 1) }

func (l *shortlist[T]) add(rank float64, usage []int, value T) {
	const stepsPerEntry = 200
	l.steps += stepsPerEntry
	if l.entries = append(l.entries, entry[T]{rank: rank, usage: usage, value: value}); len(l.entries) > 3*l.length {
		l.sift()
	}
}

// sift returns the entries, the best first.
func (l *shortlist[T]) sift() []entry[T] {
	slices.SortFunc(l.entries, func(a, b entry[T]) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		return slices.Compare(a.usage, b.usage)
	})
	kept := l.entries[:0]
	for _, e := range l.entries {
		if l.outdone(e, kept) {
			continue
		}
		if len(kept) == l.length || l.spent() {
			l.cutoff = e.rank
			break
		}
		kept = append(kept, e)
	}
	for i := range kept {
		kept[i].sifted = true
	}
	l.entries = kept
	return kept
}

// outdone looks at the nearest in rank first, among which an equal would be.
func (l *shortlist[T]) outdone(e entry[T], better []entry[T]) bool {
	const stepsPerComparison = 6
	for i := len(better) - 1; i >= 0; i-- {
		l.steps += stepsPerComparison
		if compared := e.sifted && better[i].sifted; !compared && within(better[i].usage, e.usage) {
			return true
		}
	}
	return false
}

func within(usage, most []int) bool {
	for i, used := range usage {
		if used > most[i] {
			return false
		}
	}
	return true
}
