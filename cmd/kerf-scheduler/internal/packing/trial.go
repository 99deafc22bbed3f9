package packing

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
)

const trialKey fwk.StateKey = Name + "/trial"

// trial holds the pods that preemption has taken away to see whether that helps.
type trial sets.Set[types.UID]

// Clone implements fwk.StateData.
func (t trial) Clone() fwk.StateData { return trial(sets.Set[types.UID](t).Clone()) }

func (t trial) removed(pod *corev1.Pod) bool { return sets.Set[types.UID](t).Has(pod.UID) }

// trialIn returns nil outside preemption.
func trialIn(state fwk.CycleState) trial {
	data, _ := state.Read(trialKey)
	t, _ := data.(trial)
	return t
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
