package measure

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/kerf-gpu/kerf/internal/cli/measure/load"
	"github.com/kerf-gpu/kerf/internal/cli/measurements"
)

// Report is the result of a run.
type Report struct {
	Service   string `json:"service"`
	Namespace string `json:"namespace"`
	// Board is the productName.
	Board     string    `json:"board"`
	Objective Objective `json:"objective"`
	// Simulated says that the server was kerf-sim, and the figures are not a real model's.
	Simulated bool     `json:"simulated"`
	File      string   `json:"file"`
	Results   []Result `json:"results"`
}

// Objective is what a rate had to meet.
type Objective struct {
	LatencyMS      float64 `json:"latencyMs"`
	WholeLatencyMS float64 `json:"wholeLatencyMs,omitempty"`
	Percentile     float64 `json:"percentile"`
	// FirstToken says that LatencyMS is to the first token.
	FirstToken bool `json:"firstToken"`
}

// Result is the test of one shape.
type Result struct {
	Size      measurements.Size `json:"profile"`
	Batch     int               `json:"batch"`
	Processes int               `json:"processes"`
	Node      string            `json:"node,omitempty"`
	// GPUFraction is the part of a GPU that the size is charged.
	GPUFraction float64 `json:"gpuFraction,omitempty"`
	// Measured says that the test ran to its end, if only to find a rate of 0.
	Measured bool `json:"measured"`
	// RatePerSecond counts good requests.
	RatePerSecond  float64 `json:"ratePerSecond"`
	LatencyMS      float64 `json:"latencyMs,omitempty"`
	WholeLatencyMS float64 `json:"wholeLatencyMs,omitempty"`
	// Limit is what went wrong with more load.
	Limit                 load.Verdict `json:"limit,omitempty"`
	GPUSecondsPerThousand float64      `json:"gpuSecondsPerThousand,omitempty"`
	CostPerThousand       *float64     `json:"costPerThousand,omitempty"`
	// Problem says why there is no rate.
	Problem string      `json:"problem,omitempty"`
	Steps   []load.Step `json:"steps"`
}

// Label names the shape.
func (r Result) Label() string {
	label := string(r.Size)
	if r.Batch > 1 {
		label += fmt.Sprintf(", batch %d", r.Batch)
	}
	if r.Processes > 1 {
		label += fmt.Sprintf(", %d processes", r.Processes)
	}
	return label
}

func (r Result) summary() string {
	if r.Problem != "" {
		return r.Label() + ": no rate"
	}
	return fmt.Sprintf("%s: %g requests a second", r.Label(), r.RatePerSecond)
}

// conclude takes the price of a GPU for an hour, or nil.
func (r *Result) conclude(outcome load.Outcome, price *float64) error {
	step := outcome.Sustained
	switch {
	case outcome.Misdirected:
		return fmt.Errorf("the server refuses the request (%s); check --path, --method, --body and --header", outcome.Failure)
	case outcome.Failure != "":
		return shapeErrorf("%s", outcome.Failure)
	case step == nil && outcome.Limit == load.Generator:
		return shapeErrorf("the load generator could not keep time at any rate; free some CPU on its node")
	}
	r.Measured, r.Limit = true, outcome.Limit
	if step == nil {
		r.LatencyMS, r.Problem = outcome.AloneMS, r.whyNoRate(outcome)
		if len(r.Steps) > 0 {
			r.LatencyMS = r.Steps[len(r.Steps)-1].LatencyMS
		}
		return nil
	}
	r.RatePerSecond, r.LatencyMS, r.WholeLatencyMS = roundDown(step.GoodPerSecond), step.LatencyMS, step.WholeLatencyMS
	r.GPUSecondsPerThousand = 1000 * r.GPUFraction / r.RatePerSecond
	if price != nil {
		r.CostPerThousand = new(*price * r.GPUSecondsPerThousand / 3600)
	}
	return nil
}

func (r *Result) whyNoRate(outcome load.Outcome) string {
	if len(r.Steps) == 0 {
		whole := ""
		if outcome.AloneWholeMS != outcome.AloneMS {
			whole = fmt.Sprintf(" to its first token, and %.1f ms in all", outcome.AloneWholeMS)
		}
		return fmt.Sprintf("it misses the objective without load: one request alone takes %.1f ms%s", outcome.AloneMS, whole)
	}
	last := r.Steps[len(r.Steps)-1]
	return fmt.Sprintf("it misses the objective even at %.3g requests a second: of %d, %d were late and %d failed (%s)",
		last.OfferedPerSecond, last.Requests, last.Late, last.Errors, cmp.Or(last.FirstError, "verdict: "+string(last.Verdict)))
}

// roundDown keeps four digits, but not three decimals after a whole number: once a
// spreadsheet has saved 1.234 with semicolons, its mark could set off thousands.
func roundDown(rate float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(rate))-3)
	if rate >= 1 {
		unit = max(unit, 0.01)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(math.Floor(rate/unit)*unit, 'g', 4, 64), 64) // It was just printed.
	return rounded
}
