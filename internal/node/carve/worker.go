package carve

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/wake"
)

// ErrHung marks a GPU on which a call into the driver has not returned.
var ErrHung = errors.New("the GPU does not answer")

const firstRetry = 50 * time.Millisecond

// WorkerConfig connects a Worker to the rest of the plugin.
type WorkerConfig struct {
	// Want is asked at the start of each pass.
	Want func(*gpu.GPU) Want
	// Changed is called after each pass, and when one hangs. It must not block.
	Changed func()
	// Interval is the time between looks at an idle GPU.
	Interval time.Duration
	// Deadline is the time after which a pass counts as hung.
	Deadline time.Duration
}

// Worker is the only goroutine that touches its GPU, which makes it that GPU's
// lock. A call that hangs holds up this GPU alone, and no second call piles up
// behind it.
type Worker struct {
	carver *Carver
	config WorkerConfig

	waiters chan chan<- Outcome
	kicks   wake.Signal

	mu     sync.Mutex
	gpu    *gpu.GPU
	status Status
}

// Status is the last that is known of a GPU.
type Status struct {
	Outcome
	// Seen says that the GPU has been read at least once. The layout is that of
	// the last reading that succeeded.
	Seen bool
	Hung bool
}

// NewWorker returns a worker that does nothing until Run.
func NewWorker(carver *Carver, config WorkerConfig) *Worker {
	return &Worker{carver: carver, gpu: carver.gpu, config: config, waiters: make(chan chan<- Outcome), kicks: wake.New()}
}

// Status does not wait for the hardware.
func (w *Worker) Status() Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.status
}

// GPU returns the GPU's description, which is no older than a Status that was read before.
func (w *Worker) GPU() *gpu.GPU {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.gpu
}

// Kick asks for a pass and does not wait for it.
func (w *Worker) Kick() {
	w.kicks.Send()
}

// Sync returns the outcome of a pass that starts after the call. Callers that
// arrive together share one.
func (w *Worker) Sync(ctx context.Context) (Outcome, error) {
	if w.Status().Hung {
		return Outcome{}, ErrHung
	}
	reply := make(chan Outcome, 1)
	select {
	case w.waiters <- reply:
	case <-ctx.Done():
	}
	select {
	case outcome := <-reply:
		return outcome, nil
	case <-ctx.Done():
		return Outcome{}, fmt.Errorf("%w: %w", ErrHung, context.Cause(ctx))
	}
}

// Run converges the GPU when asked to, and at intervals, until ctx ends.
func (w *Worker) Run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	retry := firstRetry
	for {
		var replies []chan<- Outcome
		select {
		case <-ctx.Done():
			return
		case reply := <-w.waiters:
			replies = append(replies, reply)
		case <-w.kicks:
		case <-timer.C:
		}
		outcome := w.pass(w.gather(replies))

		switch {
		case len(outcome.Failures) > 0:
			timer.Reset(retry)
			retry = min(2*retry, w.config.Interval)
		case outcome.Unfinished:
			timer.Reset(0)
		default:
			timer.Reset(w.config.Interval)
			retry = firstRetry
		}
	}
}

func (w *Worker) gather(replies []chan<- Outcome) []chan<- Outcome {
	for {
		select {
		case reply := <-w.waiters:
			replies = append(replies, reply)
		default:
			return replies
		}
	}
}

func (w *Worker) pass(replies []chan<- Outcome) Outcome {
	occasion := InBackground
	if len(replies) > 0 {
		occasion = ForClaim
	}
	finished := false
	watchdog := time.AfterFunc(w.config.Deadline, func() {
		w.update(func(s *Status) { s.Hung = s.Hung || !finished })
	})
	outcome := w.carver.Converge(w.config.Want(w.carver.gpu), occasion)
	watchdog.Stop()

	w.update(func(s *Status) {
		finished, w.gpu = true, w.carver.gpu
		if outcome.Failure(Observe) == nil {
			*s = Status{Outcome: outcome, Seen: true}
		} else {
			// The old layout goes with the old record, which tells its owners.
			s.Failures, s.Refused, s.Hung = outcome.Failures, outcome.Refused, false
		}
	})
	for _, reply := range replies {
		reply <- outcome
	}
	return outcome
}

func (w *Worker) update(change func(*Status)) {
	w.mu.Lock()
	change(&w.status)
	w.mu.Unlock()
	w.config.Changed()
}
