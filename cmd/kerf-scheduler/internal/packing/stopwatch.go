package packing

import (
	"context"
	"syscall"
	"time"
)

// processTime is the CPU time of all the scheduler's threads.
func processTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// stopwatch runs no faster than the wall clock or the CPU time. A pod does not
// pay for the time in which a loaded machine kept the scheduler waiting.
type stopwatch struct {
	wall time.Time
	cpu  time.Duration
}

func startStopwatch() stopwatch { return stopwatch{time.Now(), processTime()} }

func (s stopwatch) until(end time.Time) time.Duration {
	return max(0, min(end.Sub(s.wall), processTime()-s.cpu))
}

// withAllowance is context.WithTimeout by a stopwatch.
func withAllowance(parent context.Context, allowance time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	watch := startStopwatch()
	var check func()
	check = func() {
		if left := allowance - watch.until(time.Now()); left > time.Millisecond && ctx.Err() == nil {
			time.AfterFunc(left, check)
		} else {
			cancel()
		}
	}
	timer := time.AfterFunc(allowance, check)
	return ctx, func() {
		timer.Stop()
		cancel()
	}
}
