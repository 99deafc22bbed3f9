package solver

import (
	"math"
	"slices"
)

// strayWeight is how much a rank counts straying from the relaxation, beside a bound.
const strayWeight = 0.1

// covers lists a service's that may be part of a plan with fewer GPUs than the
// best. At a low effort they are only a few, near its mix in the relaxation.
func (s *solver) covers(index, effort int) (covers []entry[Counts], complete bool) {
	service, costs := s.services[index], s.limits.costs(s.prices)
	if service.OneSize {
		for _, cover := range service.unmixed() {
			covers = append(covers, entry[Counts]{usage: s.limits.usage(cover), value: cover})
		}
		return covers, true
	}
	most := s.least[index] + float64(s.gpus-1) - s.bound + tolerance
	mixed := s.mixedUsage(index)

	floor := make(Counts, len(costs))
	for size, mean := range s.mixes[index] {
		floor[size] = max(0, int(mean)-effort*effort)
	}
	counts, sizes := slices.Clone(floor), service.byValue(costs)
	perRequest := costs[sizes[0]] / service.Rates[sizes[0]]
	list, nodes := newShortlist[Counts](&s.meter, 8<<effort), 4000<<(2*effort)

	var try func(rest []int, lacks, cost float64)
	try = func(rest []int, lacks, cost float64) {
		s.steps += stepsPerNode
		nodes--
		switch {
		case cost+max(0, lacks)*perRequest > min(most, list.cutoff):
		case lacks <= 0:
			if slices.ContainsFunc(sizes, func(size int) bool { return counts[size] > floor[size] && service.Rates[size] <= -lacks }) {
				return
			}
			s.steps += len(s.limits) * len(counts)
			usage := s.limits.usage(counts)
			if rank := cost + strayWeight*s.limits.fullest(usage, mixed, -1); rank < list.cutoff && s.limits.gpus(usage) < s.gpus {
				list.add(rank, usage, slices.Clone(counts))
			}
		case len(rest) > 0:
			size := rest[len(rest)-1]
			n, enough := 0, service.replicas(size, lacks)
			if len(rest) == 1 {
				n = enough
			}
			for ; n <= min(enough, MaxReplicas) && nodes >= 0 && !s.spent(); n++ {
				left, paid := lacks-float64(n)*service.Rates[size], cost+float64(n)*costs[size]
				if paid+left*perRequest > min(most, list.cutoff) {
					break
				}
				counts[size] = floor[size] + n
				try(rest[:len(rest)-1], left, paid)
			}
			counts[size] = floor[size]
		}
	}
	try(sizes, service.lacks(floor), dot(costs, floor))
	covers = list.sift()
	return covers, list.complete() && nodes >= 0 && slices.Max(floor) == 0
}

// mixedUsage returns what a service takes of each limit in the relaxation.
func (s *solver) mixedUsage(index int) []float64 {
	usage := make([]float64, len(s.limits))
	for i, l := range s.limits {
		usage[i] = dot(s.mixes[index], l.weights)
	}
	return usage
}

// fullest returns the GPUs, with their fraction, for a usage plus a multiple of another.
func (ls limits) fullest(usage []int, other []float64, times float64) float64 {
	gpus := math.Inf(-1)
	for i, l := range ls {
		if load := (float64(usage[i]) + times*other[i]) / float64(l.capacity); load > gpus {
			gpus = load
		}
	}
	return gpus
}
