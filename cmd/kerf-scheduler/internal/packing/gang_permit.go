package packing

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

const (
	// stepTime is how long a gang that is starting may go without another member being reserved.
	stepTime = time.Minute
	// permitTime is the longest that the framework lets a pod wait.
	permitTime = 15 * time.Minute
	// longestGangPause bounds the pause after a failed start, which doubles.
	longestGangPause = time.Minute
)

// noteReserved moves a member from its seat to its node.
func (l *ledger) noteReserved(t *turn, pod *corev1.Pod, node string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	r := t.record
	// A PodGroup reserves a second time, and its record may have been dropped in between.
	if l.records[r.key] != r {
		t.record = l.recordOf(r.key)
		r = t.record
	}
	r.reserved[pod.UID], r.reservedAt = node, time.Now()
	if i := slices.IndexFunc(r.vacancies, func(v vacancy) bool { return v.node == node }); i >= 0 {
		r.vacancies = slices.Delete(r.vacancies, i, i+1)
	}
	if r.booking.isFor(starting) {
		delete(r.booking.seats, pod.UID)
		if r.booking.until = time.Now().Add(stepTime); len(r.booking.seats) == 0 {
			l.book(r, nil)
		}
	}
	l.activate(r.deferred...)
	r.deferred = nil
}

// Permit keeps each member from being bound, and its claims from being written, until enough are reserved.
func (p *Plugin) Permit(_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ string) (*fwk.Status, time.Duration) {
	t := turnIn(state)
	if t == nil {
		return nil, 0
	}
	p.gangs.mutex.Lock()
	defer p.gangs.mutex.Unlock()
	r := t.record
	if _, reserved := r.reserved[pod.UID]; !reserved {
		return t.refuse("its start has been called off"), 0
	}
	if p.gangs.gangOf(r).Needed() > 0 {
		r.atPermit.Insert(pod.UID)
		return fwk.NewStatus(fwk.Wait), permitTime
	}
	for uid := range r.atPermit {
		if waiting := p.handle.GetWaitingPod(uid); waiting != nil {
			waiting.Allow(Name)
		}
	}
	clear(r.atPermit)
	clear(r.victims)
	return nil, 0
}

// noteUnreserved calls off the start of a gang that has lost a member. A PodGroup's cycle unreserves all after each trial.
func (l *ledger) noteUnreserved(t *turn, pod *corev1.Pod, onTrial bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	r := t.record
	if _, reserved := r.reserved[pod.UID]; !reserved {
		return
	}
	if delete(r.reserved, pod.UID); onTrial {
		l.book(r, nil)
	} else {
		l.abortAndPause(r, fmt.Sprintf("member %s could not be bound, and the gang will be tried again", pod.Name))
	}
}

// abort gives up a gang's seats, and sends back the members that wait at Permit.
func (l *ledger) abort(r *gangRecord, reason string) {
	for uid := range r.atPermit {
		delete(r.reserved, uid)
		if waiting := l.handle.GetWaitingPod(uid); waiting != nil {
			waiting.Reject(Name, fmt.Sprintf("gang %s: %s", r.key, reason))
		}
	}
	clear(r.atPermit)
	r.deferred = nil
	l.book(r, nil)
}

// abortAndPause also lets their devices be given back before the next plan. It returns the reason.
func (l *ledger) abortAndPause(r *gangRecord, reason string) string {
	l.logger.V(decisionLevel).Info("Called off a gang's start", "gang", r.key.String(), "reason", reason)
	l.abort(r, reason)
	r.retryAt = time.Now().Add(min(longestGangPause, time.Second<<min(r.aborts, 16)))
	r.refusal, r.aborts = &gangRefusal{reason: reason, told: podSet{}, standsUntil: r.retryAt}, r.aborts+1
	return reason
}

// gangEvents are those that may help a member, though Kerf's own filter would not mind them.
func gangEvents() []fwk.ClusterEventWithHint {
	member := func(_ klog.Logger, waiting *corev1.Pod, _, _ any) (fwk.QueueingHint, error) {
		if _, marked := gangs.KeyOf(waiting); marked {
			return fwk.Queue, nil
		}
		return fwk.QueueSkip, nil
	}
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete | fwk.UpdatePodScaleDown | fwk.UpdatePodLabel}, QueueingHintFn: member},
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeAllocatable | fwk.UpdateNodeLabel | fwk.UpdateNodeTaint}, QueueingHintFn: member},
		{Event: fwk.ClusterEvent{Resource: fwk.PersistentVolumeClaim, ActionType: fwk.Add | fwk.Update}, QueueingHintFn: member},
		{Event: fwk.ClusterEvent{Resource: fwk.ResourceSlice, ActionType: fwk.Add | fwk.Update}, QueueingHintFn: member},
		{Event: fwk.ClusterEvent{Resource: fwk.ResourceClaim, ActionType: fwk.Update | fwk.Delete}, QueueingHintFn: func(logger klog.Logger, waiting *corev1.Pod, old, now any) (fwk.QueueingHint, error) {
			if !isFreed(old, now) {
				return fwk.QueueSkip, nil
			}
			return member(logger, waiting, old, now)
		}},
	}
}

func isFreed(old, now any) bool {
	before, _ := old.(*resourceapi.ResourceClaim)
	after, _ := now.(*resourceapi.ResourceClaim)
	return before != nil && before.Status.Allocation != nil && (after == nil || after.Status.Allocation == nil)
}
