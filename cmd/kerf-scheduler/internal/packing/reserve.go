package packing

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
)

// Reserve allocates on the chosen node, and ends the attempt's time budget.
func (p *Plugin) Reserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	if t := turnIn(state); t != nil {
		p.gangs.noteReserved(t, pod, node)
	}
	b := budgetIn(state)
	// A PodGroup reserves a second time, with what the first has worked out.
	if b == nil || b.ended {
		return p.reserve(ctx, state, pod, node)
	}
	b.begin(reserveTime)
	status := p.reserve(ctx, state, pod, node)
	if !status.IsSuccess() && b.expired() {
		return b.parkAsCostly(costlySearch)
	}
	b.markBusy()
	b.finish()
	return status
}

// reserve has upstream allocate the devices that placement picked, and reserve them.
func (p *Plugin) reserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	a, c := candidateIn(state, node)
	if c != nil && !c.byUpstream && a.picksGPUs() {
		if status := p.allocate(ctx, state, pod, a, c); !status.IsSuccess() {
			if budgetIn(state).expired() {
				return status
			}
			p.recordOf(pod).disagreed = true
			disagreements.Inc()
			// An error is retried after a back-off, where a refusal would wait for an event.
			return fwk.AsStatus(fmt.Errorf("the allocator refused the placement on %s, and will search by itself: %s", node, status.Message()))
		}
	}
	p.recordOf(pod).freedPlacements = nil
	status := p.DynamicResources.Reserve(ctx, state, pod, node)
	if a != nil {
		if logger := klog.FromContext(ctx).V(decisionLevel); logger.Enabled() && status.IsSuccess() && c != nil {
			p.logPlacement(logger, a, c)
		}
		if c != nil {
			p.noteUnwritten(pod, a, c)
		}
		// Free the attempt's memory. Binding keeps the state a while, and a PodGroup
		// reserves again with it, but both need only upstream's part.
		*a = attempt{}
	}
	return status
}

// Unreserve also takes the pod out of its quotas' accounts, and out of its gang's.
func (p *Plugin) Unreserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) {
	p.unwritten.Delete(pod.UID)
	p.DynamicResources.Unreserve(ctx, state, pod, node)
	if t := turnIn(state); t != nil {
		p.gangs.noteUnreserved(t, pod, state.IsPodGroupSchedulingCycle())
	}
}

// allocate takes upstream through its PreFilter and Filter for one node, of which
// it sees only the picked devices.
func (p *Plugin) allocate(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, a *attempt, c *candidate) *fwk.Status {
	placed, fits := a.place(c.site())
	if !fits {
		return fwk.NewStatus(fwk.Unschedulable, noRoom)
	}
	a.picks = placed.Picks
	node, err := p.handle.SnapshotSharedLister().NodeInfos().Get(c.name)
	if err != nil {
		return fwk.AsStatus(err)
	}
	p.overlay.view.slices, p.overlay.view.allocated = a.options.Steer(c.site(), placed.Picks)
	if _, status := p.DynamicResources.PreFilter(ctx, state, pod, []fwk.NodeInfo{node}); !status.IsSuccess() {
		return status
	}
	return budgetIn(state).askUpstream(ctx, state, pod, node)
}
