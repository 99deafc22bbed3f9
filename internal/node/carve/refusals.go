package carve

import (
	"errors"
	"slices"
	"time"

	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	// Attempts is how often in a row a step fails before it counts as refused.
	Attempts = 5
	// refusalMemory is how long a refusal stands once nothing repeats the step.
	// It ends because only a new claim can show that the step works again.
	refusalMemory = 2 * time.Minute
)

// refusals tells steps that keep failing from passing trouble.
type refusals struct {
	clock   clock.PassiveClock
	streaks []streak
}

type streak struct {
	Failure
	length int
	last   time.Time
}

// note takes in an attempt, which succeeded if its Err is nil.
func (r *refusals) note(attempt Failure) {
	length := 0
	r.streaks = slices.DeleteFunc(r.streaks, func(s streak) bool {
		same := s.Step == attempt.Step && (s.Step != Destroy || s.Partition == attempt.Partition)
		if same {
			length = s.length
		}
		return same
	})
	if attempt.Err != nil {
		r.streaks = append(r.streaks, streak{Failure: attempt, length: length + 1, last: r.clock.Now()})
	}
}

// dropObsolete drops the refusals of steps that are no longer needed.
func (r *refusals) dropObsolete(layout gpu.Layout, t target) {
	r.streaks = slices.DeleteFunc(r.streaks, func(s streak) bool {
		switch s.Step {
		case Destroy:
			_, exists := layout.Instance(s.Partition)
			return !exists || t.keeps(s.Partition)
		case EnableMIG:
			return layout.MIGEnabled
		case DisableMIG:
			return !layout.MIGEnabled
		default:
			return false
		}
	})
}

func (r *refusals) standing() []Failure {
	r.streaks = slices.DeleteFunc(r.streaks, func(s streak) bool { return r.clock.Since(s.last) > refusalMemory })
	var refused []Failure
	for _, s := range r.streaks {
		if s.length >= Attempts || errors.Is(s.Err, gpu.ErrImpossible) || errors.Is(s.Err, gpu.ErrLost) {
			refused = append(refused, s.Failure)
		}
	}
	return refused
}
