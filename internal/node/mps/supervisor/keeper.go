package supervisor

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/mps"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 10 * time.Second
)

// keeper keeps one daemon running.
type keeper struct {
	name   string
	config Config
	// daemon is what the next start uses. Its device nodes may be renumbered.
	daemon  atomic.Pointer[mps.Daemon]
	waiters chan chan<- error
	stop    context.CancelFunc
	// done is closed once the daemon has ended for good.
	done chan struct{}
}

func newKeeper(daemon mps.Daemon, config Config, stop context.CancelFunc) *keeper {
	k := &keeper{name: daemon.Name, config: config, waiters: make(chan chan<- error), stop: stop, done: make(chan struct{})}
	k.daemon.Store(&daemon)
	return k
}

// await returns nil if the daemon is up, and otherwise the outcome of a fresh start.
func (k *keeper) await(ctx context.Context) error {
	reply := make(chan error, 1)
	select {
	case k.waiters <- reply:
		return <-reply
	case <-k.done:
		return errors.New("it has been stopped")
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (k *keeper) run(ctx context.Context) {
	logger := klog.FromContext(ctx).WithValues("daemon", k.name)
	ctx = klog.NewContext(ctx, logger)
	for pause := time.Duration(0); ; pause = min(max(2*pause, firstPause), longestPause) {
		var waiter chan<- error
		select {
		case waiter = <-k.waiters:
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		started := time.Now()
		p, err := start(ctx, k.config, *k.daemon.Load())
		if waiter != nil {
			waiter <- err
		}
		if err == nil {
			logger.Info("Started")
			err = k.watch(ctx, p)
		}
		if ctx.Err() != nil {
			logger.Info("Stopped")
			return
		}
		logger.Error(err, "The daemon is down, and will be started again")
		if time.Since(started) > longestPause {
			pause = 0
		}
	}
}

// watch returns once the daemon has ended, by itself or because ctx did.
func (k *keeper) watch(ctx context.Context, p *process) error {
	for {
		select {
		case waiter := <-k.waiters:
			waiter <- nil
		case <-p.ended:
			return p.cause
		case <-ctx.Done():
			p.quit(context.WithoutCancel(ctx))
			return nil
		}
	}
}
