package prepare

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/record"
)

const refreshTimeout = 10 * time.Second

// binding is all that a hold's CDI edits depend on.
func binding(g *gpu.GPU, layout gpu.Layout, hold record.Hold) string {
	instance, compute, _ := layout.Find(hold.Use().Device)
	return fmt.Sprintf("%s/%d/%d/%d;", g.DriverVersion, layout.Minor, instance.ID, compute.ID)
}

// Refresh prepares anew the claims whose CDI specs a new driver, or new minor
// numbers, have made wrong. The kubelet restarts a container without asking,
// and it would get another's GPU, or libraries that are gone.
func (p *Preparer) Refresh(ctx context.Context) {
	for _, claim := range p.Ledger.Claims() {
		if !p.stale(claim) {
			continue
		}
		logger := klog.FromContext(ctx).WithValues("claim", claim.String())
		logger.V(1).Info("Rewriting a CDI spec that no longer matches the node")
		if err := p.refresh(ctx, claim); err != nil && !apierrors.IsNotFound(err) {
			logger.Error(err, "Cannot rewrite a CDI spec that no longer matches the node")
		}
	}
}

// stale has no opinion while one of the claim's GPUs is in trouble.
func (p *Preparer) stale(claim record.Claim) bool {
	written, ok := p.Specs.Binding(claim.UID)
	if !ok {
		return false
	}
	var now strings.Builder
	for _, hold := range claim.Holds {
		card, ok := p.Inventory.ByUUID(hold.GPU)
		if !ok {
			return false
		}
		status := card.Status()
		if !status.Seen || status.Hung || len(status.Failures) > 0 {
			return false
		}
		now.WriteString(binding(card.GPU(), status.Layout, hold))
	}
	return now.String() != written
}

func (p *Preparer) refresh(ctx context.Context, claim record.Claim) error {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	live, err := p.Claims.ResourceClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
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
