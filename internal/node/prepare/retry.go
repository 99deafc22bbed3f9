package prepare

import (
	"context"
	"errors"
	"time"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	firstPause   = 20 * time.Millisecond
	longestPause = time.Second
)

// retry repeats an attempt while patience lasts, and returns its last error.
func retry(ctx context.Context, patience time.Duration, attempt func() error) error {
	start := time.Now()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := attempt()
		_, final := errors.AsType[finalError](err)
		if err == nil || final || errors.Is(err, gpu.ErrImpossible) || time.Since(start)+pause > patience {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
