package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// policy decides where jobs go.
type policy interface {
	// place returns a node for each pod, on which the job then starts, or nil if it has to wait.
	place(j *job) []int
	release(j *job)
}

// simulation keeps its own count of the GPUs, and so catches a policy that gives one out twice.
type simulation struct {
	now  time.Duration
	free [cluster]int
	// idle counts the nodes of each rack that have no pod.
	idle [cluster / rack]int
	// waiting has the oldest first, and running the one that ends last.
	waiting, running []*job
}

func newSimulation() *simulation {
	s := &simulation{}
	for node := range cluster {
		s.add(node, nodeGPUs)
	}
	return s
}

// run notes in each job when and where it started.
func (s *simulation) run(jobs []job, p policy) {
	for {
		last := len(s.running) - 1
		switch {
		case last >= 0 && s.running[last].end() < warmUp+measured && (len(jobs) == 0 || s.running[last].end() <= jobs[0].arrival):
			j := s.running[last]
			s.now, s.running = j.end(), s.running[:last]
			for _, node := range j.nodes {
				s.add(node, j.gpus)
			}
			p.release(j)
		case len(jobs) > 0:
			s.now, s.waiting, jobs = jobs[0].arrival, append(s.waiting, &jobs[0]), jobs[1:]
		default:
			return
		}
		s.admit(p)
	}
}

// admit tries the oldest first, and lets others pass one that does not fit, as Kueue's BestEffortFIFO and kube-scheduler do.
func (s *simulation) admit(p policy) {
	// A backlog of lone pods may be long, and what stops one stops the younger of its size.
	var refused []shape
	s.waiting = slices.DeleteFunc(s.waiting, func(j *job) bool {
		if !j.isGang() && slices.Contains(refused, j.shape) {
			return false
		}
		if j.nodes = p.place(j); j.nodes == nil {
			refused = append(refused, j.shape)
			return false
		}
		s.start(j)
		return true
	})
}

func (s *simulation) start(j *job) {
	if len(j.nodes) != j.pods || !within(j.widest(), j.nodes) {
		panic(fmt.Sprintf("%+v got the nodes %v", j.shape, j.nodes))
	}
	for _, node := range j.nodes {
		if s.add(node, -j.gpus); s.free[node] < 0 {
			panic(fmt.Sprintf("node %d has no room for %+v", node, j.shape))
		}
	}
	j.start = s.now
	at, _ := slices.BinarySearchFunc(s.running, j, func(a, b *job) int { return cmp.Compare(b.end(), a.end()) })
	s.running = slices.Insert(s.running, at, j)
}

func (s *simulation) add(node, gpus int) {
	before := s.free[node]
	s.free[node] += gpus
	s.idle[node/rack] += s.free[node]/nodeGPUs - before/nodeGPUs
}

// domain is the nodes of one level from the first on.
type domain struct{ first, level int }

func (d domain) split(level int) (domains []domain) {
	for first := d.first; first < d.first+d.level; first += level {
		domains = append(domains, domain{first, level})
	}
	return domains
}

var everywhere = domain{0, cluster}

// room counts a domain's idle nodes.
func (s *simulation) room(d domain) (nodes int) {
	if d.level == 1 {
		return s.free[d.first] / nodeGPUs
	}
	for _, idle := range s.idle[d.first/rack:][:d.level/rack] {
		nodes += idle
	}
	return nodes
}

// firstWithRoom is the first domain of a level that has so many idle nodes.
func (s *simulation) firstWithRoom(level, nodes int) (domain, bool) {
	for first := 0; first < cluster; first += level {
		if d := (domain{first, level}); s.room(d) >= nodes {
			return d, true
		}
	}
	return domain{}, false
}

func within(level int, nodes []int) bool { return slices.Min(nodes)/level == slices.Max(nodes)/level }

// outcome is of the measured time, and of the jobs that arrived in it. Shares are in percent.
type outcome struct {
	allocated, narrowest, largeNarrowest         float64
	largeWait, worstWait, smallGangWait, podWait time.Duration
}

type mean struct{ sum, count float64 }

func (m *mean) add(value float64) { m.sum, m.count = m.sum+value, m.count+1 }

func (m *mean) value() float64 { return m.sum / max(1, m.count) }

// outcomeOf counts a job that never started as waiting to the end, and as not having got its narrowest domain.
func outcomeOf(jobs []job) (o outcome) {
	const end = warmUp + measured
	var narrowest, largeNarrowest, largeWait, smallGangWait, podWait mean
	for _, j := range jobs {
		wait, got := end-j.arrival, 0.0
		if j.nodes != nil {
			ran := max(0, min(j.end(), end)-max(j.start, warmUp))
			o.allocated += 100 * float64(j.pods*j.gpus) * ran.Hours() / (cluster * nodeGPUs * measured.Hours())
			if wait = j.start - j.arrival; within(j.narrowest(), j.nodes) {
				got = 100
			}
		}
		switch {
		case j.arrival < warmUp:
		case j.isLarge():
			narrowest.add(got)
			largeNarrowest.add(got)
			largeWait.add(float64(wait))
			o.worstWait = max(o.worstWait, wait)
		case j.isGang():
			narrowest.add(got)
			smallGangWait.add(float64(wait))
		default:
			podWait.add(float64(wait))
		}
	}
	o.narrowest, o.largeNarrowest = narrowest.value(), largeNarrowest.value()
	o.largeWait, o.smallGangWait, o.podWait = time.Duration(largeWait.value()), time.Duration(smallGangWait.value()), time.Duration(podWait.value())
	return o
}

func replayed(seed uint64, newPolicy func(*simulation) policy) outcome {
	s, jobs := newSimulation(), workload(seed)
	s.run(jobs, newPolicy(s))
	return outcomeOf(jobs)
}
