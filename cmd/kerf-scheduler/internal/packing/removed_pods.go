package packing

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
)

const removedKey fwk.StateKey = Name + "/removed"

// podSet is a set of pods. In the cycle's state, it is those that preemption has taken away to
// see whether that makes room.
type podSet map[types.UID]bool

// Clone implements fwk.StateData.
func (s podSet) Clone() fwk.StateData { return maps.Clone(s) }

func (s podSet) has(pod *corev1.Pod) bool { return s[pod.UID] }

func podSetOf(pods []*corev1.Pod) podSet {
	s := podSet{}
	for _, pod := range pods {
		s[pod.UID] = true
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
	s[victim.GetPod().UID] = true
	return nil
}

// AddPod spares a victim. The framework also adds nominated pods, whose
// placements the attempt has reserved already.
func (*Plugin) AddPod(_ context.Context, state fwk.CycleState, _ *corev1.Pod, spared fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	delete(removedIn(state), spared.GetPod().UID)
	return nil
}
