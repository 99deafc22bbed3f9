package packing

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

// waiter is a pod with a deadline that has no node yet.
type waiter struct {
	pod         *corev1.Pod
	latestStart time.Time
	// openings is the fleet's count when the pod last had its turn.
	openings int
	alarm    *time.Timer
}

// watchDeadline has an Event raised when the pod can no longer be on time, and
// returns its latest start.
func (p *Plugin) watchDeadline(pod *corev1.Pod) time.Time {
	start, err := latestStart(pod)
	if err != nil {
		p.warn(pod, "InvalidAnnotation", "%v. The pod is scheduled without a deadline", err)
	}
	if w := p.waiters[pod.UID]; w != nil && !w.latestStart.Equal(start) {
		p.dismiss(w)
	}
	if start.Equal(whenever) {
		return start
	}
	if p.waiters[pod.UID] == nil {
		// One that is late already gets its Event even if it is bound at once.
		late := time.Now().After(start)
		p.waiters[pod.UID] = &waiter{pod: pod, latestStart: start, alarm: time.AfterFunc(time.Until(start), func() {
			if late || p.stillWaits(pod) {
				p.warn(pod, "DeadlineUnreachable", "The pod cannot meet its deadline, for which it had to start by %s", start.UTC().Format(time.RFC3339))
			}
		})}
	}
	p.waiters[pod.UID].openings = p.fleet.Openings()
	return start
}

func (p *Plugin) stillWaits(pod *corev1.Pod) bool {
	now := p.livePod(pod.Namespace, pod.Name, pod.UID)
	return now != nil && now.Spec.NodeName == "" && now.DeletionTimestamp == nil
}

func (p *Plugin) dismiss(w *waiter) {
	if time.Now().Before(w.latestStart) {
		w.alarm.Stop()
	}
	delete(p.waiters, w.pod.UID)
}

// yields calls up the pods of equal priority and less slack that have not had a
// turn since room last opened. The queue's order alone would not do, as a pod
// that is backing off can be overtaken.
func (p *Plugin) yields(ctx context.Context, pod *corev1.Pod, start time.Time) bool {
	first := map[string]*corev1.Pod{}
	for uid, w := range p.waiters {
		switch {
		case !p.stillWaits(w.pod):
			p.dismiss(w)
		case w.openings < p.fleet.Openings() && w.latestStart.Before(start) && corev1helpers.PodPriority(w.pod) == corev1helpers.PodPriority(pod):
			w.openings = p.fleet.Openings()
			first[string(uid)] = w.pod
		}
	}
	if len(first) == 0 {
		return false
	}
	// Calling up the pod in hand has it requeued, with no wait for an event.
	first[string(pod.UID)] = pod
	p.handle.Activate(klog.FromContext(ctx), first)
	return true
}

func (p *Plugin) warn(pod *corev1.Pod, reason, format string, args ...any) {
	p.handle.EventRecorder().Eventf(pod, nil, corev1.EventTypeWarning, reason, "Scheduling", format, args...)
}
