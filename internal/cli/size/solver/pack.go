package solver

import (
	"cmp"
	"slices"
)

// Group is a number of GPUs that run the same.
type Group struct {
	Count int
	// Pattern is an index of the problem's.
	Pattern int
	// Services has, for each size, the service of each of one GPU's replicas.
	Services [][]int
}

// pack cuts the best plan into few groups. Each time it takes the group that
// holds the most, of those that leave a rest within the limits of the other GPUs.
func (s *solver) pack(p Problem) (groups []Group) {
	left := make([][]int, len(p.Room))
	for _, cover := range s.best {
		for size, count := range cover {
			left[size] = append(left[size], count)
		}
	}
	usages, taken := make([][]int, len(p.Patterns)), make([]int, len(p.Patterns))
	for i, pattern := range p.Patterns {
		usages[i] = s.limits.usage(pattern)
	}
	used, perGPU := s.limits.usage(s.best...), maxPerGPU(p.Patterns)
	for gpus := s.gpus; slices.Max(used) > 0; {
		seats := make([][]seat, len(left))
		for size := range left {
			seats[size] = seatsOf(left[size], perGPU)
		}
		var best Group
		for i, pattern := range p.Patterns {
			count := s.limits.repeats(usages[i], used, gpus)
			for size, n := range pattern {
				if n > 0 {
					count = min(count, seats[size][n-1].gpus)
				}
			}
			// Of equal groups, one that is cut as another is makes for a simpler policy.
			if cmp.Or(count*dot(p.Room, pattern)-best.Count*dot(p.Room, p.Patterns[best.Pattern]), taken[i]-taken[best.Pattern]) > 0 && count > 0 {
				best = Group{Count: count, Pattern: i}
			}
		}
		if best.Count == 0 {
			// On this board the limits promise more than its patterns keep.
			gpus++
			continue
		}
		best.Services = make([][]int, len(left))
		for size, n := range p.Patterns[best.Pattern] {
			for _, seat := range seats[size][:n] {
				best.Services[size] = append(best.Services[size], seat.service)
				left[size][seat.service] -= best.Count
			}
			slices.Sort(best.Services[size])
		}
		for l := range used {
			used[l] -= best.Count * usages[best.Pattern][l]
		}
		groups, gpus = append(groups, best), gpus-best.Count
		taken[best.Pattern]++
	}
	return groups
}

// repeats returns how many of the GPUs can have a pattern's usage, if the others must hold the rest of what is used.
func (ls limits) repeats(pattern, used []int, gpus int) int {
	count := gpus
	for i, l := range ls {
		if waste := l.capacity - pattern[i]; waste > 0 {
			count = min(count, (gpus*l.capacity-used[i])/waste)
		}
	}
	return count
}

// A seat is one replica on each GPU of a group, and the most GPUs on which its service can fill it.
type seat struct{ service, gpus int }

// seatsOf hands out the seats of one size so that the last can be filled most often, as D'Hondt's method does.
func seatsOf(replicas []int, count int) []seat {
	seats, held := make([]seat, count), make([]int, len(replicas))
	for i := range seats {
		for service, n := range replicas {
			if n > seats[i].gpus && n/(held[service]+1) > seats[i].gpus {
				seats[i] = seat{service, n / (held[service] + 1)}
			}
		}
		held[seats[i].service]++
	}
	return seats
}
