// Package prepare makes claims usable by containers, and undoes that.
package prepare

import (
	"context"
	"errors"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/kerf-gpu/kerf/internal/claimspec"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/inventory"
	"github.com/kerf-gpu/kerf/internal/ledger"
	"github.com/kerf-gpu/kerf/internal/mps"
	"github.com/kerf-gpu/kerf/internal/record"
)

// Preparer serves the claims of one node. Calls for different claims run at
// once; those for one claim take turns.
type Preparer struct {
	// Driver and Pool pick this node's part out of an allocation.
	Driver, Pool string
	Inventory    *inventory.Inventory
	Ledger       *ledger.Ledger
	Specs        *claimspec.Directory
	MPS          mps.Directory
	// Claims and Proc, the node's proc tree, tell whether a claim is abandoned.
	Claims resourceclient.ResourceClaimsGetter
	Proc   string
	// Core tells a namespace's group, and a pod's limit on shared memory.
	Core coreclient.CoreV1Interface
	// Patience is how long a call keeps trying. The kubelet itself tries again
	// only after a minute or more.
	Patience time.Duration

	// Policy returns what a GPU may offer, if the node knows that yet.
	Policy   func(*inventory.Card) (policy gpu.Policy, known bool)
	Observer Observer

	turns turns
}

// Observer hears what becomes of claims. Its methods must not block.
type Observer interface {
	// Prepared follows each Prepare, with its error.
	Prepared(claim record.Claim, err error)
	// Releasing comes just before a claim gives up its devices.
	Releasing(claim record.Claim)
}

// Prepare gives a claim its devices and a CDI spec. It checks the hardware
// each time, so that repeating it after a reboot or a reset rebuilds what is
// missing. If it fails, a claim that no container can have is rolled back.
func (p *Preparer) Prepare(ctx context.Context, claim *resourceapi.ResourceClaim) ([]kubeletplugin.Device, error) {
	uid := string(claim.UID)
	done, err := p.turns.take(ctx, uid)
	if err != nil {
		return nil, err
	}
	defer done()

	var devices []kubeletplugin.Device
	reserved := false
	err = retry(ctx, p.Patience, func() error {
		r, err := p.read(claim)
		if err != nil || len(r.results) == 0 {
			return err
		}
		if err := p.admit(claim, r); err != nil {
			return err
		}
		if r.claim.UsesMPS() {
			if err := p.MPS.Available(ctx); err != nil {
				return err
			}
		}
		if err := p.checkGroup(ctx, r); err != nil {
			return err
		}
		if err := p.reserve(ctx, r.claim); err != nil {
			return err
		}
		reserved = true
		devices, err = p.build(ctx, r)
		return err
	})
	p.Observer.Prepared(identify(claim), err)
	if err != nil && reserved && !p.Specs.Has(uid) {
		// The claim may have failed because ctx ended.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupPatience)
		defer cancel()
		err = errors.Join(err, p.release(ctx, uid))
	}
	return devices, err
}

func (p *Preparer) reserve(ctx context.Context, claim record.Claim) error {
	for {
		err := p.Ledger.Reserve(claim)
		conflict, ok := errors.AsType[*ledger.ConflictError](err)
		switch {
		case !ok:
			return err
		case p.collect(ctx, conflict.Holder):
		case conflict.Disagrees && p.stillAllocated(ctx, conflict.Holder):
			// The holder is not on its way out, so waiting only delays the pod's replacement.
			return finalError{err}
		default:
			return err
		}
	}
}
