package packing

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// PreFilter starts the attempt's time budget and rates the nodes, unless the pod is throttled.
// A gang's member gets the one node that its gang's plan has for it.
func (p *Plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	b := p.newBudget(state, pod)
	p.nodeCount = len(nodes)
	defer b.markBusy()
	p.gangs.mutex.Lock()
	defer p.gangs.mutex.Unlock()
	if key, marked := p.gangs.keyOf(pod); marked && pod.Spec.NodeName == "" {
		return p.preFilterMember(ctx, state, pod, key, nodes)
	}
	if status := b.checkThrottle(); status != nil {
		return nil, status
	}
	result, status := p.rate(ctx, state, claimant{pod: pod}, nodes)
	switch err := status.AsError(); {
	case errors.Is(err, fleet.TooCostly):
		return nil, b.parkAsCostly(fleet.CostlySelectors)
	case errors.Is(err, fleet.OutOfTime):
		return nil, b.postpone()
	}
	return result, status
}

// rate lets upstream check the claims, and then rates every node.
func (p *Plugin) rate(ctx context.Context, state fwk.CycleState, who claimant, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	pod := who.pod
	// List the claims before reading the allocations. In the other order, the devices of a claim
	// that is freed in between would look taken, with no pod to preempt for them.
	claims, err := p.overlay.ResourceClaims().List()
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	p.overlay.view = view{}
	urgency := p.watchDeadline(pod)
	result, status := p.DynamicResources.PreFilter(ctx, state, pod, nodes)
	if !status.IsSuccess() && !status.IsSkip() {
		p.hadTurn(pod)
		return result, status
	}
	a, err := p.newAttempt(who, nodes, claims)
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	b, inGroup := p.budget, p.budget.inGroup
	b.unrated = a.picksGPUs() && b.expired()
	if p.yields(ctx, pod, urgency, len(a.Claims) > 0 && !inGroup && pod.Status.NominatedNodeName == "") {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "pods with less slack before their deadlines go first")
	}
	if allocated := a.withReservations(a.Claims, func(c *candidate) bool { return c.byUpstream }); allocated != nil {
		p.overlay.view.allocated = allocated
		result, status = p.DynamicResources.PreFilter(ctx, state, pod, nodes)
	}
	if inGroup && who.gang == nil && a.picksGPUs() {
		// The members of a group get no PostFilter.
		b.begin(explainTime)
		a.refusal = strings.Join(append([]string{noRoom}, p.explain(a, func(string) bool { return true })...), ": ")
	}
	state.Write(stateKey, a)
	if status.IsSuccess() {
		countAttempt(a.upstreamReason())
		if logger := klog.FromContext(ctx).V(decisionLevel); logger.Enabled() && a.upstreamReason() != "" {
			logger.Info("Leaving the search for devices to DynamicResources", "upstreamReason", string(a.upstreamReason()))
		}
	}
	return result, status
}
