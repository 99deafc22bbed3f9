package replay

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// BenchmarkRating rates 1,000 nodes of H100s, all partly held, with nothing remembered of them.
func BenchmarkRating(b *testing.B) {
	trace, err := Read(samples+"h100-nodes.csv", samples+"mig-small.csv")
	must(b, err)
	c := newCluster(trace, slices.Repeat(trace.nodes[:1], 1000), Spread)
	random := rand.New(rand.NewPCG(1, 0))
	var history placement.History
	for range 12_000 {
		shape := trace.pods[random.IntN(len(trace.pods))].shape
		history.Observe(c.requests[shape], c.nodes)
		c.admit(shape)
	}
	// A scope makes no difference to one device, but keeps its ratings from being kept.
	request := *c.requests[0]
	request.Scope = placement.OneGPU
	for b.Loop() {
		placement.Place(c.nodes, &request, history.Mix())
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(c.nodes)), "ns/node")
}
