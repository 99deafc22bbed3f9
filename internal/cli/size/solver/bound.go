package solver

import (
	"cmp"
	"math"
	"slices"
)

const (
	maxPriceRounds = 300
	// These bound the search for one cheapest cover, while prices move and once they have settled.
	quickNodes, finalNodes = 2_000, 200_000
	stepsPerNode           = 10
)

// prices has one for each limit, and they add up to 1. No pattern then costs more
// than 1, so the services' cheapest covers cost no more than the GPUs of any plan.
type prices []float64

// costs returns the price of a replica of each size.
func (ls limits) costs(p prices) []float64 {
	costs := make([]float64, len(ls[0].weights))
	for i, l := range ls {
		for size, weight := range l.weights {
			costs[size] += p[i] * float64(weight) / float64(l.capacity)
		}
	}
	return costs
}

// relaxation is the best plan if a service may have a mix of covers, and GPUs a fraction.
type relaxation struct {
	// bound is the sum of least, which has no more than each service's cheapest cover at these prices.
	bound  float64
	least  []float64
	prices prices
	// tried are the prices on the way there.
	tried []prices
	// mixes has each service's mean replicas of each size.
	mixes [][]float64
}

// relax generates columns: the cheapest plan at some prices joins the mix, which gives the next prices.
func (s *solver) relax() {
	t := newTableau(len(s.limits))
	var plans [][]Counts
	next, scale := prices(normalised(slices.Repeat([]float64{1}, len(s.limits)))), 0.0
	for len(plans) < maxPriceRounds {
		plan := s.cheapestPlan(next, quickNodes)
		scale = cmp.Or(scale, float64(s.gpus))
		load := make([]float64, len(s.limits))
		for i, used := range s.limits.usage(plan...) {
			load[i] = float64(used) / float64(s.limits[i].capacity) / scale
		}
		if len(plans) > 0 && (dot(next, load) > t.load()-tolerance/scale || s.spent() || s.steps > Steps/2) {
			break
		}
		plans, s.tried = append(plans, plan), append(s.tried, next)
		t.add(load)
		next = t.prices()
	}
	s.cheapestPlan(s.prices, max(quickNodes, min(finalNodes, Steps/10/stepsPerNode/len(s.services))))

	mix := t.mix()
	for service := range s.services {
		mean := make([]float64, len(s.services[service].Rates))
		for i, plan := range plans {
			for size, count := range plan[service] {
				mean[size] += mix[i] * float64(count)
			}
		}
		s.mixes = append(s.mixes, mean)
	}
}

// cheapestPlan also keeps the plan and its bound, if they are the best so far.
func (s *solver) cheapestPlan(p prices, nodes int) []Counts {
	costs := s.limits.costs(p)
	plan, least, bound := make([]Counts, len(s.services)), make([]float64, len(s.services)), 0.0
	for i, service := range s.services {
		plan[i], least[i] = s.cheapestCover(service, costs, nodes)
		bound += least[i]
	}
	if bound > s.bound {
		s.bound, s.least, s.prices = bound, least, p
	}
	s.offer(plan)
	return plan
}

// byValue lists a service's sizes, the one with the cheapest request first.
func (s Service) byValue(costs []float64) []int {
	sizes := s.sizes()
	slices.SortStableFunc(sizes, func(a, b int) int {
		return cmp.Or(cmp.Compare(costs[a]/s.Rates[a], costs[b]/s.Rates[b]), cmp.Compare(s.Rates[b], s.Rates[a]))
	})
	return sizes
}

// cheapestCover solves a knapsack problem by branch and bound. No cover costs
// less than least, which is the cost of the one returned unless the nodes ran out.
func (s *solver) cheapestCover(service Service, costs []float64, nodes int) (best Counts, least float64) {
	if service.OneSize {
		best = slices.MinFunc(service.unmixed(), func(a, b Counts) int { return cmp.Compare(dot(costs, a), dot(costs, b)) })
		return best, dot(costs, best)
	}
	sizes := service.byValue(costs)
	most := service.mostWorthHaving(sizes, costs)
	counts := make(Counts, len(costs))
	least, gaveUp := math.Inf(1), false
	var try func(rest []int, lacks, cost float64) (promising bool)
	try = func(rest []int, lacks, cost float64) bool {
		s.steps += stepsPerNode
		nodes--
		if lacks <= 0 {
			if cost < least {
				best, least = slices.Clone(counts), cost
			}
			return true
		}
		if len(rest) == 0 || cost+lacks/service.Rates[rest[0]]*costs[rest[0]] >= least {
			return false
		}
		if gaveUp = gaveUp || nodes < 0 && best != nil; gaveUp {
			return false
		}
		// Each replica fewer leaves more to dearer sizes, so the first count without promise is the last.
		size := rest[0]
		for n := min(most[size], service.replicas(size, lacks)); n >= 0; n-- {
			counts[size] = n
			if !try(rest[1:], lacks-float64(n)*service.Rates[size], cost+float64(n)*costs[size]) {
				break
			}
		}
		counts[size] = 0
		return true
	}
	need := service.lacks(nil)
	try(sizes, need, 0)
	if gaveUp {
		least = need / service.Rates[sizes[0]] * costs[sizes[0]]
	}
	return best, least
}

// mostWorthHaving stops a size short of the count that the first size replaces at no more cost.
func (s Service) mostWorthHaving(sizes []int, costs []float64) Counts {
	const countsTried = 8
	most, first := slices.Repeat(Counts{MaxReplicas}, len(costs)), sizes[0]
	if s.replicas(first, s.Need) > MaxReplicas {
		return most
	}
	for _, size := range sizes[1:] {
		for n := countsTried; n > 0; n-- {
			if math.Ceil(float64(n)*s.Rates[size]/s.Rates[first])*costs[first] <= float64(n)*costs[size]*(1+1e-12) {
				most[size] = n - 1
			}
		}
	}
	return most
}
