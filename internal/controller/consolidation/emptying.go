package consolidation

import (
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

// emptyingPause is the longest wait between two steps of one node. It outlasts the hourly limit.
const emptyingPause = 2 * time.Hour

// emptyingOf is the node that earlier steps have begun to empty, unless that has been given up.
func (m *Mover) emptyingOf(status *v1alpha1.GPUConsolidationStatus, now time.Time) string {
	recent := func(move v1alpha1.RecentMove) bool {
		return move.From == status.Emptying && now.Sub(move.At.Time) < emptyingPause
	}
	if m.Mode != v1alpha1.ConsolidationAct || status.Halted != nil || !slices.ContainsFunc(status.RecentMoves, recent) {
		return ""
	}
	return status.Emptying
}

// stillEmptying is false once the node is empty, and if more than a limit or a budget is in the way.
func (s *cluster) stillEmptying(plan consolidate.Plan) bool {
	n := s.nodes[s.emptying]
	return n != nil && len(n.Pods) > 0 && !n.Pinned &&
		!slices.ContainsFunc(n.Pods, func(p consolidate.Pod) bool { return !p.Movable }) &&
		!slices.ContainsFunc(plan.Stuck, func(stuck consolidate.Stuck) bool { return stuck.Node == n.Name }) &&
		!slices.ContainsFunc(plan.PassedOver, func(passed consolidate.PassedOver) bool {
			return passed.Goal == consolidate.EmptyNode && passed.Fence.Node == n.Name && passed.Reason == consolidate.NotWorthColdStart
		})
}
