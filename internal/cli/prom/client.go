// Package prom reaches a Prometheus, runs queries, and words its refusals for the user.
package prom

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
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"
)

// ParallelQueries is how many a command runs at once.
const ParallelQueries = 4

// Client runs queries. It is safe for concurrent use.
type Client struct {
	Endpoint Endpoint
	api      promv1.API
	// matchers narrow every selector.
	matchers []string

	mu       sync.Mutex
	warnings sets.Set[string]
}

// NewClient returns one whose selectors match only series with these labels.
func NewClient(endpoint Endpoint, labels map[string]string) (*Client, error) {
	client, err := api.NewClient(api.Config{Address: endpoint.URL.String(), Client: endpoint.Client})
	if err != nil {
		return nil, err
	}
	c := &Client{Endpoint: endpoint, api: promv1.NewAPI(client), warnings: sets.New[string]()}
	for name, value := range labels {
		if !model.LegacyValidation.IsValidLabelName(name) {
			return nil, fmt.Errorf("%q is not a label's name; use letters, digits and underscores", name)
		}
		c.matchers = append(c.matchers, name+"="+strconv.Quote(value))
	}
	return c, nil
}

// Selector selects a metric's series that fit the matchers and the client's labels.
func (c *Client) Selector(metric string, matchers ...string) string {
	return metric + "{" + strings.Join(slices.Concat(matchers, c.matchers), ",") + "}"
}

// OneOf matches any of the values, as they are.
func OneOf(label string, values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = regexp.QuoteMeta(value)
	}
	return label + "=~" + strconv.Quote(strings.Join(quoted, "|"))
}

// Label prefers the series' own label, which a scrape without honor_labels renames.
func Label(metric model.Metric, name model.LabelName) string {
	return string(cmp.Or(metric["exported_"+name], metric[name]))
}

// Usable says that a value is an amount: a number, finite and not negative.
func Usable(value model.SampleValue) bool {
	return value >= 0 && !math.IsInf(float64(value), 0)
}

// At evaluates an expression at one time.
func (c *Client) At(ctx context.Context, expression string, at time.Time) (model.Matrix, error) {
	return c.matrix(c.api.Query(ctx, expression, at))
}

// Over evaluates an expression at each step from start to end.
func (c *Client) Over(ctx context.Context, expression string, start, end time.Time, step time.Duration) (model.Matrix, error) {
	return c.matrix(c.api.QueryRange(ctx, expression, promv1.Range{Start: start, End: end, Step: step}))
}

// EachDay visits the labels of the series that an expression gives on any day of a window.
// The expression is made for a range, as in [1d].
func (c *Client) EachDay(ctx context.Context, start, end time.Time, expression func(span string) string, visit func(model.Metric)) error {
	const day = 24 * time.Hour
	for from := start; from.Before(end); from = from.Add(day) {
		length := min(day, end.Sub(from))
		matrix, err := c.At(ctx, expression("["+model.Duration(length).String()+"]"), from.Add(length))
		if err != nil {
			return err
		}
		for _, series := range matrix {
			visit(series.Metric)
		}
	}
	return nil
}

// Warnings are those that came with any answer so far, as sentences.
func (c *Client) Warnings() (sentences []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, warning := range sets.List(c.warnings) {
		sentences = append(sentences, fmt.Sprintf("Prometheus warns, so figures may be incomplete: %.200q.", warning))
	}
	return sentences
}

func (c *Client) matrix(value model.Value, warnings promv1.Warnings, err error) (model.Matrix, error) {
	if err != nil {
		return nil, c.explain(err)
	}
	c.mu.Lock()
	c.warnings.Insert(warnings...)
	c.mu.Unlock()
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
	return nil, fmt.Errorf("%s answered with no series; check that it is a Prometheus", c.Endpoint.Name)
}

func (c *Client) explain(err error) error {
	refusal, ok := errors.AsType[*promv1.Error](err)
	if !ok {
		return c.Endpoint.Unreachable(err)
	}
	var status int
	if _, notStatus := fmt.Sscanf(refusal.Msg, strings.Replace(string(refusal.Type), "_", " ", 1)+": %d", &status); notStatus == nil {
		return c.Endpoint.Refused(status, refusal.Detail)
	}
	if refusal.Type == promv1.ErrBadResponse {
		return c.Endpoint.Refused(http.StatusOK, "")
	}
	return fmt.Errorf("%s refused a query: %.200q", c.Endpoint.Name, refusal.Msg)
}
