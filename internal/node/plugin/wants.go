package plugin

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/gpunode"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// want joins what claims hold to what the controller hints at.
func (n *node) want(g *gpu.GPU) carve.Want {
	want := n.hints(g)
	n.lastHints.Store(g.UUID, want)
	want.Held = n.reservations.Held(g.UUID)
	return want
}

// claimsFor names the claims that hold one of the uses, or are allocated it.
func (n *node) claimsFor(g *gpu.GPU, uses []gpu.Use) []string {
	return claimsFor(g.UUID, uses, n.reservations.ClaimsOn(g.UUID), n.plan.Allocations(g))
}

func claimsFor(uuid string, uses []gpu.Use, claims []record.Claim, allocations []gpunode.Allocation) []string {
	var names []string
	for _, claim := range claims {
		if slices.ContainsFunc(claim.AllHolds(), func(h record.Hold) bool { return h.GPU == uuid && !h.Admin && slices.Contains(uses, h.Use()) }) {
			names = append(names, claim.String())
		}
	}
	for _, a := range allocations {
		if !a.Released && slices.Contains(uses, gpu.Use{Device: a.Device}) {
			names = append(names, a.Claim.Namespace+"/"+a.Claim.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (n *node) hints(g *gpu.GPU) carve.Want {
	var status carve.Status
	if managed, ok := n.inventory.ByUUID(g.UUID); ok {
		status = managed.Status()
	}
	effective := n.effectivePolicy(g, status)
	want := carve.Want{Ready: effective.Ready, Undecided: !effective.Planned || !status.Seen, Profiles: effective.AllowsPartitions()}
	for _, allocation := range n.plan.Allocations(g) {
		if !allocation.Released && !slices.Contains(want.Expected, allocation.Device) {
			want.Expected = append(want.Expected, allocation.Device)
		}
	}
	return want
}

func (n *node) effectivePolicy(g *gpu.GPU, status carve.Status) gpunode.EffectivePolicy {
	effective := n.plan.For(g, g.CanCarve(status.Layout.MIGEnabled), gpu.PartitionsOf(status.Own.Foreign(status.Layout)))
	if n.drained(g) {
		effective.Withheld, effective.Ready, effective.Shortfall = true, nil, ""
	}
	if n.obstructed() != nil {
		effective.Policy = gpu.Policy{Withheld: true}
	}
	return effective
}

func (n *node) policy(managed *inventory.ManagedGPU) (gpu.Policy, bool) {
	effective := n.effectivePolicy(managed.GPU(), managed.Status())
	return effective.Policy, effective.Planned
}

// followHints wakes the GPUs whose hints are not those of their last pass.
func (n *node) followHints() {
	for _, managed := range n.inventory.All() {
		stored, ok := n.lastHints.Load(managed.GPU().UUID)
		if !ok {
			continue
		}
		last, now := stored.(carve.Want), n.hints(managed.GPU())
		if last.Undecided != now.Undecided || last.Profiles != now.Profiles || !slices.Equal(last.Ready, now.Ready) || !slices.Equal(last.Expected, now.Expected) {
			managed.Kick()
		}
	}
}

// planChanged starts carving at once, ahead of the kubelet.
func (n *node) planChanged() {
	n.followHints()
	n.changed()
	n.replanned.Send()
}

// Prepared starts a claim's accounts. If it has failed, it ends the claim's
// hint, so that what was carved ahead for it is undone.
func (n *node) Prepared(claim record.Claim, err error) {
	if err != nil {
		n.plan.Release(claim.UID, claim.AllocatedAt)
	} else if held, ok := n.reservations.Claim(claim.UID); ok {
		n.usage.Hold(held)
	}
}

// Releasing ends a claim's accounts and its hint: the claim stays allocated for a moment longer,
// and would keep its partition.
func (n *node) Releasing(claim record.Claim) {
	n.usage.Release(claim.UID)
	n.plan.Release(claim.UID, claim.AllocatedAt)
}
