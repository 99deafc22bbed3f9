package plugin

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/gpunode"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/preflight"
	"github.com/kerf-gpu/kerf/internal/node/publish"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// view is the node at one moment. Slices, statuses and Events are each a
// function of it, so none can miss a change.
type view struct {
	inventory.Snapshot
	// server is nil until the API server has been probed.
	server *publish.Server
	// waiting says that some GPU waits for the controller's first plan.
	waiting bool
	// surveyed says that the node has looked for what is in use without the scheduler's knowledge,
	// and knows which GPUs are drained.
	surveyed  bool
	uptime    time.Duration
	obstacles []preflight.Obstacle
	runtime   preflight.Runtime
	outages   outages
	failures  []failure
	gpus      []gpuView
	claims    []record.Claim
	xids      health.Table
	// starting says that the GPUs' time to answer for the first time has not run out.
	starting bool
}

type gpuView struct {
	inventory.Seen
	effective   gpunode.EffectivePolicy
	allocations []gpunode.Allocation
	troubles    []trouble
	drained     bool
}

func (n *node) view() view {
	v := view{Snapshot: n.inventory.Snapshot(), server: n.server.Load(), waiting: n.gpuNode.Waiting(), claims: n.reservations.Claims(), uptime: time.Since(n.started)}
	v.obstacles, v.runtime, v.failures = *n.obstacles.Load(), *n.runtime.Load(), n.kubelet.failures.list()
	slices.SortFunc(v.claims, func(a, b record.Claim) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	v.outages, v.starting = *n.outages.Load(), v.uptime < n.options.GPUDeadline
	v.surveyed, v.xids = n.reviewed.Load() && n.drains.Load() != nil, n.options.Health.Table
	for _, seen := range v.GPUs {
		strays, looked := n.strays.On(seen.GPU.UUID)
		v.surveyed = v.surveyed && looked
		seen.GPU = v.outages.limitMPS(seen.GPU)
		v.gpus = append(v.gpus, gpuView{
			Seen:        seen,
			effective:   n.effectivePolicy(seen.GPU, seen.Status),
			allocations: n.plan.Allocations(seen.GPU),
			drained:     n.drained(seen.GPU),
			troubles: slices.Concat(
				troublesOf(seen), v.outages.troubles(), n.pauses.troublesOf(seen.GPU.UUID),
				strayTroubles(strays, seen.Layout), n.heldTroubles(seen.GPU.UUID, v.claims),
			),
		})
	}
	return v
}

func (v view) planned() bool {
	return !slices.ContainsFunc(v.gpus, func(g gpuView) bool { return !g.effective.Planned })
}

// learning says that some GPU is about to show its profiles.
func (v view) learning() bool {
	return slices.ContainsFunc(v.gpus, func(g gpuView) bool {
		idle := len(g.allocations) == 0 && !slices.ContainsFunc(v.claims, func(c record.Claim) bool { return slices.Contains(c.GPUs(), g.GPU.UUID) })
		return g.GPU.ProfilesUnknown() && g.GPU.MIG == gpu.MIGSwitchable && g.effective.AllowsPartitions() && idle && !g.Hung && len(g.Failures) == 0
	})
}

func (v view) offerings() []supply.Offering {
	offerings := make([]supply.Offering, len(v.gpus))
	for i, g := range v.gpus {
		offering := offeringOf(g.Seen)
		offering.Policy = g.effective.Policy
		offering.Policy.BindingConditions = offering.Policy.BindingConditions && v.server != nil && v.server.BindingConditions
		for _, trouble := range g.troubles {
			offering.Troubles = append(offering.Troubles, trouble.Trouble)
		}
		for _, allocation := range g.allocations {
			offering.InUse = append(offering.InUse, allocation.Device)
		}
		for _, hold := range v.holdsOn(g.GPU.UUID) {
			if !hold.Admin {
				offering.InUse = append(offering.InUse, hold.Use().Device)
			}
		}
		offering.Terms = v.termsOn(g.GPU.UUID)
		offerings[i] = offering
	}
	return offerings
}

func (v view) termsOn(uuid string) (terms gpu.Terms) {
	for claim, hold := range v.holdsOn(uuid) {
		switch held := claim.Terms(hold); {
		case hold.Use().Form == gpu.Shared:
			terms.Interval = cmp.Or(terms.Interval, held.Interval)
		case !hold.IsMPSShare():
		case terms.Tenant == "":
			terms.Tenant = held.Tenant
		case terms.Tenant != held.Tenant:
			terms.Tenant = gpu.SeveralTenants
		}
	}
	return terms
}

func offeringOf(seen inventory.Seen) supply.Offering {
	return supply.Offering{GPU: seen.GPU, MIGEnabled: seen.Own.RestingMIG(seen.Layout), Foreign: seen.Own.Foreign(seen.Layout)}
}

func (v view) holdsOn(uuid string) iter.Seq2[record.Claim, record.Hold] {
	return func(yield func(record.Claim, record.Hold) bool) {
		for _, claim := range v.claims {
			for _, hold := range claim.AllHolds() {
				if hold.GPU == uuid && !yield(claim, hold) {
					return
				}
			}
		}
	}
}
