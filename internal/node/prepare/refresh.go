package prepare

import (
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

const refreshTimeout = 10 * time.Second

// Refresh prepares anew the claims whose CDI specs a reset, a new driver or new
// minor numbers have made wrong. The kubelet restarts a container without
// asking, and its start check refuses until then.
func (p *Preparer) Refresh(ctx context.Context) {
	bootID := p.Inventory.BootID()
	// These come first, as each rewrite may wait for the API server.
	for _, claim := range p.Reservations.Claims() {
		if err := p.addStartChecks(claim); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot add the start checks to a CDI spec", "claim", claim.String())
		}
	}
	for _, claim := range p.Reservations.Claims() {
		if !p.stale(claim, bootID) {
			continue
		}
		logger := klog.FromContext(ctx).WithValues("claim", claim.String())
		logger.V(1).Info("Rewriting a CDI spec that no longer matches the node")
		if err := p.refresh(ctx, claim); err != nil {
			logger.Error(err, "Cannot rewrite a CDI spec that no longer matches the node")
		}
	}
}

// stale has no opinion while one of the claim's devices is missing or cannot be read.
func (p *Preparer) stale(claim record.Claim, bootID string) bool {
	written, ok := p.Specs.Binding(claim.UID)
	if !ok {
		return false
	}
	now := binding{bootID: bootID}
	for _, hold := range claim.Holds {
		managed, ok := p.Inventory.ByUUID(hold.GPU)
		if !ok {
			return false
		}
		status := managed.Status()
		if !status.Seen || status.Hung || status.Failure(carve.Observe) != nil || !hold.Admin && status.Serves(hold.Use()) != nil {
			return false
		}
		now.add(managed.GPU(), status.Layout, hold)
	}
	return now.String() != written
}

func (p *Preparer) refresh(ctx context.Context, claim record.Claim) error {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	live, err := p.fetch(ctx, claim)
	if err != nil || !p.sameAllocation(live, claim) {
		return err
	}
	done, ok := p.turns.tryTake(claim.UID)
	if !ok {
		return nil
	}
	defer done()
	if !p.Specs.Has(claim.UID) {
		return nil
	}
	r, err := p.read(live)
	if err != nil {
		return err
	}
	_, err = p.build(ctx, r)
	return err
}
