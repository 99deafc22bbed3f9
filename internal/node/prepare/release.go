package prepare

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// cleanupPatience bounds the wait for a released device to be undone.
const cleanupPatience = 5 * time.Second

// Unprepare releases a claim, in whatever state it is. It needs neither NVML
// nor the API server: what cannot be undone now stays in the GPU's record, and
// the GPU's worker keeps at it.
func (p *Preparer) Unprepare(ctx context.Context, uid string) error {
	done, err := p.turns.take(ctx, uid)
	if err != nil {
		return err
	}
	defer done()
	p.collected.Delete(uid)
	return p.releaseUnused(ctx, uid)
}

// releaseUnused releases a claim, but for the holds that a container still has: the
// kubelet unprepares a force-deleted pod's claims without waiting for its end.
func (p *Preparer) releaseUnused(ctx context.Context, uid string) error {
	held, known := p.Reservations.Claim(uid)
	if !known {
		return p.release(ctx, uid)
	}
	// If the node's processes cannot be seen, the kubelet is believed.
	running, _ := claimspec.Running(p.Proc, uid)
	rest := held.Retired(time.Now())
	rest.Leftovers = slices.DeleteFunc(rest.Leftovers, func(l record.Leftover) bool { return !running.Has(l.Generation) })
	if len(rest.Leftovers) == 0 {
		return p.release(ctx, uid)
	}
	if err := p.Specs.Remove(uid); err != nil {
		return fmt.Errorf("remove the CDI spec: %w", err)
	}
	p.Observer.Releasing(held)
	if err := p.Reservations.Reduce(rest); err != nil {
		return err
	}
	return p.undoUnneeded(ctx, held, rest)
}

func (p *Preparer) release(ctx context.Context, uid string) error {
	claim, _ := p.Reservations.Claim(uid)
	claim.UID = uid
	// The spec goes first, or a restart would rebuild the record from it.
	if err := p.Specs.Remove(uid); err != nil {
		return fmt.Errorf("remove the CDI spec: %w", err)
	}
	if claim.UsesMPS() {
		if err := p.MPS.Stop(ctx, uid); err != nil {
			return fmt.Errorf("stop the claim's MPS daemons: %w", err)
		}
	}
	p.Observer.Releasing(claim)
	if err := p.Reservations.Release(uid); err != nil {
		return err
	}
	p.unallocatedSince.Delete(uid)
	var cleanups sync.WaitGroup
	for _, uuid := range claim.GPUs() {
		if managed, ok := p.Inventory.ByUUID(uuid); ok {
			cleanups.Go(func() { p.cleanUp(ctx, managed) })
		}
	}
	cleanups.Wait()
	return nil
}

func (p *Preparer) cleanUp(ctx context.Context, managed *inventory.ManagedGPU) {
	ctx, cancel := context.WithTimeout(ctx, cleanupPatience)
	defer cancel()
	err := retry(ctx, p.Patience, func() error {
		outcome, err := managed.Sync(ctx)
		if err != nil {
			return finalError{err}
		}
		err = outcome.Failure(carve.Observe, carve.Destroy, carve.Restore, carve.EnableMIG, carve.DisableMIG)
		if err != nil && len(outcome.Refused) > 0 {
			return finalError{err}
		}
		return err
	})
	if err != nil {
		managed.Kick()
		klog.FromContext(ctx).Info("Clean-up goes on in the background", "gpu", managed.GPU().Name(), "cause", err)
	}
}
