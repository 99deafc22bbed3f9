package placement

import "slices"

// combiner finds several devices at once. GPUs do not constrain each other, so
// it works out what each can give alone and then adds those up, where trying
// sets of devices across the node would take exponential time.
//
// A tally says how many devices each lot has got, as one number whose digits
// are those counts.
type combiner struct {
	lots   []lot
	waste  func(GPUState) float64
	giveUp func() bool
	// sums[a][b] is the tally of both, or -1 if that overfills a lot.
	sums  [][]int
	known map[situation][]outcome
	// steps[i][t] is the cheapest way to reach tally t with a node's first i GPUs.
	steps []step
}

type step struct {
	cost  Cost
	from  int
	picks []Pick
}

func newCombiner(needs []Need, waste func(GPUState) float64, giveUp func() bool) *combiner {
	lots := lotsOf(needs)
	return &combiner{lots: lots, waste: waste, giveUp: giveUp, sums: sumsOf(lots), known: map[situation][]outcome{}}
}

// situation is equal for GPUs that can give the same.
type situation struct {
	layout *layout
	taken  Amounts
	offers [maxKinds]DeviceSet
}

// outcome is the cheapest way for one GPU to give a tally.
type outcome struct {
	tally int
	cost  Cost
	picks []Pick
}

// combine returns the picks on some of a node's GPUs whose own costs add up to least.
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
	deal(c.lots, picks)
	return picks, true
}

// outcomes starts with giving nothing.
func (c *combiner) outcomes(g GPUState) []outcome {
	at := situation{layout: g.layout, taken: g.taken}
	for i, l := range c.lots {
		at.offers[i] = l.Selector.Offer(g.Hardware).Devices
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
	for n, l := range c.lots {
		offer := l.Selector.Offer(g.Hardware)
		for device := range g.Usable(offer).All() {
			pick := Pick{Need: n, Device: device, Amounts: offer.AmountsOf(device)}
			turns := 1
			if g.Board.shareable.Has(device) {
				turns = len(l.needs)
			}
			for turn := 0; turn < turns && !c.giveUp(); turn++ {
				// Only ways found before this turn grow by it, so a need takes the device once.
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
		digit *= l.devices() + 1
	}
	return ways
}

func sumsOf(lots []lot) [][]int {
	tallies := talliesOf(lots)
	sums := make([][]int, tallies)
	for a := range sums {
		sums[a] = make([]int, tallies)
		for b := range sums[a] {
			sums[a][b] = a + b
			restA, restB := a, b
			for _, l := range lots {
				base := l.devices() + 1
				if restA%base+restB%base >= base {
					sums[a][b] = -1
				}
				restA, restB = restA/base, restB/base
			}
		}
	}
	return sums
}
