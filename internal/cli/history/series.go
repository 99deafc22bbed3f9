package history

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

const (
	lowQuantile = 0.1
	// probesPerWindow is how often a series' presence is looked up: in a week, every five minutes.
	probesPerWindow = 2016
	// A short window has a probe each minute, or this many.
	fewestProbes = 60
	// finestStep is no longer than any usual time between scrapes.
	finestStep = 10 * time.Second
)

// gauge is a metric, and how to make bytes or a ratio of it.
type gauge struct {
	name string
	unit float64
	// most is far above any true value, and below DCGM's codes for a missing one.
	most float64
}

// shard reads all the window for some GPUs, so that peaks and quantiles are of every sample.
// After an error it reads nothing more.
type shard struct {
	client     *prom.Client
	start, end time.Time
	uuids      []string
	// uuidLabel is the label that has them.
	uuidLabel string
	err       error
}

// row is the series that differ only in labels of no interest, such as those of a second scrape.
type row struct {
	labels model.Metric
	// peak is in the unit of its gauge.
	peak float64
	Figures
}

// rows are by their labels' fingerprint.
type rows map[model.Fingerprint]*row

func (s *shard) selector(metric string) string {
	return s.client.Selector(metric, prom.OneOf(s.uuidLabel, s.uuids))
}

func (s *shard) span() string { return model.Duration(s.end.Sub(s.start)).String() }

func (s *shard) probeStep() time.Duration { return probeStep(s.end.Sub(s.start)) }

func probeStep(window time.Duration) time.Duration {
	return max(time.Second, min(time.Minute, window/fewestProbes), window/probesPerWindow).Truncate(time.Second)
}

func (s *shard) each(ctx context.Context, expression string, visit func(labels model.Metric, value float64)) {
	if s.err != nil {
		return
	}
	var matrix model.Matrix
	matrix, s.err = s.client.At(ctx, expression, s.end)
	for _, series := range matrix {
		if len(series.Values) > 0 && prom.Usable(series.Values[0].Value) {
			visit(series.Metric, float64(series.Values[0].Value))
		}
	}
}

func (s *shard) fill(ctx context.Context, all rows, expression string, set func(r *row, value float64)) {
	s.each(ctx, expression, func(labels model.Metric, value float64) {
		if r := all[labels.Fingerprint()]; r != nil {
			set(r, value)
		}
	})
}

// overTime applies a function to each series' samples in the window. It takes a format, as in "sum_over_time(%s)".
type overTime func(format string) string

// peaks also returns the way to the samples that it read. DCGM's codes for a missing value are huge
// numbers, which would hide the true peak. Only GPUs that have any pay for a filter.
func (s *shard) peaks(ctx context.Context, g gauge, by string) (rows, overTime) {
	tainted := sets.New[string]()
	over := func(format string) string {
		var parts []string
		if clean := sets.New(s.uuids...).Difference(tainted); len(clean) > 0 {
			parts = append(parts, fmt.Sprintf(format, s.client.Selector(g.name, prom.OneOf(s.uuidLabel, sets.List(clean)))+"["+s.span()+"]"))
		}
		if len(tainted) > 0 {
			parts = append(parts, fmt.Sprintf(format, fmt.Sprintf("(%s <= %g)[%s:%s]",
				s.client.Selector(g.name, prom.OneOf(s.uuidLabel, sets.List(tainted))), g.most, s.span(), model.Duration(min(finestStep, s.probeStep())))))
		}
		return strings.Join(parts, " or ")
	}
	read := func() rows {
		peaks := rows{}
		s.each(ctx, fmt.Sprintf("max by (%s) (%s)", by, over("max_over_time(%s)")), func(labels model.Metric, peak float64) {
			if peak > g.most {
				tainted.Insert(string(labels[model.LabelName(s.uuidLabel)]))
			} else {
				peaks[labels.Fingerprint()] = &row{labels: labels, peak: peak}
			}
		})
		return peaks
	}
	if peaks := read(); len(tainted) == 0 {
		return peaks, over
	}
	return read(), over
}

func quantile(q float64) string { return fmt.Sprintf("quantile_over_time(%g, %%s)", q) }

// memory returns a row for each group of the gauge's series, with its memory and its time.
func (s *shard) memory(ctx context.Context, used gauge, by string) rows {
	all, over := s.peaks(ctx, used, by)
	if len(all) == 0 {
		return nil
	}
	s.fill(ctx, all, fmt.Sprintf("min by (%s) (%s)", by, over(quantile(lowQuantile))), func(r *row, low float64) {
		r.LowMemoryBytes = int64(low * used.unit)
	})
	s.fill(ctx, all, s.probes("count", used.name, by, ""), func(r *row, probes float64) { r.Covered = s.duration(probes) })
	s.fill(ctx, all, s.probes("max", used.name, by, " * time()"), func(r *row, last float64) { r.Last = time.Unix(int64(last), 0).UTC() })
	s.fill(ctx, all, s.probes("min", used.name, by, " * time()"), func(r *row, first float64) { r.First = time.Unix(int64(first), 0).UTC() })
	for _, r := range all {
		r.PeakMemoryBytes = int64(r.peak * used.unit)
		// It came and went between two probes. Its peak counts all the same.
		if r.Last.IsZero() {
			r.Last = s.start
		}
	}
	return all
}

// probes applies a function over time to whether each group was there.
func (s *shard) probes(function, metric, by, factor string) string {
	return fmt.Sprintf("%s_over_time((group by (%s) (%s)%s)[%s:%s])", function, by, s.selector(metric), factor, s.span(), model.Duration(s.probeStep()))
}

func (s *shard) duration(probes float64) time.Duration {
	return min(s.end.Sub(s.start), time.Duration(probes)*s.probeStep())
}

// compute gives the rows that are wanted, and have none yet, their utilisation as a part of their device.
func (s *shard) compute(ctx context.Context, all rows, busy gauge, by string, wanted func(*row) bool) {
	lacking := rows{}
	for key, r := range all {
		if !r.HasCompute && wanted(r) {
			lacking[key] = r
		}
	}
	if len(lacking) == 0 {
		return
	}
	found, over := s.peaks(ctx, busy, by)
	if len(found) == 0 {
		return
	}
	// Profiling counters can be a little above 1.
	s.fill(ctx, lacking, fmt.Sprintf("max by (%s) (%s)", by, over(quantile(UsualQuantile))), func(r *row, usual float64) {
		r.UsualCompute, r.HasCompute = min(1, usual*busy.unit), true
	})
	s.fill(ctx, lacking, fmt.Sprintf("sum by (%[1]s) (%[2]s) / sum by (%[1]s) (%[3]s)", by, over("sum_over_time(%s)"), over("count_over_time(%s)")), func(r *row, mean float64) {
		r.MeanCompute = min(1, mean*busy.unit)
	})
}

// withExported lists labels for a grouping, each also as a scrape without honor_labels renames it.
func withExported(labels ...string) string {
	return strings.Join(labels, ",") + ",exported_" + strings.Join(labels, ",exported_")
}
