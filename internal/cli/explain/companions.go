package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// companionShortage says which other driver's device, such as a NIC, is lacking
// on the nodes that have room for the GPUs. It is empty if none is to blame.
func (w *World) companionShortage(ctx context.Context, cs claims, nodes []*node, r *room) string {
	if !w.hasCompanion(cs) {
		return ""
	}
	mayFit := w.relaxed(cs, r)
	if nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !mayFit(n) }); len(nodes) == 0 {
		return ""
	}
	for s, a := range cs.asks() {
		if !w.isForeign(a) || w.askUpstream(ctx, cs.only(s), nodes, r).verdict != DoesNotFit {
			continue
		}
		var holders []string
		for _, n := range nodes {
			for _, c := range w.companionHolders(n, a.DeviceClassName) {
				holders = append(holders, c.Namespace+"/"+c.Name)
			}
		}
		reason := fmt.Sprintf("no node with room for the rest has a free device of class %s for request %s", a.DeviceClassName, cs.nameAt(s))
		if len(holders) > 0 {
			reason += "; such devices are held by " + listed(holders, 3)
		}
		return reason
	}
	return ""
}

func (w *World) hasCompanion(cs claims) bool {
	for _, a := range cs.asks() {
		if w.isForeign(a) {
			return true
		}
	}
	return false
}

// companionHolders are the claims that have a device of a class on a node.
func (w *World) companionHolders(n *node, class string) (holders []*resourceapi.ResourceClaim) {
	for _, c := range w.Claims {
		ofClass := func(result resourceapi.DeviceRequestAllocationResult) bool {
			name, _, _ := strings.Cut(result.Request, "/")
			return result.Driver != w.Driver && slices.ContainsFunc(c.Spec.Devices.Requests, func(r resourceapi.DeviceRequest) bool {
				return r.Name == name && slices.ContainsFunc(fleet.AlternativesOf(r), func(a ask) bool { return a.DeviceClassName == class })
			})
		}
		if slices.ContainsFunc(fleet.Held(c), ofClass) && pinnedBy(c).admits(n) {
			holders = append(holders, c)
		}
	}
	return holders
}
