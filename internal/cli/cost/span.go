package cost

import (
	"time"

	"github.com/prometheus/common/model"
)

const (
	// lookback is Prometheus's own default: a sample older than this is not current.
	lookback = 5 * time.Minute
	// maxQuerySpan keeps one query over a large fleet well within Prometheus's limits.
	maxQuerySpan = 24 * time.Hour
)

// span is the time after from, up to and including to.
type span struct{ from, to time.Time }

func (s span) length() time.Duration { return s.to.Sub(s.from) }

// selector is the span's length as PromQL writes a range.
func (s span) selector() string { return "[" + model.Duration(s.length()).String() + "]" }

// split returns about n steps of whole minutes. They end at multiples of their
// length, because caching front ends move a range query's times there.
func (s span) split(n int) (steps []span) {
	length := 60 * max(2, (int64(s.length()/time.Minute)+int64(n)-1)/int64(n))
	for from := s.from; from.Before(s.to); {
		to := time.Unix((from.Unix()/length+1)*length, 0).UTC()
		if to.After(s.to) {
			to = s.to
		}
		steps, from = append(steps, span{from, to}), to
	}
	return steps
}

// days cuts the span into pieces that one query each can cover.
func (s span) days() (pieces []span) {
	for from := s.from; from.Before(s.to); from = from.Add(maxQuerySpan) {
		pieces = append(pieces, span{from, from.Add(min(maxQuerySpan, s.to.Sub(from)))})
	}
	return pieces
}

// run is consecutive steps of one length, which one range query evaluates.
type run []span

func (r run) whole() span { return span{r[0].from, r[len(r)-1].to} }

// runs leaves the first and the last step, which may not be aligned, by themselves.
func runs(steps []span) (all []run) {
	for i, step := range steps {
		if last := len(all) - 1; i > 1 && i < len(steps)-1 && step.to.Sub(all[last][0].from) <= maxQuerySpan {
			all[last] = append(all[last], step)
		} else {
			all = append(all, run{step})
		}
	}
	return all
}
