package replay

import (
	"math/rand/v2"
	"testing"

	"github.com/kerf-gpu/kerf/internal/placement"
)

func TestConsolidationSavesNodesWithinItsLimit(t *testing.T) {
	const nodes = "a,8000,1024,2,H100\nb,8000,1024,2,H100\nc,8000,1024,2,H100\nd,8000,1024,2,H100\ne,8000,1024,2,H100\nf,8000,1024,2,H100\n"
	const pods = "small,1,1,1,,,2g.20gb,1\nlarge,1,1,1,,,3g.40gb,1\n"
	o := Options{Policy: Kerf, Mode: Churn, Load: 0.5, Seeds: 1}
	left := replayRows(t, nodes, pods, o)
	o.Consolidate, o.MovesPerHour = true, 2
	moved := replayRows(t, nodes, pods, o)
	if left.Evictions != nil || moved.RequestedPods != left.RequestedPods {
		t.Errorf("without consolidation: %+v, want no evictions and %v arrivals", left.Figures, moved.RequestedPods)
	}
	if moved.NodesUsed >= left.NodesUsed {
		t.Errorf("%v nodes are used with consolidation, and %v without", moved.NodesUsed, left.NodesUsed)
	}
	if most := float64(o.MovesPerHour * (lifetimes - warmUp)); *moved.Evictions == 0 || *moved.Evictions > most {
		t.Errorf("%v evictions, want 1 to %v", *moved.Evictions, most)
	}
}

func TestFitsAgreesWithPlaceOn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 10 {
		trace := randomTrace(t, random)
		c := newCluster(trace, trace.nodes, Kerf)
		for range 40 {
			shape := random.IntN(len(trace.shapes))
			request := *c.requests[shape]
			request.Scope = placement.Scope(random.IntN(3))
			for _, n := range c.nodes {
				if _, want := placement.PlaceOn(n, &request, c.history.Mix()); placement.Fits(n, &request, c.history.Mix()) != want {
					t.Fatalf("Fits is not %v for %+v in scope %d", want, trace.shapes[shape], request.Scope)
				}
			}
			c.admit(shape)
		}
	}
}
