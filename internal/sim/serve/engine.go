// Package serve stands in for a model's server. It only sleeps, for times that
// follow from its flags, so its capacity is known.
package serve

import (
	"errors"
	"sync"
	"time"
)

// Model says how fast the imaginary model is.
type Model struct {
	// Rate is in requests a second, on a whole GPU with batches of one.
	Rate  float64
	Batch int
	// Tokens are streamed TokenTime apart, which takes none of the capacity.
	Tokens    int
	TokenTime time.Duration
}

// Check refuses a model that cannot be run.
func (m Model) Check() error {
	if m.Rate >= 0.001 && m.Rate <= 1e6 && m.Batch >= 1 && m.Batch <= 4096 && m.Tokens >= 1 && m.TokenTime >= 0 {
		return nil
	}
	return errors.New("--rate must be from 0.001 to 1000000, --batch from 1 to 4096, --tokens 1 or more, and --token-time 0 or more")
}

// Capacity is in requests a second, on a part of a GPU's compute. Large batches approach twice the rate.
func (m Model) Capacity(compute float64) float64 {
	return m.Rate * compute * 2 * float64(m.Batch) / float64(m.Batch+1)
}

// engine runs one batch at a time, in the order of arrival. It books the times
// ahead, so a late wake-up on a busy machine costs no capacity.
type engine struct {
	batch int
	// takes is the time of a batch, full or not.
	takes time.Duration

	mu     sync.Mutex
	starts time.Time
	seated int
}

func newEngine(model Model, compute float64) *engine {
	return &engine{batch: model.Batch, takes: time.Duration(float64(model.Batch) / model.Capacity(compute) * float64(time.Second))}
}

// book returns when a request that arrives now will have been computed.
func (e *engine) book(now time.Time) time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.seated == e.batch || now.After(e.starts) {
		if e.starts, e.seated = e.starts.Add(e.takes), 0; now.After(e.starts) {
			e.starts = now
		}
	}
	e.seated++
	return e.starts.Add(e.takes)
}
