package replay

import (
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// tally counts what one seed was asked for and what it held.
type tally struct {
	trace *Trace
	// requested and placed count pods by shape.
	requested, placed []int
	evictions         int
	// waited is the hours that pods spent waiting for a node, starting, and starting again.
	waited, nodeHours float64
	// room[n] is the capacity of the n largest nodes.
	room []int
	// The rest are sums over time.
	time, held, nodesUsed, gpusUsed, fewestNodes float64
}

func newTally(t *Trace) *tally {
	var sizes []int
	for _, n := range t.nodes {
		sizes = append(sizes, n.gpus*placement.Whole)
	}
	slices.Sort(sizes)
	room := []int{0}
	for _, size := range slices.Backward(sizes) {
		room = append(room, room[len(room)-1]+size)
	}
	return &tally{trace: t, requested: make([]int, len(t.shapes)), placed: make([]int, len(t.shapes)), room: room}
}

func (t *tally) add(shape int, placed bool) {
	t.requested[shape]++
	if placed {
		t.placed[shape]++
	}
}

func (t *tally) arrive(v arrival, now float64) {
	t.add(v.shape, v.placed)
	if v.placed {
		t.waited += v.readyAt - now
	}
}

func (t *tally) evict(pods []*arrival) {
	t.evictions += len(pods)
	for _, v := range pods {
		t.waited += v.startUp.Hours()
	}
}

func (t *tally) hold(u usage, span float64) {
	fewest, _ := slices.BinarySearch(t.room, u.held)
	t.time += span
	t.held += span * float64(u.held)
	t.nodesUsed += span * float64(u.nodesUsed)
	t.gpusUsed += span * float64(u.gpusUsed)
	t.fewestNodes += span * float64(fewest)
}

func (t *tally) figures() Figures {
	f := Figures{
		AllocatedPercent:      100 * t.held / t.time / float64(t.trace.capacity()),
		AcceptedPercent:       t.accepted(func(shape) bool { return true }),
		MultiGPUPlacedPercent: t.accepted(func(s shape) bool { return s.devices > 1 && s.size == placement.Whole }),
		NodesUsed:             t.nodesUsed / t.time,
		GPUsUsed:              t.gpusUsed / t.time,
		FewestNodes:           t.fewestNodes / t.time,
	}
	for i := range t.requested {
		f.RequestedPods += float64(t.requested[i])
		f.PlacedPods += float64(t.placed[i])
	}
	for _, profile := range h100.Profiles {
		if percent := t.accepted(func(s shape) bool { return s.profile == profile.Name }); percent != nil {
			f.Profiles = append(f.Profiles, Profile{Name: profile.Name, AcceptedPercent: *percent})
		}
	}
	return f
}

func (t *tally) churnFigures(o Options) Figures {
	f := t.figures()
	if o.Consolidate {
		f.Evictions = new(float64(t.evictions))
	}
	if o.Timing != nil {
		f.NodeHours, f.WaitSeconds = new(t.nodeHours), new(t.waited*time.Hour.Seconds()/max(1, f.PlacedPods))
	}
	return f
}

// accepted is GPU placed over GPU requested by some shapes, or nil if they requested none.
func (t *tally) accepted(match func(shape) bool) *float64 {
	var requested, placed int
	for i, s := range t.trace.shapes {
		if match(s) {
			requested += t.requested[i] * s.demand()
			placed += t.placed[i] * s.demand()
		}
	}
	if requested == 0 {
		return nil
	}
	return new(100 * float64(placed) / float64(requested))
}
