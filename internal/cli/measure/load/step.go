package load

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"syscall"
	"time"
)

// Verdict is the judgement of one step.
type Verdict string

// The verdicts.
const (
	Met    Verdict = "met"
	Late   Verdict = "late"
	Errors Verdict = "errors"
	// Queue is a backlog that grew, though answers were still on time.
	Queue Verdict = "queue"
	// Generator says that the load was not sent on time, so the server may bear more.
	Generator Verdict = "generator"
	// Unsteady is of no one step. It says that a rate held although a lower one broke, search after search.
	Unsteady Verdict = "unsteady"
)

// mostGrowth is the seconds that latency may gain in a second. It is also by how much the load exceeds the capacity.
const mostGrowth = 0.01

// answer is what became of one request.
type answer struct {
	// due is when it should have been sent, from the step's start. The other times count from then.
	due time.Duration
	// first is the first token, or else the same as whole.
	sent, first, whole time.Duration
	err                error
}

// Step is one rate, held for a while.
type Step struct {
	OfferedPerSecond float64 `json:"offeredPerSecond"`
	// GoodPerSecond leaves out errors, late answers and what only added to the queue.
	GoodPerSecond float64 `json:"goodPerSecond"`
	Requests      int     `json:"requests"`
	Late          int     `json:"late"`
	Errors        int     `json:"errors"`
	FirstError    string  `json:"firstError,omitempty"`
	// LatencyMS and WholeLatencyMS are at the objective's percentile of the answers.
	LatencyMS      float64 `json:"latencyMs"`
	WholeLatencyMS float64 `json:"wholeLatencyMs"`
	Verdict        Verdict `json:"verdict"`
}

func (o Objective) good(a answer) bool {
	return a.err == nil && a.first <= o.Latency && (o.Whole == 0 || a.whole <= o.Whole)
}

// spare is how many of some requests need not be good.
func (o Objective) spare(requests int) int { return requests - rank(requests, o.Percentile) }

// judge takes the answers in the order in which they were due.
func (o Objective) judge(rate float64, answers []answer) Step {
	step := Step{OfferedPerSecond: rate, Requests: len(answers)}
	var answered []answer
	starved, lateAsSent := false, 0
	for _, a := range answers {
		if a.err != nil {
			step.Errors, step.FirstError = step.Errors+1, cmp.Or(step.FirstError, a.err.Error())
			starved = starved || errors.Is(a.err, syscall.EMFILE) || errors.Is(a.err, syscall.EADDRNOTAVAIL)
			continue
		}
		if answered = append(answered, a); !o.good(a) {
			step.Late++
		}
		if !o.good(answer{first: a.first - a.sent, whole: a.whole - a.sent}) {
			lateAsSent++
		}
	}
	step.LatencyMS = milliseconds(percentile(answered, o.Percentile, firstOf))
	step.WholeLatencyMS = milliseconds(percentile(answered, o.Percentile, wholeOf))
	slope, grows := growth(answered, wholeOf)
	_, fallsBehind := growth(answers, sentOf)
	spare := o.spare(len(answers))
	broken := step.Late+step.Errors > spare
	step.GoodPerSecond = rate * float64(len(answers)-step.Late-step.Errors) / float64(max(1, len(answers))) / (1 + max(0, slope))
	switch {
	case !broken && !grows:
		step.Verdict = Met
	case starved:
		step.Verdict = Generator
	case step.Errors > spare || broken && step.Errors > step.Late:
		step.Verdict = Errors
	// A generator that is short of CPU also reads late, so much delay in sending is enough to blame it.
	case fallsBehind || broken && (lateAsSent == 0 || percentile(answers, o.Percentile, sentOf) > o.Latency/2):
		step.Verdict = Generator
	case broken:
		step.Verdict = Late
	default:
		step.Verdict = Queue
	}
	return step
}

// growth is how fast a time rises from a step's second quarter to its last. In the first,
// the server is still filling. It grows if the rise is steep, and more than chance would give.
func growth(answers []answer, of func(answer) time.Duration) (slope float64, grows bool) {
	quarter := len(answers) / 4
	if quarter < 2 {
		return 0, false
	}
	early, late := answers[quarter:2*quarter], answers[len(answers)-quarter:]
	usual := percentile(early, 50, of)
	rise := float64(percentile(late, 50, of) - usual)
	slope = rise / float64(max(1, late[quarter/2].due-early[quarter/2].due))
	deviation := percentile(early, 50, func(a answer) time.Duration { return (of(a) - usual).Abs() })
	// Two standard errors of a difference of medians, from the median deviation of a normal distribution.
	chance := 2 * math.Sqrt2 * 1.2533 * 1.4826 * float64(deviation) / math.Sqrt(float64(quarter))
	return slope, slope > mostGrowth && rise > chance
}

func sentOf(a answer) time.Duration  { return a.sent }
func firstOf(a answer) time.Duration { return a.first }
func wholeOf(a answer) time.Duration { return a.whole }

func percentile(answers []answer, percent float64, of func(answer) time.Duration) time.Duration {
	if len(answers) == 0 {
		return 0
	}
	times := make([]time.Duration, len(answers))
	for i, a := range answers {
		times[i] = of(a)
	}
	slices.Sort(times)
	return times[rank(len(times), percent)-1]
}

// rank forgives the rounding in a product such as 1000 × 99.9%.
func rank(count int, percent float64) int { return int(math.Ceil(float64(count)*percent/100 - 1e-7)) }

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
