package packing

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// The framework's ways into the plugin, each of which puts its work under the attempt's limits.

// PreFilter lets a pod start its attempt if it is its turn.
func (p *Plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	e := p.newEffort(state, pod)
	if status := e.open(); status != nil {
		return nil, status
	}
	p.nodes = len(nodes)
	defer e.touch()
	result, status := p.rate(ctx, state, pod, nodes)
	switch err := status.AsError(); {
	case errors.Is(err, fleet.TooCostly):
		return nil, e.strike(fleet.CostlySelectors)
	case errors.Is(err, fleet.OutOfTime):
		return nil, e.adjourn()
	}
	return result, status
}

// PostFilter explains a refusal, unless the pod was refused for want of time.
// Then nothing is known of its room, and nobody may be preempted for it.
func (p *Plugin) PostFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	e := effortIn(state)
	if e == nil {
		return p.DynamicResources.PostFilter(ctx, state, pod, statuses)
	}
	if e.settled {
		return e.nomination(), fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
	}
	e.touch()
	if status := e.shortfall(); status != nil {
		return e.nomination(), status
	}
	e.begin(explainTime)
	result, status := p.explainRefusal(ctx, state, pod, statuses)
	if e.touch(); status.Code() != fwk.Unschedulable {
		e.finish()
	}
	return result, status
}

// nomination keeps no room for a pod that may be parked for minutes.
func (e *effort) nomination() *fwk.PostFilterResult {
	if e.struck {
		return framework.NewPostFilterResultWithNominatedNode("")
	}
	return nil
}

// Reserve bounds the allocation on the chosen node.
func (p *Plugin) Reserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	e := effortIn(state)
	// A PodGroup reserves a second time, with what the first has worked out.
	if e == nil || e.settled {
		return p.reserve(ctx, state, pod, node)
	}
	e.begin(reserveTime)
	status := p.reserve(ctx, state, pod, node)
	if !status.IsSuccess() && e.givesUp() {
		return e.strike(costlySearch)
	}
	e.touch()
	e.finish()
	return status
}
