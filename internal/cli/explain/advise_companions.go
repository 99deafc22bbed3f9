package explain

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
)

// freeCompanion looks for one claim whose end would free the other driver's device that is lacking.
func (v *advisor) freeCompanion() {
	if slices.ContainsFunc(v.Fixes, func(f Fix) bool { return len(f.Move) > 0 }) {
		return
	}
	for _, a := range v.repaired.asks() {
		if !v.isForeign(a) {
			continue
		}
		for _, n := range v.demand.nodes {
			for _, c := range v.companionHolders(n, a.DeviceClassName) {
				if v.ctx.Err() != nil {
					return
				}
				if !slices.Contains(v.held, c) && v.judge(v.ctx, v.repaired, []*node{n}, v.without(n, []*resourceapi.ResourceClaim{c})).verdict == Fits {
					v.add("Move or end the claim in the way", v.repaired, n, holdingsOf(c))
					return
				}
			}
		}
	}
}
