// Package size chooses each service's replicas so that the fewest GPUs serve them all.
package size

import "github.com/kerf-gpu/kerf/internal/cli/measurements"

// Plan is the replicas to run, and the GPUs that hold them.
type Plan struct {
	// Board is the name of a gpu.Model.
	Board string `json:"board"`
	// Product is the name that the measurements give it, or else the same.
	Product         string  `json:"product"`
	HeadroomPercent float64 `json:"headroomPercent"`
	Routing         Routing `json:"routing"`
	GPUs            int     `json:"gpus"`
	// LowerBound is proven: no plan with that routing has fewer GPUs.
	LowerBound int `json:"lowerBound"`
	// Services are in the order of their file.
	Services []Service `json:"services"`
	// Layouts hold every replica once, and their counts add up to GPUs.
	Layouts []Layout `json:"layouts"`
}

// Mixed names the services that have several sizes.
func (p *Plan) Mixed() (names []string) {
	for _, service := range p.Services {
		if len(service.Replicas) > 1 {
			names = append(names, service.Name)
		}
	}
	return names
}

// Need is what a service must sustain, in requests a second, and the latency that it may have at most.
type Need struct {
	Name      string  `json:"name"`
	Rate      float64 `json:"rate"`
	LatencyMS float64 `json:"latencyMs"`
}

// Service is a need and the replicas that meet it.
type Service struct {
	Need
	ProvidedRate float64 `json:"providedRate"`
	// Replicas have a size each, the largest first. A rate of 0 needs none.
	Replicas []Replicas `json:"replicas"`
}

// Replicas are copies of one measured row. The rate and latency are those of each.
type Replicas struct {
	Size      measurements.Size `json:"profile"`
	Batch     int               `json:"batch,omitempty"`
	Processes int               `json:"processes,omitempty"`
	Count     int               `json:"count"`
	Rate      float64           `json:"rate"`
	LatencyMS float64           `json:"latencyMs"`
}

// Layout is a group of GPUs that are cut alike, and run the same services.
type Layout struct {
	Count int `json:"count"`
	// Whole names the service that has each GPU to itself, with MIG off. There are then no partitions.
	Whole string `json:"whole,omitempty"`
	// Partitions are in the order of their starts.
	Partitions []Partition `json:"partitions,omitempty"`
}

// Partition is one replica's place on a GPU.
type Partition struct {
	Profile string `json:"profile"`
	// Start is its first memory slice.
	Start   int    `json:"start"`
	Service string `json:"service"`
}
