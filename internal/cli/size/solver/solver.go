// Package solver finds the fewest GPUs on which every service gets its rate. It
// knows sizes and services only by their indexes.
//
// A board's patterns reduce to a few linear limits (limits.go). Prices on those
// limits give a lower bound (bound.go), and guide a search that gives each
// service in turn one cover: replicas that reach its rate (search.go). The
// search widens until it meets the bound, has tried everything, or has used its
// steps. The plan is then made simpler (tidy.go) and cut into GPUs (pack.go).
package solver

import (
	"context"
	"math"
	"slices"
)

const (
	// MaxReplicas bounds a service's replicas of one size. The caller must see to it that some size needs no more.
	MaxReplicas = 200_000
	// Steps bounds the search. One is about an operation on a vector's element.
	Steps = 1_200_000_000
	// maxEffort bounds its memory.
	maxEffort = 12
	// tolerance, in GPUs, is far above the rounding errors of a bound.
	tolerance = 1e-6
)

// Counts has a number of replicas for each size.
type Counts []int

// Problem is a board and the services to run on it.
type Problem struct {
	// Patterns lists all that fits on one GPU, but for nothing at all.
	Patterns []Counts
	// Room is how much of a GPU each size takes.
	Room     []int
	Services []Service
}

// Service needs a rate above 0.
type Service struct {
	Need float64
	// Rates has one replica's at each size, and 0 where it cannot run.
	Rates []float64
	// OneSize allows no cover that mixes sizes.
	OneSize bool
}

// Solution is a plan, and a number of GPUs below which there is none.
type Solution struct {
	Groups     []Group
	LowerBound int
}

// Solve tells progress how many of its Steps it has used. It mostly needs few of them.
func Solve(ctx context.Context, p Problem, progress func(steps int)) (Solution, error) {
	if len(p.Services) == 0 {
		return Solution{}, ctx.Err()
	}
	s := &solver{limits: limitsOf(p.Patterns), meter: meter{ctx: ctx, progress: progress}}
	for _, service := range p.Services {
		s.services = append(s.services, s.limits.withoutOutdone(service))
	}
	s.relax()
	lower := int(math.Ceil(s.bound - tolerance))
	for effort := 1; effort <= maxEffort && s.gpus > lower && !s.spent(); effort++ {
		if s.search(effort) {
			lower = s.gpus
		}
	}
	s.tidy(p)
	if err := ctx.Err(); err != nil {
		return Solution{}, err
	}
	return Solution{Groups: s.pack(p), LowerBound: lower}, nil
}

type solver struct {
	meter
	relaxation
	limits   limits
	services []Service
	// best has each service's cover in the best plan so far, which takes that many gpus.
	best []Counts
	gpus int
}

// offer keeps a plan if it is the best so far.
func (s *solver) offer(plan []Counts) {
	if gpus := s.limits.gpus(s.limits.usage(plan...)); s.best == nil || gpus < s.gpus {
		s.best, s.gpus = slices.Clone(plan), gpus
	}
}

// meter bounds work by steps, so that the answer does not depend on the machine.
type meter struct {
	ctx             context.Context
	progress        func(steps int)
	steps, reported int
	cancelled       bool
}

func (m *meter) spent() bool {
	if m.steps-m.reported > Steps/1000 {
		m.reported, m.cancelled = m.steps, m.ctx.Err() != nil
		m.progress(min(m.steps, Steps))
	}
	return m.cancelled || m.steps > Steps
}

// lacks returns the rate that is still to find, which is not above 0 for a cover.
// It forgives rounding, by which three times 0.7 is below 2.1.
func (s Service) lacks(counts Counts) float64 {
	return s.Need*(1-1e-12) - dot(s.Rates, counts)
}

// replicas returns how many of a size give a rate, or one more than MaxReplicas.
func (s Service) replicas(size int, rate float64) int {
	n := max(0, math.Ceil(rate/s.Rates[size]))
	if rate-n*s.Rates[size] > 0 {
		n++ // The division rounded down.
	}
	return int(min(n, MaxReplicas+1))
}

// unmixed lists the covers that have one size.
func (s Service) unmixed() (covers []Counts) {
	for _, size := range s.sizes() {
		cover := make(Counts, len(s.Rates))
		if cover[size] = s.replicas(size, s.lacks(nil)); cover[size] <= MaxReplicas {
			covers = append(covers, cover)
		}
	}
	return covers
}

// sizes lists those at which the service can run.
func (s Service) sizes() (sizes []int) {
	for size, rate := range s.Rates {
		if rate > 0 {
			sizes = append(sizes, size)
		}
	}
	return sizes
}

func dot[A, B int | float64](a []A, b []B) (sum A) {
	for i, value := range b {
		sum += a[i] * A(value)
	}
	return sum
}
