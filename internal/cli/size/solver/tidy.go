package solver

import (
	"cmp"
	"slices"
)

const maxTidyPasses = 8

// tidy gives one service after another the simplest cover that fits beside the others.
func (s *solver) tidy(p Problem) {
	free := s.limits.usage(s.best...)
	for i, l := range s.limits {
		free[i] = s.gpus*l.capacity - free[i]
	}
	most := s.gpus * maxPerGPU(p.Patterns)
	for pass, changed := 0, true; changed && pass < maxTidyPasses; pass++ {
		changed = false
		for i, service := range p.Services {
			if s.ctx.Err() != nil {
				return
			}
			free = sum(free, s.limits.usage(s.best[i]))
			best := service.trimmed(s.best[i])
			service.simpleCovers(most, func(cover Counts) {
				if service.compare(cover, best, p.Room) < 0 && within(s.limits.usage(cover), free) {
					best = slices.Clone(cover)
				}
			})
			changed, s.best[i] = changed || !slices.Equal(best, s.best[i]), best
			for l, used := range s.limits.usage(best) {
				free[l] -= used
			}
		}
	}
	// A search that was cut short may have left more room than it knew.
	s.offer(s.best)
}

func maxPerGPU(patterns []Counts) (most int) {
	for _, pattern := range patterns {
		most = max(most, slices.Max(pattern))
	}
	return most
}

// compare puts first the cover with fewer sizes, then that which takes less room, then that with fewer replicas.
func (s Service) compare(a, b Counts, room []int) int {
	sizes, replicas := 0, 0
	for size := range a {
		sizes += min(a[size], 1) - min(b[size], 1)
		replicas += a[size] - b[size]
	}
	return cmp.Or(sizes, dot(room, a)-dot(room, b), replicas, cmp.Compare(s.lacks(a), s.lacks(b)))
}

// trimmed returns a cover without the replicas that it can spare.
func (s Service) trimmed(cover Counts) Counts {
	cover = slices.Clone(cover)
	for size, count := range cover {
		if count > 0 {
			cover[size] = 0
			cover[size] = min(count, s.replicas(size, s.lacks(cover)))
		}
	}
	return cover
}

// simpleCovers visits those of one or two sizes, with at most so many replicas of the faster.
func (s Service) simpleCovers(most int, visit func(Counts)) {
	sizes, cover := s.sizes(), make(Counts, len(s.Rates))
	slices.SortStableFunc(sizes, func(a, b int) int { return cmp.Compare(s.Rates[b], s.Rates[a]) })
	need := s.lacks(nil)
	for i, fast := range sizes {
		enough := s.replicas(fast, need)
		if cover[fast] = enough; enough <= MaxReplicas {
			visit(cover)
		}
		for _, slow := range sizes[i+1:] {
			for n := 1; n < enough && n <= most; n++ {
				cover[fast], cover[slow] = n, s.replicas(slow, need-float64(n)*s.Rates[fast])
				if cover[slow] <= MaxReplicas {
					visit(cover)
				}
			}
			cover[slow] = 0
		}
		cover[fast] = 0
	}
}
