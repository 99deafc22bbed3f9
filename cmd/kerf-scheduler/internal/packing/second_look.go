package packing

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

const secondLookAfter = time.Second

// needsSecondLook says that a pod's victims are gone, and that it is about to preempt more.
// Upstream drops a claim from its list a moment before it frees the devices, so one attempt can
// find a victim's devices taken, with no claim to wait for.
func (p *Preemption) needsSecondLook(ctx context.Context, b *budget, pod *corev1.Pod, statuses fwk.NodeToStatusReader) bool {
	nominated := pod.Status.NominatedNodeName
	if nominated == "" || b.record.lookedAgain {
		return false
	}
	// A victim of any priority counts, as one may have been taken for a guarantee.
	eligible, _ := p.DefaultPreemption.PodEligibleToPreemptOthers(ctx, outranking(pod), statuses.Get(nominated))
	return eligible
}

// lookAgain ends the attempt, and has the pod tried again soon. It keeps its nomination.
func (b *budget) lookAgain() *fwk.Status {
	b.finish()
	b.record.lookedAgain = true
	b.plugin.throttle.park(b.pod, secondLookAfter)
	return fwk.NewStatus(fwk.Unschedulable, "its victims are gone, and it looks again before it preempts more")
}
