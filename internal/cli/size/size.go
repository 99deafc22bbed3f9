package size

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/size/solver"
)

const (
	// MaxGPUs is the limit of a plan.
	MaxGPUs = 10_000
	// Steps is the most that Plan reports to its progress.
	Steps = solver.Steps
)

// demand is a service that needs replicas, and the row that it would run at each size.
type demand struct {
	*Service
	rows map[measurements.Size]measurements.Row
}

// Plan finds the fewest GPUs for the needs. Its error is an *UnservedError if no number would do.
func (m *Measured) Plan(ctx context.Context, needs []Need, headroom Headroom, routing Routing, progress func(steps int)) (*Plan, error) {
	plan := &Plan{Board: m.model.Name, Product: cmp.Or(m.product, m.model.Name), HeadroomPercent: float64(headroom), Routing: routing, Services: make([]Service, len(needs)), Layouts: []Layout{}}
	unserved := &UnservedError{Board: m.model.Name}
	var demands []demand
	for i, need := range needs {
		plan.Services[i] = Service{Need: need, Replicas: []Replicas{}}
		switch rows := m.fastest(need); {
		case need.Rate == 0:
		case len(rows) == 0:
			unserved.add(need, m)
		default:
			demands = append(demands, demand{&plan.Services[i], rows})
		}
	}
	if len(unserved.Unserved) > 0 {
		return nil, unserved
	}

	b := newBoard(m.model, slices.DeleteFunc(slices.Clone(m.sizes), func(size measurements.Size) bool {
		return !slices.ContainsFunc(demands, func(d demand) bool { return d.rows[size].Rate > 0 })
	}))
	problem, err := b.problem(demands, headroom, routing)
	if err != nil {
		return nil, err
	}
	solution, err := solver.Solve(ctx, problem, progress)
	if err != nil {
		return nil, err
	}
	plan.fill(solution, b, demands)
	if plan.GPUs > MaxGPUs {
		return nil, errTooMany
	}
	return plan, nil
}

var errTooMany = fmt.Errorf("the services need more than %d GPUs, which is the limit; check that both files give rates in requests a second, or size a part of the services", MaxGPUs)

// problem refuses demands that are sure to be over the limit.
func (b *board) problem(demands []demand, headroom Headroom, routing Routing) (solver.Problem, error) {
	problem := solver.Problem{Patterns: b.patterns, Room: b.room}
	mostRoom := 0
	for _, pattern := range b.patterns {
		room := 0
		for size, count := range pattern {
			room += count * b.room[size]
		}
		mostRoom = max(mostRoom, room)
	}
	gpus := 0.0
	for _, d := range demands {
		service, least := solver.Service{Need: headroom.above(d.Rate), OneSize: routing == Even}, math.Inf(1)
		for i, size := range b.sizes {
			service.Rates = append(service.Rates, d.rows[size].Rate)
			least = min(least, service.Need/d.rows[size].Rate*float64(b.room[i])/float64(mostRoom))
		}
		problem.Services, gpus = append(problem.Services, service), gpus+least
	}
	if gpus > MaxGPUs+1 {
		return problem, errTooMany
	}
	return problem, nil
}

func (p *Plan) fill(solution solver.Solution, b *board, demands []demand) {
	counts := make([]solver.Counts, len(demands))
	for i := range counts {
		counts[i] = make(solver.Counts, len(b.sizes))
	}
	p.LowerBound = solution.LowerBound
	for _, group := range solution.Groups {
		p.GPUs += group.Count
		p.Layouts = append(p.Layouts, b.layout(group, func(service int) string { return demands[service].Name }))
		for size, services := range group.Services {
			for _, service := range services {
				counts[service][size] += group.Count
			}
		}
	}
	for i, d := range demands {
		for size, count := range counts[i] {
			if row := d.rows[b.sizes[size]]; count > 0 {
				d.Replicas = append(d.Replicas, Replicas{Size: row.Size, Batch: row.Batch, Processes: row.Processes, Count: count, Rate: row.Rate, LatencyMS: row.LatencyMS})
				d.ProvidedRate += float64(count) * row.Rate
			}
		}
		// Sums of decimals have noise in their last digits.
		d.ProvidedRate, _ = strconv.ParseFloat(strconv.FormatFloat(d.ProvidedRate, 'g', 14, 64), 64)
	}
}
