package packing

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// PostFilter explains a refusal. If the pod was refused because time ran out, it may well fit
// somewhere, so nobody is preempted for it.
func (p *Plugin) PostFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	p.gangs.mutex.Lock()
	defer p.gangs.mutex.Unlock()
	if t := turnIn(state); t != nil {
		return p.postFilterMember(t, pod)
	}
	b := budgetIn(state)
	if b == nil {
		return p.DynamicResources.PostFilter(ctx, state, pod, statuses)
	}
	if b.ended {
		return b.nomination(), fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
	}
	b.markBusy()
	if status := b.parkIfIncomplete(); status != nil {
		return b.nomination(), status
	}
	b.begin(explainTime)
	result, status := p.explainRefusal(ctx, state, pod, statuses)
	if b.markBusy(); status.Code() != fwk.Unschedulable {
		b.finish()
	}
	return result, status
}

// nomination clears the nominated node of a parked pod, which may be away for minutes.
func (b *budget) nomination() *fwk.PostFilterResult {
	if b.parked {
		return framework.NewPostFilterResultWithNominatedNode("")
	}
	return nil
}

// explainRefusal lets upstream free the pod's stale claims, and says in GPU terms
// why the pod does not fit.
func (p *Plugin) explainRefusal(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	result, status := p.DynamicResources.PostFilter(ctx, state, pod, statuses)
	a, found := attemptIn(state)
	if !found || status.Code() != fwk.Unschedulable {
		return result, status
	}
	// Free GPUs are no help on nodes that the pod cannot use for other reasons.
	usable := func(node string) bool {
		refusal := statuses.Get(node)
		return refusal != nil && refusal.Plugin() == Name
	}
	if why := p.awaitStep(a, pod, usable); why != "" {
		// No pod may be preempted because of a move. This code keeps preemption from running.
		return result, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, why)
	}
	reasons := append(status.Reasons(), p.explain(a, usable)...)
	if why := p.gangs.awaitSeats(a, pod, usable); why != "" {
		reasons = []string{why}
	}
	if a.accounts.shutsOut() {
		return result, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reasons...)
	}
	p.budget.begin(explainTime)
	if a.sharesNominatedClaim || a.unjudged == "" && a.awaitsRelease(usable) {
		// This code keeps preemption from running, and the pod keeps its nomination.
		return result, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, append(reasons, "room is about to be released")...)
	}
	return result, fwk.NewStatus(fwk.Unschedulable, reasons...)
}

// explain has a sentence for each part of the pod that no usable node has room for.
func (p *Plugin) explain(a *attempt, usable func(node string) bool) (reasons []string) {
	var nodes []*placement.Node
	scope := ""
	for name, c := range a.candidates {
		if usable(name) && c.machine.Unreadable == "" {
			nodes = append(nodes, c.node)
		} else if len(c.node.GPUs) > 0 {
			scope = "on the nodes that it could otherwise use, "
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	if a.accounts.shutsOut() {
		return []string{a.accounts.refusal.Error()}
	}
	parts := p.partsOf(a)
	for _, r := range parts {
		r.GiveUp = p.budget.expired
		hasRoom := func(node *placement.Node) bool {
			_, fits := placement.PlaceOn(node, r, a.mix)
			return fits
		}
		// With time up, only a pod that Filter has judged as a whole is known to have no room.
		if !slices.ContainsFunc(nodes, hasRoom) && (a.unjudged == "" || !r.GiveUp()) {
			reasons = append(reasons, fmt.Sprintf("needs %s; %s%s", fleet.Describe(r), scope, placement.Explain(nodes, r)))
		}
	}
	if len(reasons) < len(parts) && a.accounts.isTight() && a.accounts.refusal != nil {
		return []string{a.accounts.refusal.Error()}
	}
	return reasons
}

// partsOf returns the pod's options or, if placement cannot judge those, each
// request and alternative that it can.
func (p *Plugin) partsOf(a *attempt) (parts []*placement.Request) {
	if a.unjudged == "" {
		for _, r := range a.asked {
			parts = append(parts, &placement.Request{Needs: r.Needs, Scope: r.Scope})
		}
		return parts
	}
	for _, claim := range a.Claims {
		for _, request := range claim.Requests {
			for _, part := range p.alternativesOf(request) {
				if !slices.ContainsFunc(parts, func(r *placement.Request) bool { return r.Needs[0] == part.Needs[0] }) {
					parts = append(parts, part)
				}
			}
		}
	}
	return parts
}
