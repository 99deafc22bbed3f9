package usage

import (
	"math"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

const window = 6

// smoothed is the mean of the last samples. It bridges one that is missing,
// and starts afresh after two.
type smoothed struct {
	values      [window]float32
	count, next uint8
	missed      bool
}

func (s *smoothed) add(f gpu.Figure) {
	switch {
	case f.Known:
		s.values[s.next] = float32(f.Value)
		s.count, s.next, s.missed = min(s.count+1, window), (s.next+1)%window, false
	case s.missed:
		*s = smoothed{}
	default:
		s.missed = true
	}
}

func (s *smoothed) mean() gpu.Figure {
	if s.count == 0 {
		return gpu.Figure{}
	}
	sum := 0.0
	for _, value := range s.values[:s.count] {
		sum += float64(value)
	}
	return gpu.Measured(round(sum / float64(s.count)))
}

// round drops the digits that come only from arithmetic.
func round(value float64) float64 {
	return math.Round(value*1e6) / 1e6
}

// use is a load over time.
type use struct {
	utilization, memoryUtilization smoothed
	memoryBytes                    gpu.Figure
}

func (u *use) add(load gpu.Load) {
	u.utilization.add(load.Utilization)
	u.memoryUtilization.add(load.MemoryUtilization)
	u.memoryBytes = load.MemoryBytes
}
