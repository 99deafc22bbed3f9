package carve

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

func TestWhenAFailureCountsAsARefusal(t *testing.T) {
	busy := Failure{Step: Destroy, Partition: oneSlice.At(0), Err: errBusy}
	almost := slices.Clip(slices.Repeat([]Failure{busy}, Attempts-1))
	for name, test := range map[string]struct {
		attempts []Failure
		later    time.Duration
		want     []Step
	}{
		"too few in a row":            {attempts: almost},
		"enough in a row":             {attempts: append(almost, busy), want: []Step{Destroy}},
		"a success starts over":       {attempts: append(almost, Failure{Step: Destroy, Partition: busy.Partition}, busy)},
		"partitions count separately": {attempts: append(almost, Failure{Step: Destroy, Partition: oneSlice.At(1), Err: errBusy})},
		"impossible at once":          {attempts: []Failure{{Step: EnableMIG, Err: gpu.ErrImpossible}}, want: []Step{EnableMIG}},
		"lost at once":                {attempts: []Failure{{Step: Observe, Err: gpu.ErrLost}}, want: []Step{Observe}},
		"forgotten in time":           {attempts: append(almost, busy), later: refusalMemory + time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			clock := clocktesting.NewFakeClock(time.Now())
			r := refusals{clock: clock}
			for _, attempt := range test.attempts {
				r.note(attempt)
			}
			clock.Step(test.later)
			var got []Step
			for _, refused := range r.standing() {
				got = append(got, refused.Step)
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
