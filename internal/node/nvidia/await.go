package nvidia

import (
	"context"
	"fmt"
)

// Await waits for a call into the driver, which cannot be cancelled. When ctx
// ends it leaves the call running, and returns unanswered with ctx's cause.
func Await[T any](ctx context.Context, unanswered error, call func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, fmt.Errorf("%w: %w", unanswered, context.Cause(ctx))
	}
}
