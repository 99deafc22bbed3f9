package prepare

import (
	"context"
	"fmt"
	"sync"
)

// turns is a lock for each claim UID. The zero value is ready.
type turns struct {
	// taken maps a UID to a channel that is closed when its turn ends.
	taken sync.Map
}

// take waits for a claim's turn and returns the function that ends it.
func (t *turns) take(ctx context.Context, uid string) (done func(), err error) {
	for {
		done, busy := t.try(uid)
		if done != nil {
			return done, nil
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, fmt.Errorf("an earlier call for this claim has not finished: %w", context.Cause(ctx))
		}
	}
}

func (t *turns) tryTake(uid string) (done func(), ok bool) {
	done, _ = t.try(uid)
	return done, done != nil
}

func (t *turns) try(uid string) (done func(), busy <-chan struct{}) {
	mine := make(chan struct{})
	if theirs, taken := t.taken.LoadOrStore(uid, mine); taken {
		return nil, theirs.(chan struct{})
	}
	return func() {
		t.taken.Delete(uid)
		close(mine)
	}, nil
}
