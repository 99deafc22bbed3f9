// Package load finds the rate that one server sustains. It runs in a pod beside
// the server, is given a Plan, and writes Events to its log.
package load

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// The generator's limits.
const (
	// MaxRate is in requests a second.
	MaxRate     = 20_000
	maxInFlight = 10_000
	// maxRequests shortens a step that would have more.
	maxRequests = 1_000_000
)

// Plan is a load test.
type Plan struct {
	Request   Request   `json:"request"`
	Objective Objective `json:"objective"`
	// Step is the least time for which a rate is held.
	Step time.Duration `json:"step"`
	// Random arrivals are a Poisson process. Others are evenly spaced.
	Random bool `json:"random"`
}

// Request is what is sent.
type Request struct {
	Method string      `json:"method"`
	Path   string      `json:"path"`
	Header http.Header `json:"header"`
	// Bodies are sent in turn.
	Bodies [][]byte `json:"bodies"`
	// Stream expects OpenAI's server-sent events.
	Stream  bool          `json:"stream"`
	Timeout time.Duration `json:"timeout"`
}

// Objective is met if Percentile percent of the requests are good.
type Objective struct {
	// Latency is to the first token of a stream, and to the end of any other answer.
	Latency time.Duration `json:"latency"`
	// Whole, unless 0, is to the end of a stream.
	Whole      time.Duration `json:"whole"`
	Percentile float64       `json:"percentile"`
}

// Event is one line of the generator's log. The last has the outcome.
type Event struct {
	Step    *Step    `json:"step,omitempty"`
	Outcome *Outcome `json:"outcome,omitempty"`
}

// Outcome is the end of a search.
type Outcome struct {
	// Sustained is the long step that confirmed the rate, or nil if none met the objective.
	Sustained *Step `json:"sustained,omitempty"`
	// Limit says what was wrong with more load, or with any.
	Limit Verdict `json:"limit"`
	// AloneMS and AloneWholeMS are the usual latencies of a request that has the server to itself.
	AloneMS      float64 `json:"aloneMs"`
	AloneWholeMS float64 `json:"aloneWholeMs"`
	// Failure says why the search could not be finished.
	Failure string `json:"failure,omitempty"`
	// Misdirected marks a Failure that is the request's fault, and so the same at any size.
	Misdirected bool `json:"misdirected,omitempty"`
}

// Generate carries out a plan in JSON on the server at a host and port.
func Generate(ctx context.Context, planJSON io.Reader, address string, log io.Writer) error {
	var plan Plan
	decoder := json.NewDecoder(planJSON)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&plan); err != nil {
		return fmt.Errorf("read the plan: %w", err)
	}
	events, client := json.NewEncoder(log), newClient(plan.Request, address)
	defer client.transport.CloseIdleConnections()
	outcome := search(ctx, plan, client.send, func(step Step) {
		_ = events.Encode(Event{Step: &step}) // A broken log fails the last line too.
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	return events.Encode(Event{Outcome: &outcome})
}
