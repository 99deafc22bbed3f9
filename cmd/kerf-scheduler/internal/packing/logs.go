package packing

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

// decisionLevel is the verbosity from which the plugin explains its placements.
const decisionLevel = 3

// logVictims logs each pod that is preempted. Upstream does so only from -v=2, and gives no reason.
// A gang's member is told why it goes too.
func logVictims(executor *preemption.Executor, handle fwk.Handle) {
	preempt := executor.PreemptPod
	executor.PreemptPod = func(ctx context.Context, _ preemption.Candidate, preemptor preemption.ExecutorPreemptor, victim *corev1.Pod, plugin string) (bool, error) {
		inMemory, err := preempt(ctx, victimOn{victim}, preemptor, victim, plugin)
		reason := "a " + preemptor.Type() + " of higher priority found no room"
		if preemptor.Priority() <= corev1helpers.PodPriority(victim) {
			reason = "a team below its guarantee took back borrowed GPUs"
		}
		if key, marked := gangs.KeyOf(victim); marked && err == nil {
			handle.EventRecorder().Eventf(victim, nil, corev1.EventTypeNormal, "GangPreempted", "Preempting", "Members of its gang %s are preempted together, for %s", key, klog.KObj(preemptor))
		}
		if err == nil {
			klog.FromContext(ctx).Info("Preempted a pod", "victim", klog.KObj(victim), "node", victim.Spec.NodeName,
				"reason", reason, "preemptor", klog.KObj(preemptor),
				"victimPriority", corev1helpers.PodPriority(victim), "preemptorPriority", preemptor.Priority())
		}
		return inMemory, err
	}
}

// logPlacement says what the pod got, and how the best other node compares. If that
// has the higher score, another plugin's score has decided. There is no runner-up,
// and no score, if only one node passed. The scheduler's logger names the pod.
func (p *Plugin) logPlacement(logger klog.Logger, a *attempt, chosen *candidate) {
	values := []any{"node", chosen.name, "devices", p.deviceNames(a, chosen), "option", chosen.option, "cost", chosen.cost}
	var next *candidate
	for _, c := range a.candidates {
		if c != chosen && c.score > 0 && (next == nil || c.score > next.score) {
			next = c
		}
	}
	if next != nil {
		values = append(values, "score", chosen.score, "runnerUp", next.name, "runnerUpOption", next.option, "runnerUpCost", next.cost, "runnerUpScore", next.score)
	}
	if a.booked != "" {
		values = append(values, "bookedNode", a.booked)
	}
	switch {
	case !chosen.byUpstream:
	case a.upstreamReason() != "":
		values = append(values, "upstreamReason", string(a.upstreamReason()))
	case chosen.machine.Unreadable != "":
		values = append(values, "upstreamReason", chosen.machine.Unreadable)
	default:
		values = append(values, "upstreamReason", "a device plugin serves the node's GPUs")
	}
	logger.Info("Chose a placement", values...)
}

// deviceNames are those of the picks or, on upstream's path, of what it has allocated to the pod's claims.
func (p *Plugin) deviceNames(a *attempt, c *candidate) (names []string) {
	for _, pick := range a.picks {
		names = append(names, c.machine.DeviceNames(pick.GPU)[pick.Device])
	}
	if len(names) > 0 {
		return names
	}
	for _, uid := range a.uids {
		if allocation := p.overlay.ResourceClaims().GetPendingAllocation(uid); allocation != nil {
			for _, result := range allocation.Devices.Results {
				names = append(names, result.Device)
			}
		}
	}
	return names
}
