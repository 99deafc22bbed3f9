package packing

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
)

const trialKey fwk.StateKey = Name + "/trial"

// trial holds the pods that preemption has taken away to see whether that helps.
type trial sets.Set[types.UID]

// Clone implements fwk.StateData.
func (t trial) Clone() fwk.StateData { return trial(sets.Set[types.UID](t).Clone()) }

func (t trial) removed(pod *corev1.Pod) bool { return sets.Set[types.UID](t).Has(pod.UID) }

func trialOf(pods []*corev1.Pod) trial {
	t := trial{}
	for _, pod := range pods {
		t[pod.UID] = sets.Empty{}
	}
	return t
}

// trialIn returns nil outside preemption.
func trialIn(state fwk.CycleState) trial {
	data, _ := state.Read(trialKey)
	t, _ := data.(trial)
	return t
}

// EventsToRegister adds the binding of a pod that could be a victim. Until then
// its allocation is in flight, and no preemption can free it.
func (p *Plugin) EventsToRegister(ctx context.Context) ([]fwk.ClusterEventWithHint, error) {
	events, err := p.DynamicResources.EventsToRegister(ctx)
	return append(events, fwk.ClusterEventWithHint{
		Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Add},
		QueueingHintFn: func(_ klog.Logger, waiting *corev1.Pod, _, added any) (fwk.QueueingHint, error) {
			bound, ok := added.(*corev1.Pod)
			if ok && corev1helpers.PodPriority(bound) < corev1helpers.PodPriority(waiting) &&
				(len(bound.Spec.ResourceClaims) > 0 || bound.Status.ExtendedResourceClaimStatus != nil) {
				return fwk.Queue, nil
			}
			return fwk.QueueSkip, nil
		},
	}), err
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (p *Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return p }

// RemovePod implements fwk.PreFilterExtensions.
func (*Plugin) RemovePod(_ context.Context, state fwk.CycleState, _ *corev1.Pod, victim fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	t := trialIn(state)
	if t == nil {
		t = trial{}
		state.Write(trialKey, t)
	}
	t[victim.GetPod().UID] = sets.Empty{}
	return nil
}

// AddPod spares a victim. The framework also adds nominated pods, whose
// placements the attempt has reserved already.
func (*Plugin) AddPod(_ context.Context, state fwk.CycleState, _ *corev1.Pod, spared fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	delete(trialIn(state), spared.GetPod().UID)
	return nil
}
