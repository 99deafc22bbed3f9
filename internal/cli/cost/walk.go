package cost

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

const (
	gpusPerQuery = 160
	// maxRawGPUTime bounds one query for raw samples: some 8,000 scrapes of a GPU, at 30 seconds each.
	maxRawGPUTime = 64 * time.Hour
	finerSteps    = 8
)

// source is where readings come from.
type source interface {
	lastValues(ctx context.Context, steps run, matchers ...string) ([]map[gpuKey]*reading, error)
	scrapes(ctx context.Context, s span, matcher string) (map[gpuKey][]*reading, error)
}

// walker takes every GPU's meter through time. PromQL's increase would
// extrapolate and miss each series' first value, and all raw samples are too
// many. So it reads the last values of each step, and finer samples only where those do not add up.
type walker struct {
	source source
	window span
	meters map[gpuKey]*meter
}

// advance takes the GPUs that have a reading to the end of the step.
func (w *walker) advance(ctx context.Context, step span, readings map[gpuKey]*reading) error {
	var unclear []gpuKey
	for gpu, r := range readings {
		if w.meters[gpu] == nil {
			w.meters[gpu] = &meter{window: w.window}
		}
		if !w.meters[gpu].takeStep(step, r) {
			unclear = append(unclear, gpu)
		}
	}
	slices.SortFunc(unclear, compareGPUs)
	for gpus := range slices.Chunk(unclear, gpusPerQuery) {
		if err := w.readFinerSamples(ctx, step, gpus); err != nil {
			return err
		}
	}
	return nil
}

func compareGPUs(a, b gpuKey) int {
	return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.uuid, b.uuid))
}

// readFinerSamples reads every scrape of a step if one query can hold them, and otherwise shorter steps.
func (w *walker) readFinerSamples(ctx context.Context, step span, gpus []gpuKey) error {
	uuids := make([]string, len(gpus))
	for i, gpu := range gpus {
		uuids[i] = gpu.uuid
	}
	matcher := prom.OneOf("uuid", uuids)
	if step.length()*time.Duration(len(gpus)) <= maxRawGPUTime {
		scrapes, err := w.source.scrapes(ctx, step, matcher)
		for _, gpu := range gpus {
			for _, r := range scrapes[gpu] {
				w.meters[gpu].scrape(r)
			}
		}
		return err
	}
	for _, steps := range runs(step.split(finerSteps)) {
		readings, err := w.source.lastValues(ctx, steps, matcher)
		if err != nil {
			return err
		}
		for i, finer := range steps {
			// A GPU that moved to another node has the same UUID there, and another meter.
			wanted := map[gpuKey]*reading{}
			for _, gpu := range gpus {
				if r := readings[i][gpu]; r != nil {
					wanted[gpu] = r
				}
			}
			if err := w.advance(ctx, finer, wanted); err != nil {
				return err
			}
		}
	}
	return nil
}

// readStart reads the counters as they stood when the window began.
func (w *walker) readStart(ctx context.Context) error {
	before := span{w.window.from.Add(-lookback), w.window.from}
	readings, err := w.source.lastValues(ctx, run{before})
	if err != nil {
		return err
	}
	err = w.advance(ctx, before, readings[0])
	for _, m := range w.meters {
		m.drain()
	}
	return err
}
