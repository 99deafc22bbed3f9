package report

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
)

// Chart is the fleet's use over time, as SVG paths in a box of 100 by 100.
type Chart struct {
	Total, Allocated, Busy string
	// Top is the number of GPUs at the top of the box.
	Top        int
	Start, End time.Time
}

// Chart is nil without a timeline.
func (p *Page) Chart() *Chart {
	if p.Cost == nil {
		return nil
	}
	c := &Chart{Start: p.Cost.Start, End: p.Cost.End}
	for _, point := range p.Cost.Timeline {
		if point.TotalGPUs != nil {
			c.Top = max(c.Top, int(math.Ceil(*point.TotalGPUs-1e-3)))
		}
	}
	if c.Top == 0 {
		return nil
	}
	c.Total = c.area(p.Cost.Timeline, func(p cost.Point) *float64 { return p.TotalGPUs })
	c.Allocated = c.area(p.Cost.Timeline, func(p cost.Point) *float64 { return p.AllocatedGPUs })
	c.Busy = c.area(p.Cost.Timeline, func(p cost.Point) *float64 { return p.BusyGPUs })
	return c
}

// area has a column for each point with a value, so a gap stays empty.
func (c *Chart) area(points []cost.Point, value func(cost.Point) *float64) string {
	var path strings.Builder
	x := func(t time.Time) float64 { return 100 * t.Sub(c.Start).Seconds() / c.End.Sub(c.Start).Seconds() }
	left := 0.0
	// The timeline leaves out a first step that is short and empty.
	if len(points) > 2 {
		left = max(0, 2*x(points[0].Time)-x(points[1].Time))
	}
	for _, point := range points {
		right := x(point.Time)
		if gpus := value(point); gpus != nil {
			fmt.Fprintf(&path, "M%.2f 100V%.2fH%.2fV100Z", left, 100-100**gpus/float64(c.Top), right)
		}
		left = right
	}
	return path.String()
}
