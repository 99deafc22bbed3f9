package load

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// batcher is a language model's server: each pass gives a token to every request that has
// a seat, and takes longer with more of them. Overload shows in first tokens only once the seats are full.
type batcher struct {
	seats          int
	tokens, spread int
	pass, perSeat  time.Duration
	random         *rand.Rand
}

func (b batcher) capacity() float64 {
	return float64(b.seats) / float64(b.tokens) / (b.pass + time.Duration(b.seats)*b.perSeat).Seconds()
}

func (b batcher) send(_ context.Context, due []time.Duration, enough func(answer) bool) (answers []answer) {
	type seat struct{ index, left int }
	var seated []seat
	for now := time.Duration(0); len(answers) < len(due) || len(seated) > 0; {
		if len(seated) == 0 {
			now = max(now, due[len(answers)])
		}
		for len(answers) < len(due) && due[len(answers)] <= now && len(seated) < b.seats {
			seated = append(seated, seat{len(answers), b.tokens - b.spread + b.random.IntN(2*b.spread+1)})
			answers = append(answers, answer{due: due[len(answers)]})
		}
		now += b.pass + time.Duration(len(seated))*b.perSeat
		for i := range seated {
			a := &answers[seated[i].index]
			if a.whole = now - a.due; a.first == 0 {
				a.first = a.whole
			}
			if seated[i].left--; seated[i].left == 0 && enough(*a) {
				sent, _ := slices.BinarySearch(due, now)
				due = due[:max(sent, len(answers))]
			}
		}
		seated = slices.DeleteFunc(seated, func(s seat) bool { return s.left == 0 })
	}
	return answers
}

func TestContinuousBatching(t *testing.T) {
	for _, seats := range []int{8, 64, 256} {
		for _, spread := range []int{0, 40} {
			for _, latency := range []time.Duration{500 * time.Millisecond, time.Minute} {
				b := batcher{seats, 50, spread, 20 * time.Millisecond, 500 * time.Microsecond, rand.New(rand.NewPCG(3, 3))}
				outcome := search(t.Context(), planFor(latency), b.send, func(Step) {})
				if part := outcome.Sustained.GoodPerSecond / b.capacity(); part > 1 || part < 0.85 {
					t.Errorf("%d seats, spread %d, objective %v: found %.2f of the capacity", seats, spread, latency, part)
				}
			}
		}
	}
}
