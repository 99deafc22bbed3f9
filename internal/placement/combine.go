package placement

import (
	"cmp"
	"math"
	"slices"
)

// combiner finds several devices at once. GPUs do not constrain each other, so
// it works out what each can give alone and then adds those up, where trying
// sets of devices across the node would take exponential time.
//
// A tally says how many devices each need has got, as one number whose digits
// are those counts.
type combiner struct {
	needs []Need
	cost  func(GPU) float64
	// sums[a][b] is the tally of both, or -1 if that overfills a need.
	sums  [][]int
	known map[situation][]outcome
	// steps[i][t] is the cheapest way to reach tally t with a node's first i GPUs.
	steps []step
}

type step struct {
	cost  float64
	from  int
	picks []Pick
}

func newCombiner(needs []Need, cost func(GPU) float64) *combiner {
	return &combiner{needs: needs, cost: cost, sums: sumsOf(needs), known: map[situation][]outcome{}}
}

// situation is equal for GPUs that can give the same.
type situation struct {
	layout *layout
	taken  Amounts
	offers [maxNeeds]DeviceSet
}

// outcome is the cheapest way for one GPU to give a tally.
type outcome struct {
	tally int
	cost  float64
	picks []Pick
}

// combine returns the picks on some of a node's GPUs whose own costs add up to least.
func (c *combiner) combine(n *Node, gpus []int) ([]Pick, bool) {
	tallies := len(c.sums)
	c.steps = c.steps[:0]
	for range (len(gpus) + 1) * tallies {
		c.steps = append(c.steps, step{cost: math.Inf(1)})
	}
	steps := c.steps
	steps[0].cost = 0
	for i, index := range gpus {
		before, after := steps[i*tallies:], steps[(i+1)*tallies:]
		for _, o := range c.outcomes(n.GPUs[index]) {
			for from, to := range c.sums[o.tally] {
				if to >= 0 && before[from].cost+o.cost < after[to].cost-tie {
					after[to] = step{cost: before[from].cost + o.cost, from: from, picks: o.picks}
				}
			}
		}
	}
	if math.IsInf(steps[len(steps)-1].cost, 1) {
		return nil, false
	}
	var picks []Pick
	tally := tallies - 1
	for i, index := range slices.Backward(gpus) {
		last := steps[(i+1)*tallies+tally]
		for _, pick := range last.picks {
			pick.GPU = index
			picks = append(picks, pick)
		}
		tally = last.from
	}
	slices.SortFunc(picks, func(a, b Pick) int {
		return cmp.Or(cmp.Compare(a.Need, b.Need), cmp.Compare(a.GPU, b.GPU), cmp.Compare(a.Device, b.Device))
	})
	return picks, true
}

// outcomes starts with giving nothing.
func (c *combiner) outcomes(g GPU) []outcome {
	at := situation{layout: g.layout, taken: g.taken}
	for i, need := range c.needs {
		at.offers[i] = need.Selector.Offer(g.Card).Devices
	}
	if outcomes, known := c.known[at]; known {
		return outcomes
	}
	var outcomes []outcome
	before := c.cost(g)
	for _, w := range c.ways(g) {
		o := outcome{tally: w.tally, cost: c.cost(w.gpu) - before, picks: w.picks}
		i := slices.IndexFunc(outcomes, func(other outcome) bool { return other.tally == o.tally })
		if i < 0 {
			outcomes = append(outcomes, o)
		} else if o.cost < outcomes[i].cost-tie {
			outcomes[i] = o
		}
	}
	c.known[at] = outcomes
	return outcomes
}

// state is a GPU after it has given a tally.
type state struct {
	gpu   GPU
	tally int
}

type way struct {
	state
	picks []Pick
}

// ways lists every state that a GPU can reach, each once.
func (c *combiner) ways(g GPU) []way {
	ways := []way{{state: state{gpu: g}}}
	seen := map[state]bool{}
	digit := 1
	for n, need := range c.needs {
		offer := need.Selector.Offer(g.Card)
		for device := range g.Usable(offer).All() {
			// Only ways found before this device grow by it, so a need takes it once.
			for _, w := range ways {
				if c.sums[digit][w.tally] < 0 || !w.gpu.Usable(offer).Has(device) {
					continue
				}
				pick := Pick{Need: n, Device: device, Amounts: offer.AmountsOf(device)}
				next := state{gpu: w.gpu.With(device, pick.Amounts), tally: w.tally + digit}
				if !seen[next] {
					seen[next] = true
					ways = append(ways, way{state: next, picks: append(slices.Clip(w.picks), pick)})
				}
			}
		}
		digit *= need.Count + 1
	}
	return ways
}

func sumsOf(needs []Need) [][]int {
	tallies := 1
	for _, need := range needs {
		tallies *= need.Count + 1
	}
	sums := make([][]int, tallies)
	for a := range sums {
		sums[a] = make([]int, tallies)
		for b := range sums[a] {
			sums[a][b] = a + b
			restA, restB := a, b
			for _, need := range needs {
				base := need.Count + 1
				if restA%base+restB%base >= base {
					sums[a][b] = -1
				}
				restA, restB = restA/base, restB/base
			}
		}
	}
	return sums
}
