// Package state is what kerf-plugin remembers across restarts: which claim holds
// which device, whatever the scheduler thinks, and what Kerf has changed on each
// GPU. It refuses a claim that conflicts with another, and rebuilds lost records
// from the CDI specs.
package state

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Reservations holds the prepared claims and those being prepared. Its lock covers
// memory only, never the disk or the hardware.
type Reservations struct {
	claimStore *record.Store[record.Claim]

	mu     sync.RWMutex
	claims map[string]record.Claim
	// revision counts the changes to claims.
	revision uint64
}

// ConflictError names the claim that stands in another's way.
type ConflictError struct {
	Holder record.Claim
	// Others stand in the way together with the holder.
	Others []record.Claim
	// Disagrees says that the two share one device, on different terms.
	Disagrees bool
	reason    string
}

func (e *ConflictError) Error() string {
	return e.reason
}

// Reserve enters a claim in memory, or returns a *ConflictError. It replaces
// an earlier entry of the same claim, so the caller must carry over, as
// leftovers, the holds that containers may still have.
func (r *Reservations) Reserve(claim record.Claim) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Shares that have run together may go on, whatever their tenants and their sum.
	earlier, known := r.claims[claim.UID]
	admitted := known && earlier.Generation >= claim.Generation
	for _, holder := range r.claims {
		if holder.UID == claim.UID {
			continue
		}
		for _, held := range holder.AllHolds() {
			for _, wanted := range claim.Holds {
				reason := Conflict(wanted, held)
				if reason == "" && !admitted {
					reason = mpsConflict(claim, holder, wanted, held)
				}
				if reason != "" {
					return &ConflictError{
						Holder: holder, Disagrees: wanted.Device == held.Device && wanted.Use().Form.Shareable(),
						reason: fmt.Sprintf("%s, held by claim %s; this claim can start once that one's pods have ended", reason, holder),
					}
				}
			}
		}
	}
	if !admitted {
		if err := r.checkShares(claim); err != nil {
			return err
		}
	}
	r.claims[claim.UID] = claim
	r.revision++
	return nil
}

// Reduce replaces a claim's entry and its record with one that holds no more.
func (r *Reservations) Reduce(claim record.Claim) error {
	if err := r.Persist(claim); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.claims[claim.UID] = claim
	r.revision++
	return nil
}

// mpsConflict says why two MPS shares cannot have one daemon, or returns "".
func mpsConflict(claim, holder record.Claim, wanted, held record.Hold) string {
	switch {
	case wanted.GPU != held.GPU || !wanted.IsMPSShare() || !held.IsMPSShare():
		return ""
	case claim.Terms(wanted).Tenant != holder.Terms(held).Tenant:
		return fmt.Sprintf("a GPU's MPS shares belong to one namespace, or one group of them, and %s is not %s on device %s",
			claim.Terms(wanted).Tenant, holder.Terms(held).Tenant, held.Device)
	case wanted.MPSDaemon != held.MPSDaemon:
		return "another MPS daemon serves device " + held.Device
	default:
		return ""
	}
}

// DaemonOf names the daemon that a claim's share of a GPU has, or else that of
// its tenant's other shares. It returns "" if there are none.
func (r *Reservations) DaemonOf(uid, uuid string, tenant gpu.Tenant) (name string) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, claim := range r.claims {
		for _, hold := range claim.AllHolds() {
			switch {
			case hold.GPU != uuid || !hold.IsMPSShare():
			case claim.UID == uid:
				return hold.MPSDaemon
			case claim.Terms(hold).Tenant == tenant:
				name = hold.MPSDaemon
			}
		}
	}
	return name
}

// Conflict says why two holds cannot exist at once, or returns "". It compares
// hardware, not names.
func Conflict(wanted, held record.Hold) string {
	switch {
	case wanted.GPU != held.GPU || wanted.Admin || held.Admin:
		return ""
	case wanted.Form != held.Form && wanted.Use().Form.Shareable() && held.Use().Form.Shareable():
		return fmt.Sprintf("a GPU has one compute mode, so MPS and time slicing cannot share it: device %s excludes device %s", wanted.Device, held.Device)
	case wanted.Use().Conflicts(held.Use().Device):
		return fmt.Sprintf("device %s overlaps device %s", wanted.Device, held.Device)
	case wanted.TimeSlice != "" && held.TimeSlice != "" && wanted.TimeSlice != held.TimeSlice:
		return fmt.Sprintf("a GPU has one time-slice interval, and sharing.timeSlicingConfig.interval %s differs from %s on device %s", wanted.TimeSlice, held.TimeSlice, held.Device)
	default:
		return ""
	}
}

// Persist writes a reserved claim to disk.
func (r *Reservations) Persist(claim record.Claim) error {
	if err := r.claimStore.Save(claim.UID, claim); err != nil {
		return fmt.Errorf("write the claim's record: %w; check the node's disk", err)
	}
	return nil
}

// Release forgets a claim. One that is unknown is no error.
func (r *Reservations) Release(uid string) error {
	if err := r.claimStore.Delete(uid); err != nil {
		return fmt.Errorf("remove the claim's record: %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.claims, uid)
	r.revision++
	return nil
}

// Revision stays the same until a claim is entered, changed or forgotten.
func (r *Reservations) Revision() uint64 {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.revision
}

// Claim finds a claim by UID.
func (r *Reservations) Claim(uid string) (record.Claim, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	claim, ok := r.claims[uid]
	return claim, ok
}

// Claims returns every claim, in no order.
func (r *Reservations) Claims() []record.Claim {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.AppendSeq(make([]record.Claim, 0, len(r.claims)), maps.Values(r.claims))
}

// ClaimsOn returns those that have or had a device of one GPU.
func (r *Reservations) ClaimsOn(uuid string) (claims []record.Claim) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, claim := range r.claims {
		if slices.ContainsFunc(claim.AllHolds(), func(hold record.Hold) bool { return hold.GPU == uuid }) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// Held returns what claims need of one GPU.
func (r *Reservations) Held(uuid string) []gpu.Use {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var uses []gpu.Use
	for _, claim := range r.claims {
		for _, hold := range claim.AllHolds() {
			if hold.GPU == uuid && !hold.Admin {
				uses = append(uses, hold.Use())
			}
		}
	}
	return uses
}
