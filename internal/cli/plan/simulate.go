package plan

import (
	"cmp"
	"math"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

const (
	// overtakeDepth is how many different requests that do not fit a job may overtake at one moment.
	overtakeDepth = 16
	// fewDevices is the most for which placement compares all nodes.
	fewDevices = 4
)

// problem is the jobs on a pool of one size.
type problem struct {
	jobs     []job
	requests []*placement.Request
	gpus     int
	idle     []*placement.Node
	mix      *placement.Mix
	// fitting are the jobs that an idle node can hold. The others never start.
	fitting []int
}

func newProblem(jobs []job, pool *Pool, gpus int) *problem {
	p := &problem{jobs: jobs, requests: pool.requestsOf(jobs), gpus: gpus, idle: pool.resized(gpus)}
	p.mix = mixOf(p.requests, p.idle)
	kinds := slices.Compact(slices.Clone(p.idle))
	for i, r := range p.requests {
		if slices.ContainsFunc(kinds, func(n *placement.Node) bool { _, fits := placement.PlaceOn(n, r, p.mix); return fits }) {
			p.fitting = append(p.fitting, i)
		}
	}
	return p
}

// mixOf gives all requests for like devices their mean CPU and memory, because
// placement's work grows with the number of shapes.
func mixOf(requests []*placement.Request, nodes []*placement.Node) *placement.Mix {
	sums, counts := map[placement.Need]placement.Resources{}, map[placement.Need]int64{}
	for _, r := range requests {
		sum := sums[r.Needs[0]]
		sums[r.Needs[0]] = placement.Resources{MilliCPU: sum.MilliCPU + r.MilliCPU, Memory: sum.Memory + r.Memory}
		counts[r.Needs[0]]++
	}
	var history placement.History
	for _, r := range requests {
		sum, count := sums[r.Needs[0]], counts[r.Needs[0]]
		history.Observe(&placement.Request{Resources: placement.Resources{MilliCPU: sum.MilliCPU / count, Memory: sum.Memory / count}, Needs: r.Needs}, nodes)
	}
	return history.Mix()
}

// tactic decides a schedule.
type tactic struct {
	// Of the jobs that wait, the one of the lowest rank goes first.
	rank []seconds
	// notBefore may be later than a job is ready, to keep GPUs free for another.
	notBefore []seconds
	// depth is how many requests that do not fit may be passed over.
	depth int
}

// slot is when and where a job runs. It has no picks if the job never does.
type slot struct {
	start, end seconds
	placement.Placement
}

// schedule has a slot for each job.
type schedule []slot

// simulate goes from each arrival or end to the next, and starts what fits. If
// told to give up, it returns nil as soon as a job is late.
func (p *problem) simulate(t tactic, giveUp bool) schedule {
	s, nodes, free := make(schedule, len(p.jobs)), slices.Clone(p.idle), p.gpus*placement.Whole
	byArrival := func(a, b int) int { return cmp.Compare(t.notBefore[a], t.notBefore[b]) }
	byRank := func(a, b int) int { return cmp.Or(cmp.Compare(t.rank[a], t.rank[b]), a-b) }
	byEnd := func(a, b int) int { return cmp.Compare(s[a].end, s[b].end) }
	coming := slices.SortedFunc(slices.Values(p.fitting), byArrival)
	var waiting, running []int
	var refused []*placement.Request
	for len(coming)+len(waiting) > 0 {
		now := seconds(math.MaxInt64)
		if len(coming) > 0 {
			now = t.notBefore[coming[0]]
		}
		if len(running) > 0 {
			now = min(now, s[running[0]].end)
		}
		for ; len(running) > 0 && s[running[0]].end == now; running = running[1:] {
			i := running[0]
			nodes[s[i].Node] = nodes[s[i].Node].Without(p.requests[i], s[i].Picks)
			free, refused = free+p.jobs[i].demand(), refused[:0]
		}
		for ; len(coming) > 0 && t.notBefore[coming[0]] == now; coming = coming[1:] {
			waiting = insert(waiting, coming[0], byRank)
		}
		for next, passed := 0, 0; next < len(waiting) && passed <= t.depth; {
			i := waiting[next]
			r := p.requests[i]
			if giveUp && now > p.jobs[i].latestStart() {
				return nil
			}
			if p.jobs[i].demand() <= free && !slices.Contains(refused, r) {
				if at, fits := p.place(i, nodes); fits {
					s[i] = slot{start: now, end: now + p.jobs[i].runtime, Placement: at}
					nodes[at.Node], free = nodes[at.Node].With(r, at.Picks), free-p.jobs[i].demand()
					waiting, running = slices.Delete(waiting, next, next+1), insert(running, i, byEnd)
					continue
				}
				refused, passed = append(refused, r), passed+1
			}
			if next++; t.depth == 0 || free == 0 {
				break
			}
		}
	}
	return s
}

// place spares a job of many devices the search on every node, which is slow for
// it: such a job gets the fullest node that it fits.
func (p *problem) place(job int, nodes []*placement.Node) (placement.Placement, bool) {
	if p.jobs[job].count <= fewDevices {
		return placement.Place(nodes, p.requests[job], p.mix)
	}
	var roomy []int
	free := make([]int, len(nodes))
	for i, n := range nodes {
		if i > 0 && n == nodes[i-1] {
			continue
		}
		if free[i] = n.FreeGPU(); free[i] >= p.jobs[job].demand() {
			roomy = append(roomy, i)
		}
	}
	slices.SortStableFunc(roomy, func(a, b int) int { return free[a] - free[b] })
	for _, i := range roomy {
		if picks, fits := placement.PlaceOn(nodes[i], p.requests[job], p.mix); fits {
			return placement.Placement{Node: i, Picks: picks}, true
		}
	}
	return placement.Placement{}, false
}

func insert(sorted []int, job int, compare func(a, b int) int) []int {
	at, _ := slices.BinarySearchFunc(sorted, job, compare)
	return slices.Insert(sorted, at, job)
}
