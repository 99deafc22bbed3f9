package gang

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/placement"
)

const nodeGPUs = 4

// whole matches the one device of any board.
type whole struct{}

func (whole) Offer(*placement.Hardware) placement.Offer { return placement.Offer{Devices: 1} }

func hardwareOf(bulk int64) *placement.Hardware {
	return &placement.Hardware{Board: placement.NewBoard(0, []int64{1}, []placement.Device{{Size: placement.Whole, Bulk: bulk, Cost: []int64{1}}})}
}

func picksOf(from, to int) (picks []placement.Pick) {
	for gpu := from; gpu < to; gpu++ {
		picks = append(picks, placement.Pick{GPU: gpu})
	}
	return picks
}

// clusterOf reads a picture such as "44 40|04": a digit is a node's free GPUs, a space ends
// a rack, and a bar a block. "L" is a node of four free GPUs that are larger, and "c" one without any.
func clusterOf(picture string) Problem {
	var (
		problem      = Problem{Mix: new(placement.History).Mix()}
		small, large = hardwareOf(1), hardwareOf(2)
		names        []string
		labels       = map[string][]string{}
	)
	for b, block := range strings.Split(picture, "|") {
		for r, rack := range strings.Fields(block) {
			for _, digit := range rack {
				n := &placement.Node{Free: placement.Resources{MilliCPU: 8}}
				switch digit {
				case 'L':
					n.GPUs = slices.Repeat([]placement.GPUState{large.Empty()}, nodeGPUs)
				case 'c':
				default:
					n.GPUs = slices.Repeat([]placement.GPUState{small.Empty()}, nodeGPUs)
					n = n.With(&placement.Request{}, picksOf(0, nodeGPUs-int(digit-'0')))
				}
				problem.Nodes, names = append(problem.Nodes, n), append(names, fmt.Sprint("n", len(names)))
				labels["block"], labels["rack"] = append(labels["block"], fmt.Sprint(b)), append(labels["rack"], fmt.Sprint(r))
			}
		}
	}
	problem.Topology = NewTopology([]string{"block", "unused", "rack"}, names, func(node int, level string) string {
		if labels[level] == nil {
			return ""
		}
		return labels[level][node]
	})
	return problem
}

func members(count, gpus int) Shape {
	r := &placement.Request{Resources: placement.Resources{MilliCPU: 1}}
	if gpus > 0 {
		r.Needs = []placement.Need{{Selector: whole{}, Count: gpus}}
	}
	return Shape{Count: count, Requests: []*placement.Request{r}, Loose: gpus == 0}
}

func nodesOf(plan Plan) (nodes [][]int) {
	for _, seats := range plan.Seats {
		var own []int
		for _, seat := range seats {
			own = append(own, seat.Node)
		}
		nodes = append(nodes, own)
	}
	return nodes
}

func check[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
