package packing

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

const (
	// A pod's pause doubles each time that it is parked.
	firstPause, longestPause = time.Second, 5 * time.Minute
	releaseInterval          = 100 * time.Millisecond

	costlySearch = fleet.CostlyVerdict + ": the search for its devices ran out of time; ask for fewer devices, or with fewer requests and constraints"
	unfinished   = "the search for its devices is not finished, and goes on after other pods have had a turn"
	resting      = "its namespace's pods have taken much of the scheduler's time, so those of others go first"
)

// PreEnqueue keeps a parked pod out of the queue, whatever happens in the
// cluster, and gives any other its turn.
func (p *Plugin) PreEnqueue(ctx context.Context, pod *corev1.Pod) *fwk.Status {
	if !p.tenants.admits(pod) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod is parked")
	}
	status := p.DynamicResources.PreEnqueue(ctx, pod)
	if status.IsSuccess() {
		queueTurns.assign(pod)
	}
	return status
}

// releaseParked calls up the pods whose pause is over, until the context ends.
func (p *Plugin) releaseParked(ctx context.Context) {
	ticker := time.NewTicker(releaseInterval)
	defer ticker.Stop()
	exists := func(pod *corev1.Pod) bool { return p.livePod(pod.Namespace, pod.Name, pod.UID) != nil }
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if due := p.tenants.release(exists); len(due) > 0 {
			p.handle.Activate(klog.FromContext(ctx), due)
		}
		if due := p.bookings.release(time.Now()); len(due) > 0 {
			p.handle.Activate(klog.FromContext(ctx), due)
		}
	}
}

// open returns a refusal if it is not the pod's turn.
func (e *effort) open() *fwk.Status {
	queueTurns.serve(e.pod)
	tenants := e.plugin.tenants
	if tenants.mustWait(e.pod, e.inGroup) {
		tenants.park(e.pod, 0)
		e.settled = true
		if e.record.complaint != "" {
			return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, e.record.complaint)
		}
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, resting)
	}
	// No pod is hurried twice in a row, so each gets its full time in the end.
	e.hurried = !e.record.hurried && tenants.hurries(e.pod.Namespace, e.inGroup)
	e.record.hurried = e.hurried
	return nil
}

// strike parks a pod that is too costly, and tells its owner.
func (e *effort) strike(complaint string) *fwk.Status {
	pause := min(longestPause, firstPause<<min(e.record.strikes, 16))
	e.record.strikes, e.record.complaint = e.record.strikes+1, complaint
	e.plugin.tenants.park(e.pod, pause)
	e.plugin.warn(e.pod, "TooCostly", "The pod is %s. It is set aside for longer after each try", complaint)
	parkings.Inc()
	e.struck = true
	e.touch()
	e.settle(true)
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, complaint)
}

// adjourn sends a pod whose work is unfinished, but kept, to the back of the queue.
func (e *effort) adjourn() *fwk.Status {
	// Enough for any sweep that gets on, with a few nodes in each attempt.
	if e.record.adjournments++; e.record.adjournments > 50+e.plugin.nodes/4 {
		return e.strike(costlySearch)
	}
	e.cutOff.Store(true)
	e.touch()
	e.plugin.tenants.park(e.pod, 0)
	e.settle(true)
	if e.record.complaint != "" {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, fmt.Sprintf("%s; %s", e.record.complaint, unfinished))
	}
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, unfinished)
}

// shortfall parks a pod that found no node for want of time. It returns nil if
// every node has had its say.
func (e *effort) shortfall() *fwk.Status {
	sweep := &e.record.sweep
	switch cutOff := e.cutOff.Load(); {
	case cutOff && e.stalled.Load() && !e.decided.Load():
		return e.strike(costlySearch)
	case cutOff:
		return e.adjourn()
	case sweep.stalled:
		sweep.restart()
		return e.strike(costlySearch)
	}
	sweep.restart()
	return nil
}

// conclude ends an attempt that has found no node.
func (e *effort) conclude() {
	if !e.settled && e.shortfall() == nil {
		e.finish()
	}
}

// finish ends an attempt that had all the time that it needed.
func (e *effort) finish() {
	if !e.settled {
		e.record.sweep.restart()
		e.record.victimSweep.restart()
		e.record.adjournments, e.record.complaint = 0, ""
		e.plugin.tenants.unpark(e.pod)
		e.settle(false)
	}
}
