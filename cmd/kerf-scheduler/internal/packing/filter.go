package packing

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
)

const (
	noRoom           = "node(s) had no suitable GPU free"
	noCompanion      = "node(s) had a GPU free, but no suitable device of another driver beside it"
	keptForGang      = "node(s) had their CPU or memory kept for a gang"
	unmetConstraints = "node(s) had GPUs free, but none that meet the claim's constraints"
)

// Filter passes the nodes whose GPUs have room.
func (p *Plugin) Filter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	a, c := candidateIn(state, node.Node().Name)
	b := budgetIn(state)
	switch {
	// The framework tries a nominated node whatever PreFilter has said.
	case c == nil && turnIn(state) != nil:
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, notItsSeat)
	case c != nil && c.isKeptFrom(a):
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, keptForGang)
	}
	if c == nil || c.byUpstream {
		ask := func(ctx context.Context) *fwk.Status { return b.askUpstream(ctx, state, pod, node) }
		if b.preempting || c == nil {
			return ask(ctx)
		}
		return b.search(ctx, c, ask)
	}
	// The cost does not settle the matter if rating ran out of time, or if the claim has a
	// constraint or another driver's device that rating ignores.
	open := b.unrated && c.cost == placement.NoRoom || a.options.Provisional() && c.cost != placement.NoRoom
	if b.preempting || !open {
		return a.verdict(c, a.fits(c, removedIn(state)))
	}
	b.serial.Lock()
	defer b.serial.Unlock()
	return b.search(ctx, c, func(ctx context.Context) *fwk.Status {
		a.mutex.Lock()
		defer a.mutex.Unlock()
		a.options.GiveUpWhen(func() bool { return ctx.Err() != nil || b.expired() })
		defer a.options.GiveUpWhen(b.expired)
		placed, fits := a.options.Place(ctx, c.site(), a.mix)
		if fits && c.node.Free.Covers(a.Resources) {
			c.option, c.cost = placed.Option, placement.CostOf(c.node, a.options.Requests[placed.Option], placed.Picks, a.mix)
		}
		return a.verdict(c, fits)
	})
}

// verdict turns a node's result into Filter's status.
func (a *attempt) verdict(c *candidate, fits bool) *fwk.Status {
	switch {
	case fits:
		return nil
	case a.options.Accompanied() && c.cost != placement.NoRoom:
		return fwk.NewStatus(fwk.Unschedulable, noCompanion)
	case a.options.Provisional() && c.cost != placement.NoRoom:
		return fwk.NewStatus(fwk.Unschedulable, unmetConstraints)
	case len(c.node.GPUs) == 0:
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, a.refusal)
	default:
		return fwk.NewStatus(fwk.Unschedulable, a.refusal)
	}
}

// fits says whether the node has room once removedPods, which is nil outside preemption, have
// ended.
func (a *attempt) fits(c *candidate, removedPods podSet) bool {
	if c.cost != placement.NoRoom && !a.options.Provisional() && !a.accounts.isTight() {
		return true
	}
	if c.cost == placement.NoRoom && removedPods == nil && c.node.Free.Covers(a.Resources) {
		return false
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	site := c.site()
	if removedPods != nil {
		site = a.siteWithout(c, removedPods.has)
	}
	_, fits := a.place(site)
	return fits
}

// place picks devices on one node, within the current phase's time.
func (a *attempt) place(site fleet.Site) (fleet.Placed, bool) {
	placed, fits := a.options.Place(a.budget.context(), site, a.mix)
	// Requests that each fit a quota may not fit it together.
	return placed, fits && (!a.accounts.isTight() || a.accounts.allows(site.Machine.Charges(placed.Picks)...))
}
