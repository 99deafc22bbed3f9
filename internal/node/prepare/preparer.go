// Package prepare is kerf-plugin's answer to the kubelet's NodePrepareResources
// and NodeUnprepareResources. It reserves a claim's devices, has them carved,
// starts their MPS daemons and writes the CDI spec, and undoes all that. It also
// mends what the kubelet never reports: abandoned claims, new allocations and
// outdated specs.
package prepare

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/mps"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/node/state"
)

// Preparer serves the claims of one node. Calls for different claims run at
// once; those for one claim take turns.
type Preparer struct {
	// Driver and Pool pick this node's part out of an allocation.
	Driver, Pool string
	Inventory    *inventory.Inventory
	Reservations *state.Reservations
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
	// Grace is how long a container may take from reading a claim's spec to
	// showing in Proc. Holds that none has are kept for that long.
	Grace time.Duration

	// Policy returns what a GPU may offer, if the node knows that yet.
	Policy func(*inventory.ManagedGPU) (policy gpu.Policy, known bool)
	// Occupied names a process without a claim that is in a device's way, or returns "".
	Occupied func(*inventory.ManagedGPU, gpu.Device) string
	Observer Observer

	turns turns
	// unallocatedSince holds, by UID, the time since which a claim is known not to be allocated what it holds.
	unallocatedSince sync.Map
	// collected holds, by UID, the record.Claims that were released as abandoned, and that the kubelet may still count as prepared.
	collected sync.Map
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
	done, err := p.turns.take(ctx, string(claim.UID))
	if err != nil {
		return nil, err
	}
	defer done()

	patience := p.Patience
	if _, canKeep := p.heldDevices(claim); canKeep {
		patience = 0
	}
	devices, err := p.serve(ctx, claim, patience)
	if held, canKeep := p.heldDevices(claim); err != nil && canKeep {
		klog.FromContext(ctx).Info("A claim keeps the devices of its earlier allocation", "claim", klog.KObj(claim), "cause", err)
		devices, err = held, nil
	}
	p.Observer.Prepared(recordOf(claim), err)
	return devices, err
}

// serve is Prepare for a caller that has the claim's turn.
func (p *Preparer) serve(ctx context.Context, claim *resourceapi.ResourceClaim, patience time.Duration) ([]kubeletplugin.Device, error) {
	uid := string(claim.UID)
	earlier, known := p.Reservations.Claim(uid)
	var devices []kubeletplugin.Device
	reserved := false
	err := retry(ctx, patience, func() error {
		r, err := p.read(claim)
		if err != nil || len(r.results) == 0 {
			return err
		}
		if err := p.admit(claim, r); err != nil {
			return err
		}
		if err := p.checkVacant(r, earlier); err != nil {
			return err
		}
		if err := p.nextGeneration(&r.claim, earlier); err != nil {
			return err
		}
		if len(r.daemons) > 0 {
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
	// The claim may have failed because ctx ended.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupPatience)
	defer cancel()
	switch now, _ := p.Reservations.Claim(uid); {
	case !reserved:
	case err == nil && now.Generation != earlier.Generation:
		err = p.undoUnneeded(ctx, earlier, now)
	case err == nil:
	case !p.Specs.Has(uid):
		err = errors.Join(err, p.releaseUnused(ctx, uid))
	case known:
		err = errors.Join(err, p.moveBack(ctx, earlier))
	}
	if held, ok := p.Reservations.Claim(uid); ok {
		p.trackAllocation(claim, held)
	}
	if err == nil {
		p.collected.Delete(uid)
	}
	return devices, err
}

func (p *Preparer) reserve(ctx context.Context, claim record.Claim) error {
	for {
		err := p.Reservations.Reserve(claim)
		conflict, ok := errors.AsType[*state.ConflictError](err)
		switch {
		case !ok:
			return err
		case p.collect(ctx, conflict.Holder), slices.ContainsFunc(conflict.Others, func(other record.Claim) bool { return p.collect(ctx, other) }):
		case conflict.Disagrees && p.stillAllocated(ctx, conflict.Holder):
			// The holder is not on its way out, so waiting only delays the pod's replacement.
			return finalError{err}
		default:
			return err
		}
	}
}
