package packing

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
)

const removedKey fwk.StateKey = Name + "/removed"

// podSet is a set of pods. In the cycle's state, it is those that preemption has taken away to
// see whether that makes room.
type podSet sets.Set[types.UID]

// Clone implements fwk.StateData.
func (s podSet) Clone() fwk.StateData { return podSet(sets.Set[types.UID](s).Clone()) }

func (s podSet) has(pod *corev1.Pod) bool { return sets.Set[types.UID](s).Has(pod.UID) }

func podSetOf(pods []*corev1.Pod) podSet {
	s := podSet{}
	for _, pod := range pods {
		s[pod.UID] = sets.Empty{}
	}
	return s
}

// removedIn returns nil outside preemption.
func removedIn(state fwk.CycleState) podSet {
	data, _ := state.Read(removedKey)
	s, _ := data.(podSet)
	return s
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (p *Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return p }

// RemovePod implements fwk.PreFilterExtensions.
func (*Plugin) RemovePod(_ context.Context, state fwk.CycleState, _ *corev1.Pod, victim fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	s := removedIn(state)
	if s == nil {
		s = podSet{}
		state.Write(removedKey, s)
	}
	s[victim.GetPod().UID] = sets.Empty{}
	return nil
}

// AddPod spares a victim. The framework also adds nominated pods, whose
// placements the attempt has reserved already.
func (*Plugin) AddPod(_ context.Context, state fwk.CycleState, _ *corev1.Pod, spared fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	delete(removedIn(state), spared.GetPod().UID)
	return nil
}
