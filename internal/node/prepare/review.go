package prepare

import (
	"context"
	"errors"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Review compares what a claim holds with what it is allocated, and mends what
// it can. The kubelet never does: it skips Prepare for a claim whose UID it
// knows, even if that has been allocated anew.
func (p *Preparer) Review(ctx context.Context, uid string) error {
	ctx, cancel := context.WithTimeout(ctx, collectTimeout)
	defer cancel()
	held, known := p.Reservations.Claim(uid)
	if _, collected := p.collected.Load(uid); !known && !collected {
		return nil
	}
	// The usual answer needs no turn, and so is in no call's way.
	if known && len(p.Unallocated(held)) == 0 && len(held.Leftovers) == 0 {
		if live, err := p.fetch(ctx, held); err != nil || p.sameAllocation(live, held) {
			return err
		}
	}
	done, err := p.turns.take(ctx, uid)
	if err != nil {
		return err
	}
	defer done()
	return errors.Join(p.dropLeftovers(ctx, uid), p.followAllocation(ctx, uid), p.revive(ctx, uid))
}

// Unallocated returns those of a claim's holds that the scheduler is known to count as free.
func (p *Preparer) Unallocated(claim record.Claim) []record.Hold {
	if _, unallocated := p.unallocatedSince.Load(claim.UID); unallocated {
		return claim.AllHolds()
	}
	return claim.AllHolds()[len(claim.Holds):]
}

func (p *Preparer) followAllocation(ctx context.Context, uid string) error {
	held, _ := p.Reservations.Claim(uid)
	if len(held.Holds) == 0 {
		return nil
	}
	live, err := p.fetch(ctx, held)
	if err != nil {
		return err
	}
	switch unallocatedFor := p.trackAllocation(live, held); {
	case p.sameAllocation(live, held):
	case p.interchangeable(live, held):
		if _, err = p.serve(ctx, live, 0); err == nil {
			klog.FromContext(ctx).Info("A claim was allocated anew without the kubelet's notice; its next containers get the new devices",
				"claim", held.String(), "from", deviceNames(held), "to", p.allocatedNames(live))
			p.Observer.Prepared(recordOf(live), nil)
		}
	case unallocatedFor >= p.Grace:
		_, err = p.releaseIfAbandoned(ctx, live, held)
	}
	return err
}

// dropLeftovers gives up those that no container has, or can be about to have.
func (p *Preparer) dropLeftovers(ctx context.Context, uid string) error {
	held, _ := p.Reservations.Claim(uid)
	if len(held.Leftovers) == 0 {
		return nil
	}
	running, err := claimspec.Running(p.Proc, uid)
	if err != nil {
		return err
	}
	rest := held
	rest.Leftovers = slices.DeleteFunc(slices.Clone(held.Leftovers), func(l record.Leftover) bool {
		return !running.Has(l.Generation) && (len(held.Holds) == 0 || time.Since(time.UnixMilli(l.Since)).Abs() >= p.Grace)
	})
	switch {
	case len(rest.Leftovers) == len(held.Leftovers):
		return nil
	case len(rest.AllHolds()) == 0:
		return p.release(ctx, uid)
	}
	// Or a record that is rebuilt from the spec would hold them again.
	if err := p.Specs.Amend(rest); err != nil {
		return err
	}
	if err := p.Reservations.Reduce(rest); err != nil {
		return err
	}
	return p.undoUnneeded(ctx, held, rest)
}

// fetch returns an empty claim for one that is gone, or whose name is another's.
func (p *Preparer) fetch(ctx context.Context, held record.Claim) (*resourceapi.ResourceClaim, error) {
	live, err := p.Claims.ResourceClaims(held.Namespace).Get(ctx, held.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && string(live.UID) != held.UID {
		return &resourceapi.ResourceClaim{}, nil
	}
	return live, err
}

// trackAllocation notes whether a claim is allocated what it holds, and returns for how
// long it has not been. It needs the claim's turn.
func (p *Preparer) trackAllocation(live *resourceapi.ResourceClaim, held record.Claim) time.Duration {
	if p.sameDevices(live, held) {
		p.unallocatedSince.Delete(held.UID)
		return 0
	}
	since, _ := p.unallocatedSince.LoadOrStore(held.UID, time.Now())
	return time.Since(since.(time.Time))
}

// sameAllocation compares the devices too, as the time is coarse and may be missing.
func (p *Preparer) sameAllocation(live *resourceapi.ResourceClaim, held record.Claim) bool {
	return string(live.UID) == held.UID && live.Status.Allocation != nil && recordOf(live).AllocatedAt == held.AllocatedAt &&
		p.sameDevices(live, held)
}

func (p *Preparer) sameDevices(live *resourceapi.ResourceClaim, held record.Claim) bool {
	return slices.Equal(p.allocatedNames(live), deviceNames(held))
}
