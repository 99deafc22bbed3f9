package packing

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

// yieldTime is the longest that a pod stays out of the queue when it yields.
const yieldTime = 200 * time.Millisecond

// waiter is a pod with a deadline that has no node yet.
type waiter struct {
	pod                  *corev1.Pod
	latestStart, urgency time.Time
	// openings is fleet.Openings, which counts the times that room was freed, at the pod's last
	// attempt.
	openings int
	alarm    *time.Timer
}

// watchDeadline has an Event raised when the pod can no longer be on time, and returns its
// urgency.
func (p *Plugin) watchDeadline(pod *corev1.Pod) time.Time {
	start, err := latestStart(pod)
	if err != nil {
		p.warn(pod, "InvalidAnnotation", "%v. The pod is scheduled without a deadline", err)
	}
	for uid, w := range p.waiters {
		if uid == pod.UID && !w.latestStart.Equal(start) || !p.stillWaits(w) {
			if time.Now().Before(w.latestStart) {
				w.alarm.Stop()
			}
			delete(p.waiters, uid)
		}
	}
	if start.Equal(noDeadline) || p.waiters[pod.UID] != nil {
		return urgencyOf(pod)
	}
	// One that is late already gets its Event even if it is bound at once.
	w, late := &waiter{pod: pod, latestStart: start, urgency: urgencyOf(pod)}, time.Now().After(start)
	w.alarm = time.AfterFunc(time.Until(start), func() {
		if late || p.stillWaits(w) {
			p.warn(pod, "DeadlineUnreachable", "The pod cannot meet its deadline, for which it had to start by %s", start.UTC().Format(time.RFC3339))
		}
	})
	p.waiters[pod.UID] = w
	return w.urgency
}

// stillWaits says that the pod has no node, and the same deadline as it had.
func (p *Plugin) stillWaits(w *waiter) bool {
	now := p.livePod(w.pod.Namespace, w.pod.Name, w.pod.UID)
	if now == nil || now.Spec.NodeName != "" || now.DeletionTimestamp != nil {
		return false
	}
	// Each attempt asks this of every waiter, so the texts are parsed only if they have changed.
	if sameDeadlineText(now, w.pod) {
		return true
	}
	start, _ := latestStart(now)
	return start.Equal(w.latestStart)
}

// yields says whether the pod steps back for more urgent pods of the same priority that have
// not been tried since room was last freed, and activates those. The queue's order is not
// enough, as a pod that is backing off can be overtaken. No pod yields twice in a row, so pods
// that never fit cannot starve it.
func (p *Plugin) yields(ctx context.Context, pod *corev1.Pod, urgency time.Time, mayYield bool) bool {
	record, first := p.recordOf(pod), map[string]*corev1.Pod{}
	for uid, w := range p.waiters {
		if mayYield && !record.yielded && w.openings < p.fleet.Openings() && w.urgency.Before(urgency) &&
			corev1helpers.PodPriority(w.pod) == corev1helpers.PodPriority(pod) && p.throttle.canRun(w.pod) {
			first[string(uid)] = w.pod
		}
	}
	if record.yielded = len(first) > 0; record.yielded {
		// Activating the current pod too has it requeued without waiting for an event.
		first[string(pod.UID)] = pod
		p.handle.Activate(klog.FromContext(ctx), first)
		// In a busy queue it would sit out a whole back-off.
		time.AfterFunc(yieldTime, func() { p.handle.Activate(klog.FromContext(ctx), map[string]*corev1.Pod{string(pod.UID): pod}) })
	} else {
		p.hadTurn(pod)
	}
	return record.yielded
}

func (p *Plugin) hadTurn(pod *corev1.Pod) {
	if w := p.waiters[pod.UID]; w != nil {
		w.openings = p.fleet.Openings()
	}
}

func (p *Plugin) warn(pod *corev1.Pod, reason, format string, args ...any) {
	p.handle.EventRecorder().Eventf(pod, nil, corev1.EventTypeWarning, reason, "Scheduling", format, args...)
}
