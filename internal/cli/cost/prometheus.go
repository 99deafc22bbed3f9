package cost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"
)

const parallelQueries = 4

// prometheus runs queries.
type prometheus struct {
	endpoint Endpoint
	api      promv1.API
	// matchers narrow every selector.
	matchers []string

	mu       sync.Mutex
	warnings sets.Set[string]
}

func newPrometheus(endpoint Endpoint, labels map[string]string) (*prometheus, error) {
	client, err := api.NewClient(api.Config{Address: endpoint.URL.String(), Client: endpoint.Client})
	if err != nil {
		return nil, err
	}
	p := &prometheus{endpoint: endpoint, api: promv1.NewAPI(client), warnings: sets.New[string]()}
	for name, value := range labels {
		if !model.LegacyValidation.IsValidLabelName(name) {
			return nil, fmt.Errorf("%q is not a label's name; use letters, digits and underscores", name)
		}
		p.matchers = append(p.matchers, name+"="+strconv.Quote(value))
	}
	return p, nil
}

func (p *prometheus) selector(metric string, matchers ...string) string {
	return metric + "{" + strings.Join(slices.Concat(matchers, p.matchers), ",") + "}"
}

// oneOf matches any of the values, as they are.
func oneOf(label string, values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = regexp.QuoteMeta(value)
	}
	return label + "=~" + strconv.Quote(strings.Join(quoted, "|"))
}

// label prefers the series' own label, which a scrape without honor_labels renames.
func label(metric model.Metric, name model.LabelName) string {
	return string(cmp.Or(metric["exported_"+name], metric[name]))
}

// query is an expression, and what to do with its value at the end of each step of a run.
type query struct {
	expression string
	visit      func(metric model.Metric, step int, value float64)
}

// evaluate runs queries side by side, and then visits their values in order.
func (p *prometheus) evaluate(ctx context.Context, steps run, queries ...query) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelQueries)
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
					return fmt.Errorf("%s answered for another time than was asked; turn off its front end's alignment of queries", p.endpoint.Name)
				}
				if usable(sample.Value) {
					queries[i].visit(series.Metric, step, float64(sample.Value))
				}
			}
		}
	}
	return nil
}

func usable(value model.SampleValue) bool {
	return value >= 0 && !math.IsInf(float64(value), 0)
}

func (p *prometheus) fetch(ctx context.Context, expression string, steps run) (model.Matrix, error) {
	var value model.Value
	var warnings promv1.Warnings
	var err error
	if len(steps) == 1 {
		value, warnings, err = p.api.Query(ctx, expression, steps[0].to)
	} else {
		value, warnings, err = p.api.QueryRange(ctx, expression, promv1.Range{Start: steps[0].to, End: steps.whole().to, Step: steps[0].length()})
	}
	if err != nil {
		return nil, p.explain(err)
	}
	p.mu.Lock()
	p.warnings.Insert(warnings...)
	p.mu.Unlock()
	switch value := value.(type) {
	case model.Matrix:
		return value, nil
	case model.Vector:
		matrix := make(model.Matrix, len(value))
		for i, sample := range value {
			matrix[i] = &model.SampleStream{Metric: sample.Metric, Values: []model.SamplePair{{Timestamp: sample.Timestamp, Value: sample.Value}}}
		}
		return matrix, nil
	}
	return nil, fmt.Errorf("%s answered with no series; check that it is a Prometheus", p.endpoint.Name)
}

func (p *prometheus) explain(err error) error {
	refusal, ok := errors.AsType[*promv1.Error](err)
	if !ok {
		return p.endpoint.unreachable(err)
	}
	var status int
	if _, notStatus := fmt.Sscanf(refusal.Msg, strings.Replace(string(refusal.Type), "_", " ", 1)+": %d", &status); notStatus == nil {
		return p.endpoint.refused(status, refusal.Detail)
	}
	if refusal.Type == promv1.ErrBadResponse {
		return p.endpoint.refused(http.StatusOK, "")
	}
	return fmt.Errorf("%s refused a query: %.200q", p.endpoint.Name, refusal.Msg)
}
