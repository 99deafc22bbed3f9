package cost

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

const (
	gpuAllocated   = "kerf_gpu_allocated_seconds_total"
	gpuUnallocated = "kerf_gpu_unallocated_seconds_total"
	claimAllocated = "kerf_claim_allocated_seconds_total"
	claimBusy      = "kerf_claim_busy_seconds_total"

	// Grouping by these merges the series that replicas and replaced pods add.
	gpuLabels   = "node,exported_node,uuid"
	claimLabels = gpuLabels + ",namespace,exported_namespace,claim,claim_uid,device"
)

var counterNames = []string{gpuAllocated, gpuUnallocated, claimAllocated, claimBusy}

func gpuOf(metric model.Metric) gpuKey {
	return gpuKey{prom.Label(metric, "node"), string(metric["uuid"])}
}

func claimOf(metric model.Metric) claimKey {
	return claimKey{prom.Label(metric, "namespace"), string(metric["claim"]), string(metric["claim_uid"]), string(metric["device"])}
}

// readingAt finds or starts a reading. Its counters are negative until they are set.
func readingAt[K comparable](readings map[K]*reading, key K) *reading {
	if readings[key] == nil {
		readings[key] = &reading{allocated: -1, unallocated: -1, claims: map[claimKey]counters{}}
	}
	return readings[key]
}

func (r *reading) incomplete() bool { return r.allocated < 0 || r.unallocated < 0 }

// set keeps the larger of two values for one counter, which is the later.
func (r *reading) set(name string, metric model.Metric, value float64) {
	switch name {
	case gpuAllocated:
		r.allocated = max(r.allocated, value)
	case gpuUnallocated:
		r.unallocated = max(r.unallocated, value)
	default:
		key := claimOf(metric)
		c := r.claims[key]
		if name == claimBusy {
			c.busy, c.measured = max(c.busy, value), true
		} else {
			c.allocated = max(c.allocated, value)
		}
		r.claims[key] = c
	}
}

// lastValues returns, for each step, a reading of each GPU that has a sample in it.
func (p *prometheus) lastValues(ctx context.Context, steps run, matchers ...string) ([]map[gpuKey]*reading, error) {
	readings := perStep[gpuKey, *reading](steps)
	queries := []query{{
		fmt.Sprintf("max by (%s) (timestamp(%s))", gpuLabels, p.Selector(gpuAllocated, matchers...)),
		func(metric model.Metric, step int, value float64) {
			readingAt(readings[step], gpuOf(metric)).time = time.UnixMilli(int64(math.Round(value * 1000)))
		},
	}}
	for _, name := range counterNames {
		by := gpuLabels
		if name == claimAllocated || name == claimBusy {
			by = claimLabels
		}
		queries = append(queries, query{
			fmt.Sprintf("max by (%s) (last_over_time(%s%s))", by, p.Selector(name, matchers...), steps[0].selector()),
			func(metric model.Metric, step int, value float64) {
				readingAt(readings[step], gpuOf(metric)).set(name, metric, value)
			},
		})
	}
	err := p.evaluate(ctx, steps, queries...)
	for _, ofStep := range readings {
		maps.DeleteFunc(ofStep, func(_ gpuKey, r *reading) bool { return r.incomplete() })
	}
	return readings, err
}

// scrapes returns every scrape of some GPUs, in the order of time.
func (p *prometheus) scrapes(ctx context.Context, s span, matcher string) (map[gpuKey][]*reading, error) {
	byTime := map[gpuKey]map[model.Time]*reading{}
	// Google's managed Prometheus takes one metric's exact name in a selector. The GPUs'
	// counters come first, so that a scrape that arrives meanwhile does not lack its claims.
	for _, name := range counterNames {
		matrix, err := p.fetch(ctx, p.Selector(name, matcher)+s.selector(), run{s})
		if err != nil {
			return nil, err
		}
		for _, series := range matrix {
			gpu := gpuOf(series.Metric)
			if byTime[gpu] == nil {
				byTime[gpu] = map[model.Time]*reading{}
			}
			for _, sample := range series.Values {
				if prom.Usable(sample.Value) {
					readingAt(byTime[gpu], sample.Timestamp).set(name, series.Metric, float64(sample.Value))
				}
			}
		}
	}
	ordered := make(map[gpuKey][]*reading, len(byTime))
	for gpu, readings := range byTime {
		for _, at := range slices.Sorted(maps.Keys(readings)) {
			if r := readings[at]; !r.incomplete() {
				r.time, ordered[gpu] = at.Time(), append(ordered[gpu], r)
			}
		}
	}
	return ordered, nil
}

func perStep[K comparable, V any](steps run) []map[K]V {
	all := make([]map[K]V, len(steps))
	for i := range all {
		all[i] = map[K]V{}
	}
	return all
}
