package scaler

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
)

// A tenant writes the page, so all of it is bounded.
const (
	scrapeTimeout = 2 * time.Second
	maxPage       = 4 << 20
	// maxSeriesText is for the lines of the one metric that is kept.
	maxSeriesText = 64 << 10
)

// Used directly, a transport follows no redirect. This one takes no proxy either.
var podTransport = &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 16 << 10}

func sampleVLLM(ctx context.Context, t trigger, pods []pod) []sample {
	m := metrics[t.metric]
	samples := make([]sample, len(pods))
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i, p := range pods {
		group.Go(func() error {
			if engines, err := scrape(ctx, p, t.vllmPort, m.series); err != nil {
				samples[i].err = fmt.Errorf("read %s from vllmPort %d: %w", m.series, t.vllmPort, err)
			} else {
				samples[i].value = aggregations[t.aggregation](engines) * m.factor
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are in the samples.
	return samples
}

func scrape(ctx context.Context, p pod, port int, series string) ([]float64, error) {
	if p.hostNetwork {
		return nil, errors.New("the pod uses hostNetwork, so the port may be any program's on its node")
	}
	if p.ip == "" {
		return nil, errors.New("the pod has no address")
	}
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(p.ip, strconv.Itoa(port))+"/metrics", http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := podTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("/metrics answered with status %d", response.StatusCode)
	}
	return readSeries(http.MaxBytesReader(nil, response.Body, maxPage), series)
}

// readSeries parses only the lines that it needs: most of vLLM's are histograms.
func readSeries(page io.Reader, series string) ([]float64, error) {
	var kept bytes.Buffer
	lines := bufio.NewScanner(page)
	for lines.Scan() {
		if bytes.HasPrefix(lines.Bytes(), []byte(series)) {
			fmt.Fprintf(&kept, "%s\n", lines.Bytes())
		}
		if kept.Len() > maxSeriesText {
			return nil, fmt.Errorf("its lines exceed %d KiB", maxSeriesText>>10)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("read a page of at most %d MiB: %w", maxPage>>20, err)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&kept)
	if err != nil {
		return nil, fmt.Errorf("%.200s", err.Error())
	}
	var values []float64
	for _, m := range families[series].GetMetric() {
		value := m.GetUntyped().GetValue()
		if math.IsNaN(value) || value < 0 || value > math.MaxInt32 {
			return nil, fmt.Errorf("its value %g is out of range", value)
		}
		values = append(values, value)
	}
	if len(values) == 0 {
		return nil, errors.New("/metrics has no such series")
	}
	return values, nil
}
