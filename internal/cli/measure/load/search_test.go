package load

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// model is a server with one queue, in a time of its own. It goes on with requests that were given up.
type model struct {
	capacity float64
	// delay is added to every answer, and takes no capacity. So is tail, after the first token.
	delay, tail time.Duration
	// spread is the part by which a request's work varies either way.
	spread float64
	// sheds refuses a request that would wait longer.
	sheds time.Duration
	// sendRate is what the generator can do.
	sendRate float64
	// alter changes an answer at a moment.
	alter   func(now time.Duration, a *answer)
	timeout time.Duration

	random    *rand.Rand
	now, free time.Duration
	// dirtyStarts counts steps that began behind a queue.
	dirtyStarts int
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func (m *model) send(_ context.Context, due []time.Duration, enough func(answer) bool) (answers []answer) {
	if len(due) > 1 && m.free > m.now {
		m.dirtyStarts++
	}
	began, sent, stop := m.now, m.now-time.Hour, time.Duration(math.MaxInt64)
	for _, d := range due {
		if sent = max(began+d, sent+seconds(1/cmp.Or(m.sendRate, 1e9))); sent > stop {
			break
		}
		a := answer{due: d, sent: sent - began - d}
		if m.sheds > 0 && m.free-sent > m.sheds {
			a.err = errors.New("429")
		} else {
			m.free = max(m.free, sent) + seconds((1+m.spread*(2*m.random.Float64()-1))/m.capacity)
			a.first = m.free + m.delay - began - d
			a.whole = a.first + m.tail
		}
		if m.alter != nil {
			m.alter(sent, &a)
		}
		if a.whole > m.timeout {
			a.whole, a.err = m.timeout, errors.New("timeout")
		}
		if m.now, answers = max(m.now, began+d+a.whole), append(answers, a); enough(a) {
			stop = min(stop, began+d+a.whole)
		}
	}
	return answers
}

func planFor(latency time.Duration) Plan {
	return Plan{Objective: Objective{Latency: latency, Percentile: 99}, Step: 2 * time.Second}
}

func (m *model) search(t *testing.T, plan Plan) (rate float64, outcome Outcome) {
	m.random, m.timeout = rand.New(rand.NewPCG(7, 7)), cmp.Or(m.timeout, time.Hour)
	plan.Request.Timeout = m.timeout
	if outcome = search(t.Context(), plan, m.send, func(Step) {}); outcome.Sustained != nil {
		rate = outcome.Sustained.GoodPerSecond
	}
	return rate, outcome
}

// The objective is often so loose that no answer within a step is late, however overloaded the server.
func TestRateIsJustUnderTheCapacity(t *testing.T) {
	random := rand.New(rand.NewPCG(19, 0))
	for range 100 {
		m := model{capacity: math.Pow(10, 4*random.Float64()-1), delay: seconds(random.Float64() * random.Float64() / 10)}
		latency := seconds(math.Pow(10, 2*random.Float64())*2/m.capacity) + m.delay
		if rate, _ := m.search(t, planFor(latency)); rate > m.capacity*1.0001 || rate < m.capacity*0.94 {
			t.Errorf("capacity %.4g, delay %v, objective %v: found %.4g", m.capacity, m.delay, latency, rate)
		}
	}
}

func TestSearch(t *testing.T) {
	const ms = time.Millisecond
	random, whole := planFor(50*ms), planFor(time.Second)
	random.Random, random.Step, whole.Objective.Whole = true, 30*time.Second, 2*time.Second
	count := 0
	for name, c := range map[string]struct {
		model       model
		plan        Plan
		least, most float64
		limit       Verdict
	}{
		"a loose objective":  {model{capacity: 100}, planFor(time.Minute), 96, 100.01, Queue},
		"a tight objective":  {model{capacity: 100}, planFor(12 * ms), 96, 100.01, Late},
		"too slow when idle": {model{capacity: 100}, planFor(9 * ms), 0, 0, Late},
		"uneven work":        {model{capacity: 100, spread: 0.9}, planFor(time.Second), 88, 101, Queue},
		// In M/D/1, 1% wait over four services from a load of 0.58.
		"random arrivals":       {model{capacity: 100}, random, 50, 65, Late},
		"quick refusals":        {model{capacity: 100, sheds: 5 * ms}, planFor(time.Second), 96, 100.01, Errors},
		"long streams":          {model{capacity: 20, tail: 5 * time.Second}, planFor(100 * ms), 19, 20.01, Late},
		"streams that end late": {model{capacity: 20, tail: 5 * time.Second}, whole, 0, 0, Late},
		"a slow generator":      {model{capacity: 1000, sendRate: 300}, planFor(50 * ms), 285, 300.1, Generator},
		"beyond any generator":  {model{capacity: 1e6}, planFor(50 * ms), MaxRate - 1, MaxRate, Generator},
		"abandoned requests":    {model{capacity: 100, timeout: 300 * ms}, planFor(290 * ms), 96, 100.01, ""},
		"a cold start": {model{capacity: 100, alter: func(now time.Duration, a *answer) {
			if now < 3*time.Second {
				a.first, a.whole = 400*ms, 400*ms
			}
		}}, planFor(100 * ms), 96, 100.01, ""},
		"one stall": {model{capacity: 100, alter: func(now time.Duration, a *answer) {
			if now > 2500*ms && now < 2700*ms {
				a.first, a.whole = 400*ms, 400*ms
			}
		}}, planFor(100 * ms), 96, 100.01, ""},
		// Its first steps see latency rise, as if a queue grew.
		"a node that is busy for a while": {model{capacity: 100, alter: func(now time.Duration, a *answer) {
			if now > 2*time.Second && now < 7*time.Second {
				a.first += (now - 2*time.Second) / 10
				a.whole = a.first
			}
		}}, planFor(time.Second), 96, 100.01, Queue},
		"one error in ten": {model{capacity: 100, alter: func(_ time.Duration, a *answer) {
			if count++; count%10 == 0 {
				a.err = errors.New("500")
			}
		}}, planFor(time.Second), 0, 0, Errors},
	} {
		t.Run(name, func(t *testing.T) {
			rate, outcome := c.model.search(t, c.plan)
			if rate < c.least || rate > c.most || outcome.Limit != cmp.Or(c.limit, outcome.Limit) || outcome.Failure != "" {
				t.Errorf("rate %.5g, %+v; want %g to %g, and %q", rate, outcome, c.least, c.most, c.limit)
			}
			if c.model.dirtyStarts > 0 {
				t.Errorf("%d steps began behind the queue of an earlier one", c.model.dirtyStarts)
			}
		})
	}
}

func TestServerThatStopsAnswering(t *testing.T) {
	for from, want := range map[time.Duration]string{0: "fails without load: refused", 5 * time.Second: "did not recover"} {
		m := model{capacity: 100, alter: func(now time.Duration, a *answer) {
			if now >= from {
				a.err = errors.New("refused")
			}
		}}
		if rate, outcome := m.search(t, planFor(time.Second)); rate != 0 || !strings.Contains(outcome.Failure, want) || outcome.Misdirected {
			t.Errorf("from %v: rate %g, %+v; want %q", from, rate, outcome, want)
		}
	}
}

func TestOnlyGoodRequestsCount(t *testing.T) {
	answers := make([]answer, 100)
	for i := range answers {
		answers[i] = answer{due: time.Duration(i) * time.Second, first: time.Millisecond, whole: time.Millisecond}
	}
	for i := range 5 {
		answers[i].err, answers[5+i].first = errors.New("500"), time.Minute
	}
	objective := Objective{Latency: time.Second, Percentile: 90}
	if step := objective.judge(50, answers); step.Verdict != Met || step.GoodPerSecond != 45 || step.Late != 5 || step.Errors != 5 {
		t.Errorf("%+v, want 45 good a second", step)
	}
	answers[50].first = time.Minute
	if step := objective.judge(50, answers); step.Verdict != Late {
		t.Errorf("%+v, want 11 bad of 100 to break a p90", step)
	}
}
