package solver

import (
	"cmp"
	"math"
	"slices"
)

// stage is one service's turn in the search.
type stage struct {
	service int
	covers  []entry[Counts]
	// extras has each cover's cost above the cheapest, at each of the search's prices.
	extras [][]float64
	// later is what the following stages use in the relaxation.
	later []float64
}

// choice is a plan for the stages so far.
type choice struct {
	before *choice
	cover  int
	// bounds has, at each of the search's prices, the least that a whole plan from here costs.
	bounds []float64
}

// search looks for a plan with fewer GPUs than the best. It goes through the
// services, and keeps the most promising plans for those so far: twice as many
// for each step of effort. It says whether it has proven that the best plan is.
func (s *solver) search(effort int) (proven bool) {
	stages, proven := make([]stage, len(s.services)), true
	for i := range stages {
		covers, complete := s.covers(i, effort)
		if len(covers) == 0 {
			return complete && !s.spent()
		}
		stages[i], proven = stage{service: i, covers: covers}, proven && complete
	}
	// Services with many covers go last, where they can fill what the others leave.
	slices.SortStableFunc(stages, func(a, b stage) int { return cmp.Compare(len(a.covers), len(b.covers)) })
	plans := []entry[choice]{{usage: make([]int, len(s.limits)), value: choice{bounds: s.price(stages)}}}
	for _, stage := range stages {
		next := newShortlist[choice](&s.meter, 4<<effort)
		for _, plan := range plans {
			s.extend(plan, stage, next)
		}
		plans = next.sift()
		if proven = proven && next.complete() && !s.spent(); len(plans) == 0 {
			return proven
		}
		for i := range plans {
			c := &plans[i].value
			c.bounds = sum(c.before.bounds, stage.extras[c.cover])
		}
		for _, plan := range plans {
			plan.value.before.bounds = nil
		}
	}
	found, c := make([]Counts, len(stages)), &plans[0].value
	for _, stage := range slices.Backward(stages) {
		found[stage.service], c = stage.covers[c.cover].value, c.before
	}
	s.offer(found)
	return proven
}

// extend adds to a list the plan with each of a stage's covers.
func (s *solver) extend(plan entry[choice], stage stage, list *shortlist[choice]) {
	most, before := float64(s.gpus-1)+tolerance, new(plan.value)
	usage := make([]int, len(plan.usage))
covers:
	for i, extras := range stage.extras {
		if s.spent() {
			return
		}
		bound := 0.0
		for p, extra := range extras {
			if cost := before.bounds[p] + extra; cost > bound {
				if bound = cost; bound > most || bound*(1+strayWeight) > list.cutoff {
					s.steps += p + stepsPerNode
					continue covers
				}
			}
		}
		s.steps += len(extras) + 4*len(usage)
		for l, used := range stage.covers[i].usage {
			usage[l] = plan.usage[l] + used
		}
		if rank := bound + strayWeight*s.limits.fullest(usage, stage.later, 1); rank < list.cutoff {
			list.add(rank, slices.Clone(usage), choice{before: before, cover: i})
		}
	}
}

// price completes the stages, and returns the cost of the cheapest plan at each of the search's prices.
func (s *solver) price(stages []stage) []float64 {
	var costs [][]float64
	for _, p := range s.searchPrices() {
		costs = append(costs, s.limits.costs(p))
	}
	bounds, later := make([]float64, len(costs)), make([]float64, len(s.limits))
	for i := range slices.Backward(stages) {
		stage := &stages[i]
		stage.later, later = later, sum(later, s.mixedUsage(stage.service))
		least := slices.Repeat([]float64{math.Inf(1)}, len(costs))
		for _, cover := range stage.covers {
			extras := make([]float64, len(costs))
			for p := range costs {
				extras[p] = dot(costs[p], cover.value)
				least[p] = min(least[p], extras[p])
			}
			stage.extras = append(stage.extras, extras)
			s.steps += 2 * len(costs) * len(cover.value)
		}
		for _, extras := range stage.extras {
			for p := range extras {
				extras[p] -= least[p]
			}
		}
		bounds = sum(bounds, least)
	}
	return bounds
}

// searchPrices are the relaxation's, the last few before them, and some on the
// way from there to each single limit. Those of a single limit make the last stage exact.
func (s *solver) searchPrices() []prices {
	const recent = 16
	all := append([]prices{s.prices}, s.tried[max(0, len(s.tried)-recent):]...)
	for _, part := range []float64{0.1, 0.4, 1} {
		for toward := range s.limits {
			p := make(prices, len(s.limits))
			for i := range p {
				p[i] = (1 - part) * s.prices[i]
			}
			p[toward] += part
			all = append(all, p)
		}
	}
	return all
}

func sum[T int | float64](a, b []T) []T {
	total := slices.Clone(a)
	for i, value := range b {
		total[i] += value
	}
	return total
}
