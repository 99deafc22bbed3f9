// Package sizetest makes up services and their measurements, for tests and benchmarks.
package sizetest

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/size"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Curve is how a replica's rate grows with its size.
type Curve string

// The curves. The nearer to proportional, the more plans there are to tell apart.
const (
	// Varied has each service gain differently from compute and from memory, and miss some sizes.
	Varied Curve = "varied"
	// Close is within 3% of proportional.
	Close Curve = "close"
	// Round is in whole tens, so that many plans tie, and many rates are met exactly.
	Round Curve = "round"
)

// Curves lists them all.
var Curves = []Curve{Varied, Close, Round}

// Scenario describes an input.
type Scenario struct {
	Model    gpu.Model
	Curve    Curve
	Services int
	// GPUs is about what the services need, before their replicas are rounded up.
	GPUs float64
	Seed uint64
}

func (s Scenario) String() string {
	return fmt.Sprintf("%s, %s, %d services, about %.1f GPUs, seed %d", s.Model.Name, s.Curve, s.Services, s.GPUs, s.Seed)
}

// Generate returns one row for each size at which a service runs. Its need allows them all.
func (s Scenario) Generate() (rows []measurements.Row, needs []size.Need) {
	random := rand.New(rand.NewPCG(s.Seed, uint64(s.Services)))
	shares, total := make([]float64, s.Services), 0.0
	for i := range shares {
		shares[i] = math.Exp(random.NormFloat64())
		total += shares[i]
	}
	for i, share := range shares {
		name := fmt.Sprintf("service-%d", i)
		own, perGPU := s.rows(random, name)
		rate := perGPU * s.GPUs * share / total
		if s.Curve == Round {
			rate = 10 * math.Ceil(rate/10)
		}
		rows, needs = append(rows, own...), append(needs, size.Need{Name: name, Rate: rate, LatencyMS: 100})
	}
	return rows, needs
}

// rows also returns about the best rate that the service gets from a GPU.
func (s Scenario) rows(random *rand.Rand, name string) (rows []measurements.Row, perGPU float64) {
	profiles := s.Model.GPU().Profiles
	whole := gpu.Profile{Name: string(measurements.Whole), ComputeSlices: 1, Size: 1}
	if len(profiles) > 0 {
		whole.ComputeSlices, whole.Size = profiles[len(profiles)-1].ComputeSlices, profiles[len(profiles)-1].Size
	}
	scale, growth, fromMemory := 50+random.Float64()*2000, 0.7+0.45*random.Float64(), random.Float64()*0.6
	for _, p := range append([]gpu.Profile{whole}, profiles...) {
		compute, memory := float64(p.ComputeSlices)/float64(whole.ComputeSlices), float64(p.Size)/float64(whole.Size)
		var rate float64
		switch s.Curve {
		case Varied:
			rate = scale * math.Pow((1-fromMemory)*compute+fromMemory*memory, growth) * (0.9 + 0.2*random.Float64())
		case Close:
			rate = scale * compute * (0.97 + 0.06*random.Float64())
		case Round:
			rate = float64(10 * (4*p.ComputeSlices + random.IntN(2)))
		}
		if len(rows) == 0 || s.Curve == Close || random.IntN(4) > 0 {
			rows = append(rows, measurements.Row{Service: name, Size: measurements.Size(p.Name), Batch: 1, Processes: 1, Rate: rate, LatencyMS: 50})
			perGPU = max(perGPU, rate/max(compute, memory))
		}
	}
	return rows, perGPU
}
