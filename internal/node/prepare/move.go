package prepare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/node/state"
)

// A claim moves when it is allocated anew while the node still holds it. Its
// spec is rewritten under the same device IDs, so the next container gets the
// new devices. The old ones stay held, as a leftover, for those that have them.

// nextGeneration makes a claim the next generation of an earlier one, if their devices differ.
func (p *Preparer) nextGeneration(claim *record.Claim, earlier record.Claim) error {
	claim.Generation, claim.Leftovers = earlier.Generation, earlier.Leftovers
	if earlier.UID == "" || slices.Equal(deviceNames(earlier), deviceNames(*claim)) {
		return nil
	}
	claim.Generation, claim.Leftovers = earlier.Generation+1, nil
	for _, leftover := range earlier.Retired(time.Now()).Leftovers {
		reason := conflictBetween(claim.Holds, leftover.Holds)
		if reason == "" {
			claim.Leftovers = append(claim.Leftovers, leftover)
			continue
		}
		running, err := claimspec.Running(p.Proc, claim.UID)
		if err != nil {
			return err
		}
		if running.Has(leftover.Generation) {
			return fmt.Errorf("%s, which a container has from the claim's earlier allocation; this one can be served once that container has ended", reason)
		}
	}
	return nil
}

// conflictBetween says why one claim cannot have both sets of holds, or returns "".
func conflictBetween(wanted, held []record.Hold) string {
	for _, w := range wanted {
		for _, h := range held {
			if w.MPSDaemon != "" && h.MPSDaemon != "" {
				return "the claim's MPS daemon serves device " + h.Device
			}
			if reason := state.Conflict(w, h); reason != "" && w != h {
				return reason
			}
		}
	}
	return ""
}

// moveBack returns to the holds that the claim's spec still names.
func (p *Preparer) moveBack(ctx context.Context, earlier record.Claim) error {
	attempted, _ := p.Reservations.Claim(earlier.UID)
	if attempted.Generation == earlier.Generation {
		return nil
	}
	if err := p.Reservations.Reserve(earlier); err != nil {
		// They are another claim's by now, so no container may get them.
		return errors.Join(err, p.Specs.Remove(earlier.UID))
	}
	return errors.Join(p.Reservations.Persist(earlier), p.undoUnneeded(ctx, attempted, earlier))
}

// undoUnneeded undoes what a claim needed before and no longer does.
func (p *Preparer) undoUnneeded(ctx context.Context, before, now record.Claim) error {
	if before.UsesMPS() && !now.UsesMPS() {
		if err := p.MPS.Stop(ctx, now.UID); err != nil {
			return fmt.Errorf("stop the claim's MPS daemons: %w", err)
		}
	}
	for _, uuid := range before.GPUs() {
		if managed, ok := p.Inventory.ByUUID(uuid); ok {
			managed.Kick()
		}
	}
	return nil
}

// heldDevices returns the devices that a claim has, for when it cannot move to its
// new ones. They met the same requests, and its other pods run on them.
func (p *Preparer) heldDevices(live *resourceapi.ResourceClaim) (devices []kubeletplugin.Device, ok bool) {
	held, _ := p.Reservations.Claim(string(live.UID))
	if p.sameDevices(live, held) || !p.interchangeable(live, held) {
		return nil, false
	}
	for i, result := range p.resultsOf(live) {
		devices = append(devices, kubeletplugin.Device{
			Requests: []string{result.Request}, PoolName: p.Pool, DeviceName: held.Holds[i].Device, ShareID: result.ShareID,
			CDIDeviceIDs: []string{p.Specs.DeviceID(held.UID, i)},
		})
	}
	return devices, true
}

// interchangeable says that the device IDs which the kubelet has fit either allocation.
func (p *Preparer) interchangeable(live *resourceapi.ResourceClaim, held record.Claim) bool {
	return string(live.UID) == held.UID && len(held.Holds) > 0 && len(p.resultsOf(live)) == len(held.Holds) && p.Specs.Has(held.UID)
}

// resultsOf returns this node's part of a claim's allocation.
func (p *Preparer) resultsOf(claim *resourceapi.ResourceClaim) []resourceapi.DeviceRequestAllocationResult {
	if claim.Status.Allocation == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(claim.Status.Allocation.Devices.Results), func(r resourceapi.DeviceRequestAllocationResult) bool { return !p.serves(r) })
}

func (p *Preparer) allocatedNames(claim *resourceapi.ResourceClaim) (names []string) {
	for _, result := range p.resultsOf(claim) {
		names = append(names, result.Device)
	}
	return names
}

func deviceNames(claim record.Claim) (names []string) {
	for _, hold := range claim.Holds {
		names = append(names, hold.Device)
	}
	return names
}
