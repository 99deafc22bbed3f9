package packing

import (
	"cmp"
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// PreEnqueue keeps a parked pod out of the queue, whatever happens in the cluster, and gives
// any other its round.
func (p *Plugin) PreEnqueue(ctx context.Context, pod *corev1.Pod) *fwk.Status {
	if !p.throttle.admits(pod) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod is parked")
	}
	status := p.DynamicResources.PreEnqueue(ctx, pod)
	if status.IsSuccess() {
		queueRounds.assign(pod)
	}
	return status
}

const releaseInterval = 100 * time.Millisecond

// releaseParked activates the pods whose pause, or wait for a move or a quota, is over. It runs until the
// context ends.
func (p *Plugin) releaseParked(ctx context.Context) {
	exists := func(pod *corev1.Pod) bool { return p.livePod(pod.Namespace, pod.Name, pod.UID) != nil }
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, due := range []map[string]*corev1.Pod{p.throttle.release(exists), p.bookings.release(time.Now()), p.retriedForQuotas()} {
			if len(due) > 0 {
				p.handle.Activate(klog.FromContext(ctx), due)
			}
		}
	}, releaseInterval)
}

// Less sorts the queue by priority, then by round, then by slack, then by arrival.
func (*Plugin) Less(a, b fwk.QueuedEntityInfo) bool {
	if a.GetPriority() != b.GetPriority() {
		return a.GetPriority() > b.GetPriority()
	}
	roundA, urgencyA := queuePosition(a)
	roundB, urgencyB := queuePosition(b)
	return cmp.Or(cmp.Compare(roundA, roundB), urgencyA.Compare(urgencyB), a.GetTimestamp().Compare(b.GetTimestamp())) < 0
}

// queuePosition makes a group as urgent as its most urgent member.
func queuePosition(entity fwk.QueuedEntityInfo) (round int, urgency time.Time) {
	round, urgency = math.MaxInt, noDeadline
	if queued, ok := entity.(framework.QueuedEntityInfo); ok {
		queued.ForEachPodInfo(func(info *framework.QueuedPodInfo) bool {
			if start := urgencyOf(info.Pod); start.Before(urgency) {
				urgency = start
			}
			round = min(round, queueRounds.roundOf(info.Pod))
			return true
		})
	}
	return round, urgency
}

// EventsToRegister also retries a refused pod when a possible victim is bound. Until then the
// victim's allocation is in flight, and preemption cannot free it. A gang's surplus members are retried when it has started.
func (p *Plugin) EventsToRegister(ctx context.Context) ([]fwk.ClusterEventWithHint, error) {
	events, err := p.DynamicResources.EventsToRegister(ctx)
	return append(append(events, gangEvents()...), fwk.ClusterEventWithHint{
		Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Add},
		QueueingHintFn: func(_ klog.Logger, waiting *corev1.Pod, _, added any) (fwk.QueueingHint, error) {
			bound, ok := added.(*corev1.Pod)
			if key, marked := gangs.KeyOf(waiting); ok && marked {
				if other, _ := gangs.KeyOf(bound); other == key {
					return fwk.Queue, nil
				}
			}
			if ok && corev1helpers.PodPriority(bound) < corev1helpers.PodPriority(waiting) &&
				(len(bound.Spec.ResourceClaims) > 0 || bound.Status.ExtendedResourceClaimStatus != nil) {
				return fwk.Queue, nil
			}
			return fwk.QueueSkip, nil
		},
	}, fwk.ClusterEventWithHint{
		// A pod that is requeued while its victims are being deleted is gated, and then hears of nothing but deleted pods.
		Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete},
		QueueingHintFn: func(_ klog.Logger, waiting *corev1.Pod, deleted, _ any) (fwk.QueueingHint, error) {
			victim, ok := deleted.(*corev1.Pod)
			if ok && podstate.Condition(victim, corev1.DisruptionTarget).Reason == corev1.PodReasonPreemptionByScheduler && ptr.Deref(waiting.Spec.PreemptionPolicy, "") != corev1.PreemptNever {
				return fwk.Queue, nil
			}
			return fwk.QueueSkip, nil
		},
	}), err
}
