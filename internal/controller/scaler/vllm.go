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
	"slices"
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
	// maxSeriesText is for the lines of the metrics that are kept.
	maxSeriesText = 64 << 10
)

// The series of vLLM's that are read.
const (
	waitingSeries = "vllm:num_requests_waiting"
	runningSeries = "vllm:num_requests_running"
	cacheSeries   = "vllm:kv_cache_usage_perc"
)

// fullCache is the use of its KV cache from which a replica has no room for another's work.
const fullCache = 0.8

// gauges has each series' value for each engine.
type gauges map[string][]float64

// Used directly, a transport follows no redirect. This one takes no proxy either.
var podTransport = &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 16 << 10}

func sampleVLLM(ctx context.Context, t trigger, pods []pod) []sample {
	samples := make([]sample, len(pods))
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i, p := range pods {
		group.Go(func() error {
			found, err := scrape(ctx, p, t.vllmPort)
			if err == nil {
				samples[i].value, err = t.valueOf(found)
			}
			if err != nil {
				samples[i].err = fmt.Errorf("read %s from vllmPort %d: %w", metrics[t.metric].series, t.vllmPort, err)
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are in the samples.
	return samples
}

func (t trigger) valueOf(found gauges) (float64, error) {
	m, aggregate := metrics[t.metric], aggregations[t.aggregation]
	if len(found[m.series]) == 0 {
		return 0, errors.New("/metrics has no such series")
	}
	value := aggregate(found[m.series]) * m.factor
	if t.metric != vllmQueueDepth {
		return value, nil
	}
	// A queue is empty with enough replicas, and long with a few too few. By it alone the
	// HPA would swing between one replica and the most, so the work in hand bounds it.
	if running := sum(found[runningSeries]); running > 0 {
		value = min(value, t.target*max(2, 1+sum(found[waitingSeries])/running))
	}
	if cache := found[cacheSeries]; len(cache) > 0 {
		value = max(value, t.target*min(1, slices.Max(cache)/fullCache))
	}
	return value, nil
}

func scrape(ctx context.Context, p pod, port int) (gauges, error) {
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
	return readSeries(http.MaxBytesReader(nil, response.Body, maxPage))
}

// readSeries parses only the lines that it needs: most of vLLM's are histograms.
func readSeries(page io.Reader) (gauges, error) {
	wanted := []string{waitingSeries, runningSeries, cacheSeries}
	var kept bytes.Buffer
	lines := bufio.NewScanner(page)
	for lines.Scan() {
		if slices.ContainsFunc(wanted, func(series string) bool { return bytes.HasPrefix(lines.Bytes(), []byte(series)) }) {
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
	found := gauges{}
	for _, series := range wanted {
		for _, m := range families[series].GetMetric() {
			value := m.GetUntyped().GetValue()
			if math.IsNaN(value) || value < 0 || value > math.MaxInt32 {
				return nil, fmt.Errorf("the value %g of %s is out of range", value, series)
			}
			found[series] = append(found[series], value)
		}
	}
	return found, nil
}
