package status

import (
	"math"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Fill is what a stretch of a GPU is used for, and the character that draws it.
type Fill rune

// The fills.
const (
	// FillOwn is the whole GPU or a partition.
	FillOwn         Fill = '█'
	FillShared      Fill = '▒'
	FillFree        Fill = '·'
	FillStranded    Fill = '×'
	FillUnavailable Fill = '/'
)

// Name is the fill's word in a legend.
func (f Fill) Name() string {
	return map[Fill]string{FillOwn: "held", FillShared: "shared", FillFree: "free", FillStranded: "stranded", FillUnavailable: "unavailable"}[f]
}

// Segment is a stretch of a GPU.
type Segment struct {
	Fill Fill
	// Width is a part of the GPU, from 0 to 1.
	Width float64
	// Holder is nil for what no claim holds.
	Holder *Holder
	// Foreign is the partition of somebody else's that lies there, if no claim holds it.
	Foreign *Partition
}

// Segments covers a GPU from end to end. Partitions are where their memory slices are.
func (g GPUSummary) Segments() []Segment {
	if g.MemorySlices > 0 && (g.Form == gpu.MIG || g.Form == "") {
		return g.bySlice()
	}
	var segments []Segment
	left, fill := 1.0, FillOwn
	if g.Form.Shareable() {
		fill = FillShared
	}
	for i := range g.Holders {
		width := min(left, g.Holders[i].Allocated)
		segments, left = append(segments, Segment{Fill: fill, Width: width, Holder: &g.Holders[i]}), round(left-width)
	}
	rest := Segment{Fill: FillFree, Width: left}
	if g.Stranded > left/2 {
		rest.Fill = FillStranded
	} else if g.Unavailable > left/2 {
		rest.Fill = FillUnavailable
	}
	return slices.DeleteFunc(append(segments, rest), func(s Segment) bool { return s.Width == 0 })
}

func (g GPUSummary) bySlice() (segments []Segment) {
	for slice := range g.MemorySlices {
		next := Segment{Fill: FillFree, Width: 1 / float64(g.MemorySlices)}
		if i := slices.IndexFunc(g.Holders, func(h Holder) bool { return h.covers(slice) }); i >= 0 {
			next.Fill, next.Holder = FillOwn, &g.Holders[i]
		} else if slices.Contains(g.StrandedSlices, slice) {
			next.Fill = FillStranded
		} else if slices.Contains(g.UnavailableSlices, slice) {
			next.Fill = FillUnavailable
		}
		if i := slices.IndexFunc(g.Foreign, func(p Partition) bool { return p.covers(slice) }); i >= 0 && next.Holder == nil {
			next.Foreign = &g.Foreign[i]
		}
		if last := len(segments) - 1; last >= 0 && segments[last].Fill == next.Fill && segments[last].Holder == next.Holder && segments[last].Foreign == next.Foreign {
			segments[last].Width += next.Width
		} else {
			segments = append(segments, next)
		}
	}
	return segments
}

// Label is the "3g" of a 3g.40gb partition, and empty for any other segment.
func (s Segment) Label() string {
	partition := s.Foreign
	if s.Holder != nil {
		partition = s.Holder.Partition
	}
	if partition == nil {
		return ""
	}
	label, _, _ := strings.Cut(partition.Profile, ".")
	return label
}

// BarWidth is the number of characters of a bar: two for each of eight slices.
const BarWidth = 16

// Bar draws a GPU, as in "2g██1g··········". Paint may colour each segment, or be nil.
func (g GPUSummary) Bar(paint func(Segment, string) string) string {
	var bar strings.Builder
	drawn, reached := 0, 0.0
	for _, segment := range g.Segments() {
		reached += segment.Width
		// What is held shows, however little it is.
		end := min(BarWidth, int(math.Ceil(reached*BarWidth-1e-3)))
		cells := []rune(segment.Label() + strings.Repeat(string(segment.Fill), BarWidth))[:end-drawn]
		if drawn = end; paint == nil {
			bar.WriteString(string(cells))
		} else {
			bar.WriteString(paint(segment, string(cells)))
		}
	}
	return bar.String()
}
