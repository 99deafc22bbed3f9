package packing

import (
	"cmp"
	"fmt"
	"time"

	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

const (
	// A pod's pause doubles each time that it is parked.
	firstPause, longestPause = time.Second, 5 * time.Minute

	costlySearch       = fleet.CostlyVerdict + ": the search for its devices ran out of time; ask for fewer devices, or with fewer requests and constraints"
	unfinished         = "the search for its devices is not finished, and goes on after other pods have had a turn"
	namespaceThrottled = "its namespace's pods have taken much of the scheduler's time, so those of others go first"
)

// checkThrottle returns a refusal if the pod or its namespace must let others go first.
func (b *budget) checkThrottle() *fwk.Status {
	queueRounds.serve(b.pod)
	throttle := b.plugin.throttle
	if throttle.mustWait(b.pod, b.inGroup) {
		throttle.park(b.pod, 0)
		b.ended = true
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, cmp.Or(b.record.costlyReason, namespaceThrottled))
	}
	// No pod's budget is shortened twice in a row, so each gets its full time in the end.
	b.shortened = !b.record.shortened && throttle.shortens(b.pod.Namespace, b.inGroup)
	b.record.shortened = b.shortened
	return nil
}

// parkAsCostly parks a pod for twice as long as the last time, and tells its owner.
func (b *budget) parkAsCostly(costlyReason string) *fwk.Status {
	pause := min(longestPause, firstPause<<min(b.record.timesParked, 16))
	b.record.timesParked, b.record.costlyReason = b.record.timesParked+1, costlyReason
	b.plugin.throttle.park(b.pod, pause)
	b.plugin.warn(b.pod, "TooCostly", "The pod is %s. It is set aside for longer after each try", costlyReason)
	parkings.Inc()
	b.parked = true
	b.markBusy()
	b.end(true)
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, costlyReason)
}

// postpone sends a pod whose work is unfinished, but kept, to the back of the queue.
func (b *budget) postpone() *fwk.Status {
	// The limit is enough for any search that covers a few nodes in each attempt.
	if b.record.postponements++; b.record.postponements > 50+b.plugin.nodeCount/4 {
		return b.parkAsCostly(costlySearch)
	}
	b.incomplete.Store(true)
	b.markBusy()
	b.plugin.throttle.park(b.pod, 0)
	b.end(true)
	if b.record.costlyReason != "" {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, fmt.Sprintf("%s; %s", b.record.costlyReason, unfinished))
	}
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, unfinished)
}

// parkIfIncomplete parks or postpones a pod that found no node because time ran out. It
// returns nil if every node was searched to the end.
func (b *budget) parkIfIncomplete() *fwk.Status {
	progress := &b.record.nodeSearch
	switch incomplete := b.incomplete.Load(); {
	case incomplete && b.nodeTimedOut.Load() && !b.nodeRefused.Load():
		return b.parkAsCostly(costlySearch)
	case incomplete:
		return b.postpone()
	case progress.nodeTimedOut:
		progress.reset()
		return b.parkAsCostly(costlySearch)
	}
	progress.reset()
	return nil
}

// finishRefused ends an attempt that has found no node.
func (b *budget) finishRefused() {
	if !b.ended && b.parkIfIncomplete() == nil {
		b.finish()
	}
}

// finish ends an attempt that had all the time that it needed.
func (b *budget) finish() {
	if !b.ended {
		b.record.nodeSearch.reset()
		b.record.victimSearch.reset()
		b.record.postponements, b.record.costlyReason, b.record.lookedAgain = 0, "", false
		b.plugin.throttle.unpark(b.pod)
		b.end(false)
	}
}
