package usage

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// labels are sorted, and shared by all the series of one thing. Constant
// metrics would copy them for each, which is megabytes on a full node.
type labels []*dto.LabelPair

// with takes names and values in turn, and leaves out the empty values.
func (l labels) with(pairs ...string) labels {
	joined := append(make(labels, 0, len(l)+len(pairs)/2), l...)
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			joined = append(joined, &dto.LabelPair{Name: &pairs[i], Value: &pairs[i+1]})
		}
	}
	slices.SortFunc(joined, func(a, b *dto.LabelPair) int { return strings.Compare(a.GetName(), b.GetName()) })
	return joined
}

type family struct {
	desc    *prometheus.Desc
	counter bool
}

func gauge(name, help string) *family {
	return &family{desc: prometheus.NewDesc(name, help, nil, nil)}
}

func counter(name, help string) *family {
	return &family{desc: prometheus.NewDesc(name, help, nil, nil), counter: true}
}

type series struct {
	*family
	labels labels
	value  float64
}

func (s *series) Desc() *prometheus.Desc { return s.desc }

func (s *series) Write(out *dto.Metric) error {
	if out.Label = s.labels; s.counter {
		out.Counter = &dto.Counter{Value: &s.value}
	} else {
		out.Gauge = &dto.Gauge{Value: &s.value}
	}
	return nil
}

// scrape is where series go.
type scrape chan<- prometheus.Metric

func (s scrape) value(f *family, l labels, value float64) {
	s <- &series{f, l, value}
}

// figure leaves out what is not known.
func (s scrape) figure(f *family, l labels, figure gpu.Figure) {
	if figure.Known {
		s.value(f, l, figure.Value)
	}
}

// totals adds up the figures that have the same labels. One duplicate series would fail a whole scrape.
type totals map[seriesKey]*series

type seriesKey struct {
	family *family
	labels string
}

func (t totals) add(f *family, l labels, figure gpu.Figure) {
	if !figure.Known {
		return
	}
	words := make([]string, 0, 2*len(l))
	for _, pair := range l {
		words = append(words, pair.GetName(), pair.GetValue())
	}
	key := seriesKey{f, strings.Join(words, "\x00")}
	if t[key] == nil {
		t[key] = &series{family: f, labels: l}
	}
	t[key].value += figure.Value
}

func (t totals) send(out scrape) {
	for _, s := range t {
		out <- s
	}
}
