package placement_test

import (
	"fmt"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// The example of the package comment.
func Example() {
	nodes := []*placement.Node{nodeOf(a100()), nodeOf(a100("2g@4"))}
	small, large := wanting(need(1, "1g")), wanting(need(1, "4g"))

	var history placement.History
	history.Observe(large, nodes)
	mix := history.Observe(small, nodes)

	for _, option := range []struct {
		node   int
		device string
	}{{1, "1g@0"}, {1, "1g@6"}, {0, "1g@6"}} {
		cost := placement.CostOf(nodes[option.node], small, []placement.Pick{pickOf(0, option.device)}, mix)
		fmt.Printf("node %d, %s: waste %.4f\n", option.node, option.device, cost.Waste)
	}
	placed, _ := placement.Place(nodes, small, mix)
	fmt.Printf("placed: node %d, %s\n", placed.Node, a100Devices[placed.Picks[0].Device])
	// Output:
	// node 1, 1g@0: waste 0.2000
	// node 1, 1g@6: waste -0.0500
	// node 0, 1g@6: waste 0.5735
	// placed: node 1, 1g@6
}
