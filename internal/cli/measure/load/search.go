package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"time"
)

const (
	// resolution is the ratio between a rate that holds and one that breaks, at which the search ends.
	resolution = 1.03
	// A step has at least leastRequests, and lasts as long as leastAnswers answers in a row.
	leastRequests, leastAnswers = 20, 10
	// confirming is how many times longer the last step is.
	confirming = 3
	// patience is how often a try is repeated, or made easier, before giving up.
	patience = 5
	// A rate beyond a result by this factor must break. If it holds, there is another of so many searches.
	beyond, searches = 1.25, 3
)

// sender sends a request at each of some times, whether or not earlier ones have been answered,
// until enough says so of an answer. It returns when every one that was sent has ended.
type sender func(ctx context.Context, due []time.Duration, enough func(answer) bool) []answer

// searcher has no clock: all that it knows of time is in the answers.
type searcher struct {
	Plan
	send   sender
	report func(Step)
	random *rand.Rand
	// alone is the usual answer of an idle server.
	alone answer
	// answerTime is that of a whole answer, at the last rate that held.
	answerTime time.Duration
}

func search(ctx context.Context, plan Plan, send sender, report func(Step)) (outcome Outcome) {
	s := &searcher{Plan: plan, send: send, report: report, random: rand.New(rand.NewPCG(1, 1))}
	err := s.warmUp(ctx)
	outcome.Limit, outcome.AloneMS, outcome.AloneWholeMS = Late, milliseconds(s.alone.first), milliseconds(s.alone.whole)
	_, outcome.Misdirected = errors.AsType[misdirectedError](err)
	if err == nil && s.Objective.good(s.alone) {
		err = s.findLimit(ctx, &outcome)
	}
	if err != nil {
		outcome.Failure = err.Error()
	}
	return outcome
}

// findLimit searches again if far more than its result holds, since a stall of the node looks like a limit.
func (s *searcher) findLimit(ctx context.Context, outcome *Outcome) error {
	// Even a server that takes one request at a time should bear this.
	from := min(MaxRate, 0.7/s.alone.whole.Seconds())
	for range searches {
		var found Outcome
		rate, limit, err := s.narrow(ctx, from)
		if found.Limit = limit; err == nil && rate > 0 {
			err = s.confirm(ctx, rate, &found)
		}
		if best := outcome.Sustained; best == nil || found.Sustained != nil && found.Sustained.GoodPerSecond > best.GoodPerSecond {
			outcome.Sustained, outcome.Limit = found.Sustained, found.Limit
		}
		if err != nil || outcome.Sustained == nil || outcome.Sustained.OfferedPerSecond*beyond > MaxRate {
			return err
		}
		from = outcome.Sustained.OfferedPerSecond * beyond
		if step, err := s.hold(ctx, from, 1); err != nil || step.Verdict != Met {
			return err
		}
	}
	outcome.Limit = Unsteady
	return nil
}

func (s *searcher) one(ctx context.Context, after time.Duration) answer {
	if answers := s.send(ctx, []time.Duration{after}, func(answer) bool { return false }); len(answers) > 0 {
		return answers[0]
	}
	return answer{err: cmp.Or(ctx.Err(), errors.New("the request was not sent"))}
}

// warmUp sends one request at a time for a step's length, and again while the server is too slow.
func (s *searcher) warmUp(ctx context.Context) error {
	for range confirming {
		var answers []answer
		for spent, failures := time.Duration(0), 0; spent < s.Step || len(answers) < patience; {
			a := s.one(ctx, time.Duration(failures)*s.Step/20)
			if spent += max(a.whole, time.Millisecond); a.err == nil {
				answers, failures = append(answers, a), 0
			} else if failures++; failures == patience || ctx.Err() != nil {
				return idleFailure(a.err)
			}
		}
		warm := answers[len(answers)/2:]
		s.alone = answer{first: percentile(warm, 50, firstOf), whole: percentile(warm, 50, wholeOf)}
		if s.answerTime = s.alone.whole; s.Objective.good(s.alone) {
			break
		}
	}
	return nil
}

func idleFailure(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return fmt.Errorf("it cannot be reached: %w; check --port, and that no NetworkPolicy keeps the test's pods apart", err)
	}
	return fmt.Errorf("it fails without load: %w", err)
}

// narrow doubles the rate until it breaks, and then halves the gap. It returns 0 if none holds.
func (s *searcher) narrow(ctx context.Context, first float64) (holds float64, limit Verdict, err error) {
	breaks := math.Inf(1)
	for rate := first; breaks > holds*resolution && rate >= first/8; {
		step, err := s.hold(ctx, rate, 1)
		// One stall would otherwise cap the whole search. Luck does not survive the confirmation.
		if err == nil && step.Verdict != Met && (holds == 0 || rate > holds*1.1) {
			step, err = s.hold(ctx, rate, 1)
		}
		if err != nil {
			return 0, step.Verdict, err
		}
		if step.Verdict == Met {
			holds = rate
		} else {
			breaks, limit = rate, step.Verdict
		}
		switch {
		case holds == MaxRate:
			return holds, Generator, nil
		case holds == 0:
			rate /= 2
		case math.IsInf(breaks, 1):
			rate = min(MaxRate, 2*rate)
		default:
			rate = math.Sqrt(holds * breaks)
		}
	}
	return holds, limit, nil
}

// confirm holds a rate for longer, and backs off ever faster until it lasts.
func (s *searcher) confirm(ctx context.Context, rate float64, outcome *Outcome) error {
	for try := range patience + 2 {
		step, err := s.hold(ctx, rate, confirming)
		if err != nil {
			return err
		}
		if step.Verdict == Met {
			outcome.Sustained = &step
			break
		}
		outcome.Limit, rate = step.Verdict, rate/min(2, math.Pow(resolution, math.Exp2(float64(try))))
	}
	return nil
}

// hold runs one step, of some times the usual length, and leaves the server idle.
func (s *searcher) hold(ctx context.Context, rate float64, lengths int) (Step, error) {
	length := max(s.Step, leastAnswers*s.answerTime)
	due := s.schedule(rate, int(min(maxRequests, float64(lengths)*max(leastRequests, rate*length.Seconds()))))
	spare := s.Objective.spare(len(due))
	answers := s.send(ctx, due, func(a answer) bool {
		if !s.Objective.good(a) {
			spare--
		}
		return spare < 0
	})
	if err := ctx.Err(); err != nil {
		return Step{}, err
	}
	step := s.Objective.judge(rate, answers)
	if s.report(step); step.Verdict == Met {
		s.answerTime = percentile(answers, 50, wholeOf)
	}
	if step.Errors == 0 {
		return step, nil
	}
	if err := s.drain(ctx); err != nil {
		return step, fmt.Errorf("it did not recover from %.4g requests a second: %w", rate, err)
	}
	return step, nil
}

func (s *searcher) schedule(rate float64, requests int) []time.Duration {
	due := make([]time.Duration, requests)
	for i := range due {
		place := float64(i)
		if s.Random {
			// Given their number, the arrivals of a Poisson process are spread uniformly.
			place = s.random.Float64() * float64(requests)
		}
		due[i] = time.Duration(place / rate * float64(time.Second))
	}
	slices.Sort(due)
	return due
}

// drain waits for a server that may still be working on requests which were given up.
func (s *searcher) drain(ctx context.Context) error {
	var a answer
	for spent, pause := time.Duration(0), time.Duration(0); spent < patience*s.Request.Timeout && ctx.Err() == nil; pause = time.Second {
		if a = s.one(ctx, pause); s.Objective.good(a) {
			return nil
		}
		spent += time.Second + a.whole
	}
	return cmp.Or(a.err, errors.New("single requests are still late"))
}
