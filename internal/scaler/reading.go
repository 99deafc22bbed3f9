package scaler

import (
	"errors"
	"fmt"
	"time"
)

// grace is how long a pod that has become ready may have no sample.
const grace = time.Minute

// sample is one pod's value, or why it has none.
type sample struct {
	value float64
	err   error
}

// reading is the load of a workload, as far as it is known.
type reading struct {
	replicas int
	// load is the sum over the measured pods.
	load     float64
	measured int
	// gap is set if a pod that should have a sample has none.
	gap error
}

// newReading takes a sample for each of the pods.
func newReading(replicas int, pods []pod, samples []sample, now time.Time) reading {
	r := reading{replicas: replicas}
	var missing int
	var excused error
	for i, s := range samples {
		if s.err == nil {
			r.load += s.value
			r.measured++
			continue
		}
		err := fmt.Errorf("pod %s has no sample: %w", pods[i].name, s.err)
		if now.Sub(pods[i].readySince) < grace {
			excused = err
		} else if missing++; missing == 1 {
			r.gap = err
		}
	}
	switch {
	case missing > 1:
		r.gap = fmt.Errorf("%w (and %d more pods have none)", r.gap, missing-1)
	case missing == 1 || r.measured > 0 || replicas == 0:
	case excused != nil:
		r.gap = excused
	default:
		r.gap = errors.New("its target has no pod of its own that has become ready")
	}
	return r
}

// value is what the HPA divides by the target to get the number of replicas.
func (r reading) value(target float64) (float64, error) {
	steady := float64(r.replicas) * target
	if r.load > steady {
		// Whatever is unknown could only add to it.
		return r.load, nil
	}
	if r.gap != nil {
		return 0, r.gap
	}
	// A replica that is still to come keeps its place, and asks for no other. The HPA
	// may still adopt a small surge: within its tolerance it takes the pods that exist.
	return min(r.load+float64(max(r.replicas-r.measured, 0))*target, steady), nil
}

func (r reading) active(threshold float64) (bool, error) {
	if r.load > threshold {
		return true, nil
	}
	return false, r.gap
}
