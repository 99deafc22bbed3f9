package explain

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// passingTaints are those that Kerf lifts by itself, once pods have ended.
var passingTaints = []string{gpu.ConsolidatingTaint, gpu.HeldTaint}

// anyTaint is the key that matches all in a toleration.
const anyTaint = ""

func isPassing(key string) bool { return slices.Contains(passingTaints, key) }

// tolerating returns copies that also tolerate the taints with some keys.
func (cs Claims) tolerating(keys []string) Claims {
	if len(keys) == 0 {
		return cs
	}
	var more []resourceapi.DeviceToleration
	for _, key := range keys {
		more = append(more, resourceapi.DeviceToleration{Key: key, Operator: resourceapi.DeviceTolerationOpExists})
	}
	copies := slices.Clone(cs)
	for i := range copies {
		copies[i].DeviceClaim = *cs[i].DeepCopy()
		for _, request := range copies[i].Requests {
			if request.Exactly != nil {
				request.Exactly.Tolerations = append(request.Exactly.Tolerations, more...)
			}
			for j := range request.FirstAvailable {
				request.FirstAvailable[j].Tolerations = append(request.FirstAvailable[j].Tolerations, more...)
			}
		}
	}
	return copies
}

// nodeTaints has the taints of the devices that some claims would take, and do not tolerate.
type nodeTaints map[*Node][]resourceapi.DeviceTaint

func (cl *Cluster) taintsAgainst(cs Claims) nodeTaints {
	taints := nodeTaints{}
	for _, req := range cs.All() {
		barred := cl.Trace(req, cl.AllNodes).Selected.minus(cl.offered(ExactRequest{Tolerations: req.Tolerations}).devices)
		for i, g := range cl.gpus {
			for index := range barred[i].All() {
				taints[g.node] = append(taints[g.node], g.samples[index].Taints...)
			}
		}
	}
	return taints
}

// on sorts the keys of the taints on some nodes.
func (nt nodeTaints) on(nodes ...*Node) (passing, lasting []string) {
	var taints []resourceapi.DeviceTaint
	for _, n := range nodes {
		taints = append(taints, nt[n]...)
	}
	for _, key := range TaintKeys(slices.DeleteFunc(taints, func(t resourceapi.DeviceTaint) bool { return t.Effect == resourceapi.DeviceTaintEffectNone })) {
		if isPassing(key) {
			passing = append(passing, key)
		} else {
			lasting = append(lasting, key)
		}
	}
	return passing, lasting
}
