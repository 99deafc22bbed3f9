package scaler

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// grace is how long a pod that has become ready may have no sample.
const grace = time.Minute

// startLimit is how long a workload's pods may all take to become ready, before it counts as unused.
const startLimit = 30 * time.Minute

// sample is one pod's value, or why it has none.
type sample struct {
	value float64
	err   error
}

// reading is the load of a workload, as far as it is known.
type reading struct {
	replicas int
	hpa      hpa
	// load is the sum over the measured pods.
	load     float64
	measured int
	// gap is set if a pod that should have a sample has none.
	gap error
}

// started lists the pods whose use counts.
func (w workload) started() []pod {
	return slices.DeleteFunc(slices.Clone(w.pods), func(p pod) bool { return p.starting })
}

// stuck says that no pod has served for long. Were that an error, KEDA would never take their GPUs back.
func (w workload) stuck(now time.Time) bool {
	return len(w.pods) > 0 && !slices.ContainsFunc(w.pods, func(p pod) bool { return !p.starting || now.Sub(p.waitingSince) < startLimit })
}

// newReading takes a sample for each of the started pods.
func newReading(w workload, m metric, samples []sample, now time.Time) reading {
	r, pods := reading{replicas: w.replicas, hpa: w.hpa}, w.started()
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
	if m.staysUpIdle && r.measured > r.replicas {
		// A surge pod brings such a figure along, and takes none from the others.
		r.load = r.load * float64(r.replicas) / float64(r.measured)
	}
	switch {
	case missing > 1:
		r.gap = fmt.Errorf("%w (and %d more pods have none)", r.gap, missing-1)
	case missing == 1 || r.measured > 0 || r.replicas == 0 || w.stuck(now):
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
	// A replica that is still to come keeps its place, and asks for no other.
	return min(r.load+float64(max(r.replicas-r.measured, 0))*target, steady), nil
}

// answer is the value for KEDA, if there is one that the HPA would not misread.
func (r reading) answer(target float64) (value float64, given bool, err error) {
	if value, err = r.value(target); err != nil {
		return 0, false, err
	}
	value, given = r.hpa.steer(value, target, r.replicas)
	return value, given, nil
}

func (r reading) active(threshold float64) (bool, error) {
	if r.load > threshold {
		return true, nil
	}
	return false, r.gap
}
