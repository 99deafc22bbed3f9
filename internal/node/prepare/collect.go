package prepare

import (
	"context"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

const collectTimeout = 10 * time.Second

// Collect releases the claims for which Unprepare will never come, as after a
// pod was force-deleted while the plugin was down.
func (p *Preparer) Collect(ctx context.Context) {
	for _, claim := range p.Reservations.Claims() {
		p.collect(ctx, claim)
	}
	for _, claim := range p.Collected() {
		if err := p.Review(ctx, claim.UID); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot look after a claim that was released as abandoned", "claim", claim.String())
		}
	}
	p.collectDaemons(ctx)
}

// collect releases a claim if it is abandoned, and says whether it did.
func (p *Preparer) collect(ctx context.Context, claim record.Claim) bool {
	// A claim that is having its turn is not abandoned.
	done, ok := p.turns.tryTake(claim.UID)
	if !ok {
		return false
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, collectTimeout)
	defer cancel()
	// It may have changed before its turn came.
	claim, known := p.Reservations.Claim(claim.UID)
	if !known {
		return true
	}
	released := false
	live, err := p.fetch(ctx, claim)
	if err == nil {
		p.trackAllocation(live, claim)
		released, err = p.releaseIfAbandoned(ctx, live, claim)
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "Keeping a claim that may be abandoned", "holder", claim.String(), "holderUID", claim.UID)
	}
	return released
}

func (p *Preparer) stillAllocated(ctx context.Context, claim record.Claim) bool {
	live, err := p.fetch(ctx, claim)
	return err == nil && live.DeletionTimestamp == nil && p.sameAllocation(live, claim)
}

// releaseIfAbandoned takes two proofs: the API server gives the claim no device
// of this node, and no container has it. An error proves nothing.
func (p *Preparer) releaseIfAbandoned(ctx context.Context, live *resourceapi.ResourceClaim, claim record.Claim) (bool, error) {
	if len(p.resultsOf(live)) > 0 {
		return false, nil
	}
	if running, err := claimspec.Running(p.Proc, claim.UID); err != nil || len(running) > 0 {
		return false, err
	}
	klog.FromContext(ctx).Info("Releasing an abandoned claim", "holder", claim.String(), "holderUID", claim.UID)
	if !claim.OwnedByPod && len(claim.Holds) > 0 && string(live.UID) == claim.UID {
		claim.Leftovers = nil
		p.collected.Store(claim.UID, claim)
	}
	err := p.release(ctx, claim.UID)
	return err == nil, err
}
