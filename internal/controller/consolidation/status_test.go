package consolidation

import (
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func TestAPlanIsDatedWhenItChangesOrGrowsOld(t *testing.T) {
	r, start := &record{saved: &v1alpha1.GPUConsolidationStatus{}}, time.Unix(1e9, 0)
	for _, round := range []struct{ minute, nodes, want int32 }{{0, 1, 0}, {1, 1, 0}, {2, 4, 2}, {11, 4, 2}, {12, 4, 12}} {
		now := start.Add(time.Duration(round.minute) * time.Minute)
		r.Status.Summary.NodesInUse = round.nodes
		r.stampPlan(now, time.Minute)
		if got := r.Status.PlannedAt.Sub(start); got != time.Duration(round.want)*time.Minute || !r.Status.StaleAt.After(now.Add(time.Minute)) {
			t.Errorf("%+v: planned after %v, and stale at %v", round, got, r.Status.StaleAt)
		}
		r.saved = r.Status.DeepCopy()
	}
}
