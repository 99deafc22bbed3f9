package bench

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// A level is named by the number of nodes in one of its domains. Nodes are numbered in the order of the topology.
const (
	rack    = 16
	block   = 4 * rack
	cluster = 6 * block

	nodeGPUs = 8
)

const (
	warmUp   = 2 * 24 * time.Hour
	measured = 14 * 24 * time.Hour
	longest  = 48 * time.Hour

	load = 0.9
	// requiring is the share of gangs that require their narrowest level. The others prefer it.
	requiring = 0.25
)

// shape is what a job asks for: one pod, or a gang with a whole node for each.
type shape struct {
	pods, gpus int
	required   bool
}

func (s shape) isGang() bool { return s.pods > 1 }

func (s shape) isLarge() bool { return s.pods >= rack }

// narrowest is the level that a gang would get on an empty cluster.
func (s shape) narrowest() int {
	if s.pods <= rack {
		return rack
	}
	return block
}

// widest is the level of which one domain must have the whole gang.
func (s shape) widest() int {
	if s.required {
		return s.narrowest()
	}
	return cluster
}

type job struct {
	shape
	arrival, lifetime time.Duration
	// nodes is nil until the job starts.
	nodes []int
	start time.Duration
}

func (j *job) end() time.Duration { return j.start + j.lifetime }

// stream is one kind of job. Lifetimes are log-normal, and have nothing to do with size.
type stream struct {
	// share is its part of the GPU time.
	share float64
	// sizes have their odds in percent.
	sizes  []struct{ size, odds int }
	shape  func(size int, random *rand.Rand) shape
	median time.Duration
	sigma  float64
}

// Most jobs are small and short, and most GPU time goes to large gangs.
var streams = []stream{{
	share: 0.8, median: 2 * time.Hour, sigma: 1.2,
	sizes: []struct{ size, odds int }{{2, 30}, {3, 4}, {4, 22}, {6, 4}, {8, 16}, {12, 3}, {16, 10}, {24, 2}, {32, 5}, {48, 1}, {64, 3}},
	shape: func(nodes int, random *rand.Rand) shape { return shape{nodes, nodeGPUs, random.Float64() < requiring} },
}, {
	share: 0.2, median: 30 * time.Minute, sigma: 1.5,
	sizes: []struct{ size, odds int }{{1, 60}, {2, 25}, {4, 15}},
	shape: func(gpus int, _ *rand.Rand) shape { return shape{pods: 1, gpus: gpus} },
}}

// workload lists jobs by their arrival.
func workload(seed uint64) (jobs []job) {
	random := rand.New(rand.NewPCG(seed, 0))
	for _, s := range streams {
		jobs = slices.Concat(jobs, s.draw(random, 0, warmUp), s.draw(random, warmUp, measured))
	}
	slices.SortFunc(jobs, func(a, b job) int { return cmp.Compare(a.arrival, b.arrival) })
	return jobs
}

// draw adds jobs until they make up the load. Their arrivals are uniform, as those of a Poisson process are once their number is known.
func (s stream) draw(random *rand.Rand, from, span time.Duration) (jobs []job) {
	for gpuHours := load * s.share * cluster * nodeGPUs * span.Hours(); gpuHours > 0; {
		i := 0
		for roll := random.IntN(100); roll >= s.sizes[i].odds; i++ {
			roll -= s.sizes[i].odds
		}
		j := job{
			shape:    s.shape(s.sizes[i].size, random),
			arrival:  from + time.Duration(random.Int64N(int64(span))),
			lifetime: time.Duration(min(float64(longest), float64(s.median)*math.Exp(s.sigma*random.NormFloat64()))),
		}
		jobs, gpuHours = append(jobs, j), gpuHours-float64(j.pods*j.gpus)*j.lifetime.Hours()
	}
	return jobs
}
