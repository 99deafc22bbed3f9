package plan

import (
	"cmp"
	"context"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// A pool of one size gets as many rounds as simulate so many jobs under each
// tactic, within bounds. Counting work instead of time makes a plan repeatable.
const (
	jobsPerTactic = 2000
	mostRounds    = 20
)

// tactics are the first guesses: least slack, earliest deadline, and least
// slack with large jobs moved up, each with and without overtaking.
func (p *problem) tactics() (tactics []tactic) {
	for _, depth := range []int{overtakeDepth, 0} {
		for _, rank := range []func(job) seconds{
			job.latestStart,
			func(j job) seconds { return j.deadline },
			func(j job) seconds {
				return j.latestStart() - j.runtime*seconds(j.demand())/placement.Whole
			},
		} {
			t := tactic{depth: depth}
			for _, j := range p.jobs {
				t.rank, t.notBefore = append(t.rank, rank(j)), append(t.notBefore, j.ready)
			}
			tactics = append(tactics, t)
		}
	}
	return tactics
}

// solve returns the first schedule in which no job that runs is late, or else
// the one with the fewest late jobs, and of those the least delay. A caller
// that has no use for a late schedule gets a quicker answer.
func (p *problem) solve(ctx context.Context, onTimeOnly bool) (best schedule, onTime bool, err error) {
	var lowest []seconds
	tactics := p.tactics()
	if onTimeOnly && len(p.fitting) < len(p.jobs) {
		return nil, false, nil
	}
	for left := max(1, min(mostRounds, jobsPerTactic/len(p.jobs))); left > 0; left-- {
		for _, t := range tactics {
			if err := ctx.Err(); err != nil {
				return nil, false, err
			}
			s := p.simulate(t, onTimeOnly && left == 1)
			if s == nil {
				continue
			}
			late, delay := p.favourLateJobs(t, s)
			if late == 0 {
				return s, len(p.fitting) == len(p.jobs), nil
			}
			if score := []seconds{late, delay}; best == nil || slices.Compare(score, lowest) < 0 {
				best, lowest = s, score
			}
		}
	}
	return best, false, nil
}

// favourLateJobs counts the late jobs, and changes the tactic in their favour: each moves
// up the queue, and one job that got in before it and can afford to wait does.
func (p *problem) favourLateJobs(t tactic, s schedule) (late, delay seconds) {
	for _, i := range p.fitting {
		j := p.jobs[i]
		if s[i].end <= j.deadline {
			continue
		}
		late, delay = late+1, delay+s[i].end-j.deadline
		t.rank[i] -= s[i].end - j.deadline
		t.notBefore[i] = j.ready
		blocker, latest := -1, j.ready+j.runtime-1
		for _, other := range p.fitting {
			if t.notBefore[other] < j.ready && s[other].start < j.ready && s[other].end > j.ready && p.jobs[other].latestStart() > latest {
				blocker, latest = other, p.jobs[other].latestStart()
			}
		}
		if blocker >= 0 {
			t.notBefore[blocker], t.rank[blocker] = j.ready, max(t.rank[blocker], t.rank[i]+1)
		}
	}
	return late, delay
}

// lowerBound is a number of GPUs below which no schedule exists: the jobs that
// lie within a stretch of time must fit in it, and so must any one job.
func lowerBound(jobs []job) int {
	byDeadline := slices.SortedFunc(slices.Values(jobs), func(a, b job) int { return cmp.Compare(a.deadline, b.deadline) })
	least := 1
	for _, from := range jobs {
		least = max(least, (from.demand()+placement.Whole-1)/placement.Whole)
		var work int64
		for _, j := range byDeadline {
			if j.ready >= from.ready {
				work += j.runtime * int64(j.demand())
				perGPU := (j.deadline - from.ready) * placement.Whole
				least = max(least, int((work+perGPU-1)/perGPU))
			}
		}
	}
	return least
}

// fewest looks for the smallest pool, from least to most GPUs, on which solve
// meets every deadline. It takes growing steps up, and then halves the gap.
func fewest(ctx context.Context, jobs []job, pool *Pool, least, most int) (gpus int, found schedule, err error) {
	for step := 1; least <= most; step *= 2 {
		size := (least + most) / 2
		if found == nil {
			size = min(most, least+step-1)
		}
		s, onTime, err := newProblem(jobs, pool, size).solve(ctx, true)
		switch {
		case err != nil:
			return 0, nil, err
		case onTime:
			gpus, found, most = size, s, size-1
		default:
			least = size + 1
		}
	}
	return gpus, found, nil
}
