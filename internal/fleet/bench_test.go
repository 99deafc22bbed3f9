package fleet

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// BenchmarkClaimsBySize holds claims for an amount of memory to the GPUs that
// the same claims take when each names the smallest profile with that much.
func BenchmarkClaimsBySize(b *testing.B) {
	const nodeCount, seedCount, limit = 16, 20, 1.05
	c, cards := newCluster(b), publishtest.Discover(b, "H100-80GB:8")
	var names []string
	for i := range nodeCount {
		names = append(names, fmt.Sprint("node-", i))
		c.publish(names[i], cards)
	}
	var named, bySize []*placement.Request
	for _, size := range []struct{ memory, profile string }{{"8Gi", "1g.10gb"}, {"12Gi", "1g.20gb"}, {"30Gi", "3g.40gb"}, {"60Gi", "7g.80gb"}} {
		named = append(named, c.request(claim(profile(1, size.profile))))
		bySize = append(bySize, c.request(claim(want(1, "mig", fmt.Sprintf(`c.memory.compareTo(quantity(%q)) >= 0`, size.memory)))))
	}
	// Each urn has indexes of sizes, and the pods fill about two thirds of the GPUs.
	for _, mix := range []struct {
		name string
		urn  []int
		pods int
	}{{"12 GiB", []int{1}, 340}, {"uniform", []int{0, 1, 2, 3}, 180}, {"small", []int{0, 0, 0, 0, 1, 1, 1, 2, 2, 3}, 260}} {
		var usedNamed, usedBySize float64
		for seed := range uint64(seedCount) {
			usedNamed += meanGPUsUsed(b, c.nodes(names...), named, mix.urn, mix.pods, seed)
			usedBySize += meanGPUsUsed(b, c.nodes(names...), bySize, mix.urn, mix.pods, seed)
		}
		ratio := usedBySize / usedNamed
		fmt.Printf("claims by size, %-8s %6.1f GPUs, %6.1f by profile: %.3f, at most %.2f\n", mix.name+":", usedBySize/seedCount, usedNamed/seedCount, ratio, limit)
		if ratio > limit {
			b.Errorf("%s: claims by size take %.3f times the GPUs", mix.name, ratio)
		}
	}
}

// meanGPUsUsed places so many pods, and then replaces a random one again and again.
func meanGPUsUsed(b *testing.B, nodes []*placement.Node, requests []*placement.Request, urn []int, pods int, seed uint64) float64 {
	const turnovers = 5
	type pod struct {
		*placement.Request
		placement.Placement
	}
	var history placement.History
	var running []pod
	random, used := rand.New(rand.NewPCG(seed, 0)), 0
	for range pods * (1 + turnovers) {
		if len(running) == pods {
			for _, n := range nodes {
				used += len(slices.DeleteFunc(slices.Clone(n.GPUs), func(g placement.GPUState) bool { return g.Held() == 0 }))
			}
			i := random.IntN(pods)
			nodes[running[i].Node] = nodes[running[i].Node].Without(running[i].Request, running[i].Picks)
			running = slices.Delete(running, i, i+1)
		}
		r := requests[pick(random, urn...)]
		placed, fits := placement.Place(nodes, r, history.Observe(r, nodes))
		if !fits {
			b.Fatalf("seed %d: no room for %s", seed, Describe(r))
		}
		nodes[placed.Node], running = nodes[placed.Node].With(r, placed.Picks), append(running, pod{r, placed})
	}
	return float64(used) / float64(pods*turnovers)
}
