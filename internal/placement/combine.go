package placement

import "slices"

// combiner serves a request for several devices. Trying every set of devices on
// a node would take exponential time. But GPUs do not constrain each other, so it
// lists what each GPU can give alone, and combines those by dynamic programming.
//
// A tally says how many devices each group of needs has got so far. It is one
// number, with a digit for each group. For two of A and one of B it is a + 3b, so
// it runs from 0, for nothing, to 5, for the whole request.
type combiner struct {
	groups []needGroup
	waste  func(GPUState) float64
	giveUp func() bool
	// sums[a][b] is the tally of both, or -1 if that gives a group more than it needs.
	sums  [][]int
	known map[situation][]outcome
	// steps has a row of tallies for each i, with the cheapest way to reach each on a node's first i GPUs.
	steps []step
}

// step is what one GPU adds to the tally, from, that the GPUs before it have given.
type step struct {
	cost  Cost
	from  int
	picks []Pick
}

func newCombiner(needs []Need, waste func(GPUState) float64, giveUp func() bool) *combiner {
	groups := groupNeeds(needs)
	return &combiner{groups: groups, waste: waste, giveUp: giveUp, sums: sumsOf(groups), known: map[situation][]outcome{}}
}

// situation is all that decides what a GPU can give. GPUs that are in the same
// situation share their outcomes, which are thus worked out once.
type situation struct {
	layout *layout
	taken  Amounts
	offers [maxNeedGroups]DeviceSet
}

// outcome is the cheapest way for one GPU to give a tally.
type outcome struct {
	tally int
	cost  Cost
	picks []Pick
}

// combine returns the cheapest picks among some of a node's GPUs. It counts only
// each GPU's own waste; the caller then rates the node as a whole.
func (c *combiner) combine(n *Node, gpus []int) ([]Pick, bool) {
	tallies := len(c.sums)
	c.steps = c.steps[:0]
	for range (len(gpus) + 1) * tallies {
		c.steps = append(c.steps, step{cost: NoRoom})
	}
	steps := c.steps
	steps[0].cost = Cost{}
	for i, index := range gpus {
		before, after := steps[i*tallies:], steps[(i+1)*tallies:]
		for _, o := range c.outcomes(n.GPUs[index]) {
			for from, to := range c.sums[o.tally] {
				if to < 0 || before[from].cost == NoRoom {
					continue
				}
				if cost := (Cost{before[from].cost.Bulk + o.cost.Bulk, before[from].cost.Waste + o.cost.Waste}); cost.beats(after[to].cost) {
					after[to] = step{cost: cost, from: from, picks: o.picks}
				}
			}
		}
	}
	if steps[len(steps)-1].cost == NoRoom {
		return nil, false
	}
	// Walk back from the whole request, and collect what each GPU gave.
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
	assignToNeeds(c.groups, picks)
	return picks, true
}

// outcomes lists each tally that a GPU can give, with its cheapest picks. The
// first is tally 0, which leaves the GPU as it is.
func (c *combiner) outcomes(g GPUState) []outcome {
	at := situation{layout: g.layout, taken: g.taken}
	for i, group := range c.groups {
		at.offers[i] = group.Selector.Offer(g.Hardware).Devices
	}
	if outcomes, known := c.known[at]; known {
		return outcomes
	}
	var outcomes []outcome
	before := c.waste(g)
	for _, w := range c.ways(g) {
		o := outcome{tally: w.tally, cost: Cost{Bulk: w.bulk, Waste: c.waste(w.gpu) - before}, picks: w.picks}
		i := slices.IndexFunc(outcomes, func(other outcome) bool { return other.tally == o.tally })
		if i < 0 {
			outcomes = append(outcomes, o)
		} else if o.cost.beats(outcomes[i].cost) {
			outcomes[i] = o
		}
	}
	c.known[at] = outcomes
	return outcomes
}

// state is a GPU after it has given a tally.
type state struct {
	gpu   GPUState
	tally int
}

// way is a state, and the picks that lead to it.
type way struct {
	state
	bulk  int64
	picks []Pick
}

// ways lists every state that a GPU can reach, each once.
func (c *combiner) ways(g GPUState) []way {
	ways := []way{{state: state{gpu: g}}}
	seen := map[state]bool{}
	digit := 1
	for n, group := range c.groups {
		offer := group.Selector.Offer(g.Hardware)
		for device := range g.Usable(offer).All() {
			pick := Pick{Need: n, Device: device, Amounts: offer.AmountsOf(device)}
			// A device is given once, but a shareable one may serve each need of the group.
			turns := 1
			if g.Board.shareable.Has(device) {
				turns = len(group.needs)
			}
			for turn := 0; turn < turns && !c.giveUp(); turn++ {
				// The range does not see the ways that it appends, so a turn adds the device at most once.
				for _, w := range ways {
					if c.sums[digit][w.tally] < 0 || !w.gpu.Usable(offer).Has(device) {
						continue
					}
					next := state{gpu: w.gpu.With(device, pick.Amounts), tally: w.tally + digit}
					if !seen[next] {
						seen[next] = true
						ways = append(ways, way{state: next, bulk: w.bulk + g.Board.bulk(device, pick.Amounts), picks: append(slices.Clip(w.picks), pick)})
					}
				}
			}
		}
		digit *= group.devices() + 1
	}
	return ways
}

// sumsOf adds up each pair of tallies ahead of time, for combiner.sums.
func sumsOf(groups []needGroup) [][]int {
	tallies := talliesOf(groups)
	sums := make([][]int, tallies)
	for a := range sums {
		sums[a] = make([]int, tallies)
		for b := range sums[a] {
			sums[a][b] = a + b
			restA, restB := a, b
			for _, group := range groups {
				base := group.devices() + 1
				if restA%base+restB%base >= base {
					sums[a][b] = -1
				}
				restA, restB = restA/base, restB/base
			}
		}
	}
	return sums
}
