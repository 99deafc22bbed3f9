package cost

import (
	"context"
	"fmt"

	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

// prometheus runs queries over steps.
type prometheus struct{ *prom.Client }

// query is an expression, and what to do with its value at the end of each step of a run.
type query struct {
	expression string
	visit      func(metric model.Metric, step int, value float64)
}

// evaluate runs queries side by side, and then visits their values in order.
func (p *prometheus) evaluate(ctx context.Context, steps run, queries ...query) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(prom.ParallelQueries)
	results := make([]model.Matrix, len(queries))
	for i, q := range queries {
		group.Go(func() (err error) {
			results[i], err = p.fetch(ctx, q.expression, steps)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, matrix := range results {
		for _, series := range matrix {
			for _, sample := range series.Values {
				at := sample.Timestamp.Time()
				step := int(at.Sub(steps[0].to) / steps[0].length())
				if step < 0 || step >= len(steps) || !at.Equal(steps[step].to) {
					return fmt.Errorf("%s answered for another time than was asked; turn off its front end's alignment of queries", p.Endpoint.Name)
				}
				if prom.Usable(sample.Value) {
					queries[i].visit(series.Metric, step, float64(sample.Value))
				}
			}
		}
	}
	return nil
}

func (p *prometheus) fetch(ctx context.Context, expression string, steps run) (model.Matrix, error) {
	if len(steps) == 1 {
		return p.At(ctx, expression, steps[0].to)
	}
	return p.Over(ctx, expression, steps[0].to, steps.whole().to, steps[0].length())
}
