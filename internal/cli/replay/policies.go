package replay

import (
	"math"
	"math/bits"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// Policy names a way to place pods. Each places any pod that fits somewhere.
type Policy string

// Kerf's own policy, and those to compare it with.
const (
	Kerf     Policy = "kerf"
	BestFit  Policy = "bestfit"
	FGD      Policy = "fgd"
	FirstFit Policy = "first-fit"
	Spread   Policy = "spread"
)

// Policies lists them all.
var Policies = []Policy{Kerf, BestFit, FGD, FirstFit, Spread}

var policies = map[Policy]func(*cluster) placer{
	Kerf:     kerf,
	BestFit:  baseline(bestFit),
	FirstFit: baseline(firstFit),
	Spread:   baseline(spread),
	FGD:      func(c *cluster) placer { return baseline(newFGD(c).judge)(c) },
}

func kerf(c *cluster) placer {
	return func(nodes []*placement.Node, shape int) (placement.Placement, bool) {
		return placement.Place(nodes, c.requests[shape], c.history.Mix())
	}
}

// judge says what a request would get on a node that has the CPU and memory for
// it, and at what cost.
type judge func(*placement.Node, *placement.Request) (picks []placement.Pick, cost float64, fits bool)

// maxVerdicts bounds the memory that a baseline spends on not judging twice.
const maxVerdicts = 8 << 20

// baseline takes the first of the nodes that cost least.
func baseline(judge judge) func(*cluster) placer {
	type verdict struct {
		node *placement.Node
		cost float64
	}
	return func(c *cluster) placer {
		known := make([][]verdict, max(1, min(len(c.requests), maxVerdicts/len(c.nodes))))
		owners := make([]int, len(known))
		return func(nodes []*placement.Node, shape int) (placement.Placement, bool) {
			slot := shape % len(known)
			if known[slot] == nil || owners[slot] != shape {
				known[slot], owners[slot] = make([]verdict, len(c.nodes)), shape
			}
			request, verdicts := c.requests[shape], known[slot]
			best, lowest := -1, math.Inf(1)
			for i, n := range nodes {
				if verdicts[i].node != n {
					verdicts[i] = verdict{node: n, cost: math.Inf(1)}
					if !n.Free.Covers(request.Resources) {
						continue
					}
					if _, cost, fits := judge(n, request); fits {
						verdicts[i].cost = cost
					}
				}
				if verdicts[i].cost < lowest {
					best, lowest = i, verdicts[i].cost
				}
			}
			if best < 0 {
				return placement.Placement{}, false
			}
			picks, _, _ := judge(nodes[best], request)
			return placement.Placement{Node: best, Picks: picks}, true
		}
	}
}

func firstFit(n *placement.Node, r *placement.Request) ([]placement.Pick, float64, bool) {
	picks, fits := pickInTurn(n, r, false)
	return picks, 0, fits
}

// spread stands for the stock scheduler: the node with the most CPU and memory
// free, and its first devices by name. That scheduler counts even a pod that
// requests neither, so here each held device counts a little.
func spread(n *placement.Node, r *placement.Request) ([]placement.Pick, float64, bool) {
	picks, fits := pickInTurn(n, r, false)
	free := float64(n.Free.MilliCPU)/float64(max(1, n.Total.MilliCPU)) + float64(n.Free.Memory)/float64(max(1, n.Total.Memory))
	for _, g := range n.GPUs {
		free -= 1e-6 * float64(bits.OnesCount64(uint64(g.Held())))
	}
	return picks, -free, fits
}

// bestFit scores as in the FGD paper: CPU and GPU left count equally, against a
// node of 128 cores and 8 GPUs, in whole points out of 100.
func bestFit(n *placement.Node, r *placement.Request) ([]placement.Pick, float64, bool) {
	picks, fits := pickInTurn(n, r, true)
	if !fits {
		return nil, 0, false
	}
	after := n.With(r, picks)
	left := float64(after.Free.MilliCPU)/128_000 + float64(after.FreeGPU())/(8*placement.Whole)
	return picks, math.Ceil(50 * left), true
}

// pickInTurn takes each device from the first GPU with room, or the fullest.
// The places of one profile never overlap, so no pick spoils a later one.
func pickInTurn(n *placement.Node, r *placement.Request, fullest bool) ([]placement.Pick, bool) {
	var picks []placement.Pick
	for _, need := range r.Needs {
		gpus := n.GPUs
		for range need.Count {
			best := placement.Pick{GPU: -1}
			for i, g := range gpus {
				offer := need.Selector.Offer(g.Hardware)
				usable := g.Usable(offer)
				if usable == 0 || best.GPU >= 0 && (!fullest || g.Free() >= gpus[best.GPU].Free()) {
					continue
				}
				device := lowestPlaced(usable)
				if pick := (placement.Pick{GPU: i, Device: device, Amounts: offer.AmountsOf(device)}); !slices.Contains(picks, pick) {
					best = pick
				}
			}
			if best.GPU < 0 {
				return nil, false
			}
			if picks = append(picks, best); len(picks) < need.Count {
				gpus = n.With(r, picks).GPUs
			}
		}
	}
	return picks, true
}

// lowestPlaced is the first by name: of partitions, the one at the lowest slice.
func lowestPlaced(devices placement.DeviceSet) int {
	best := -1
	for device := range devices.All() {
		if best < 0 || h100Partitions[device-firstPartition].Start < h100Partitions[best-firstPartition].Start {
			best = device
		}
	}
	return best
}
