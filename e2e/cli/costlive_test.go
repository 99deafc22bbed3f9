package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/e2e/prometheus"
	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
)

func TestCostOfTheLiveCluster(t *testing.T) {
	c, dir := use(t), t.TempDir()
	server, err := prometheus.Start(t.Context(), c, dir)
	must(t, err)
	defer server.Close()
	monitors, err := prometheus.PodMonitors(t.Context(), c)
	must(t, err)
	for _, monitor := range monitors {
		if !monitor.Spec.PodMetricsEndpoints[0].HonorLabels {
			t.Errorf("%s replaces a series' namespace with the pod's", monitor.Name)
		}
	}
	// At a cent for a millisecond, a few seconds have enough digits.
	prices := filepath.Join(dir, "prices.csv")
	must(t, os.WriteFile(prices, []byte("model,price\nH100,36000\nA100,36000\nL4,36000\n"), 0o600))
	pricing := []string{"--prometheus", server.URL, "--prices", prices, fmt.Sprintf("--window=%ds", liveSeconds)}
	eventually(t, func() error {
		r := kerf(t, append([]string{"cost", "-o=json"}, pricing...)...)
		if r.code != 0 {
			return errors.New(r.stderr)
		}
		return checkLiveCost(decode[cost.Report](t, r.expect(t, 0, "kube-state-metrics")))
	})

	// The same scrapes show Kerf's own series to recommend.
	eventually(t, func() error {
		r := kerf(t, "recommend", "--prometheus", server.URL, fmt.Sprintf("--window=%ds", liveSeconds), "--min-history=1s", "-o=json")
		if r.code != 0 {
			return errors.New(r.stderr)
		}
		if diff := cmp.Diff(map[string]string{
			"Pod/train": "40960 MiB, keep", "Pod/notebook": "2048 MiB, smaller 3Gi share", "Pod/chat": "8192 MiB, keep",
			"Pod/embed": "1024 MiB, keep", "Pod/legacy": "1024 MiB, keep",
		}, verdictsOf(decode[recommend.Report](t, r))); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
	eventually(t, func() error {
		page := kerf(t, append([]string{"report", "-o=-", "--min-history=1s"}, pricing...)...)
		for _, want := range []string{"held but idle", "train Pod", "A claim pays for", "1 too large", "research/notebook Pod 2.0 GiB"} {
			if !strings.Contains(wordsOf(page.stdout), want) {
				return fmt.Errorf("the report lacks %q: %s", want, page.stderr)
			}
		}
		return nil
	})

	kerf(t, "cost", "--prometheus=service/research/absent:9090").expect(t, 1, `"absent" not found`)
	kerf(t, "cost", "--prometheus=service/research/absent:9090", "--as=nobody").expect(t, 1, "forbidden", "services/proxy")
}

const liveSeconds = 4

func checkLiveCost(r cost.Report) error {
	if r.Fleet.GPUs != 6 || len(r.Unpriced) > 0 || r.Fleet.GPUCost == nil || r.Fleet.GPUCost.Unattributed != 0 {
		return fmt.Errorf("got %+v, %+v and unpriced %v", r.Fleet, r.Fleet.GPUCost, r.Unpriced)
	}
	// Each edge of the window moves to the scrape before.
	if card := r.Fleet.GPUCost.Total.Float() / 6; math.Abs(card/(liveSeconds*10)-1) > 0.15 {
		return fmt.Errorf("a card cost %.2f in %d seconds, at 10 a second", card, liveSeconds)
	}
	all := workloadsOf(r)
	train := all["research/Pod/train"].GPUCost
	if train == nil {
		return errors.New("the window has no scrape of train")
	}
	ofH100, small := train.Total.Float(), (1.0/7+1.0/8)/2
	for name, want := range map[string]struct{ fraction, busy float64 }{
		"research/Pod/train": {1, 0.9}, "research/Pod/notebook": {0.25, 0.4}, "serving/Pod/chat": {2 * small, 0.5}, "serving/Pod/embed": {small, 0},
	} {
		got := all[name].GPUCost
		if got == nil || math.Abs(got.Total.Float()/ofH100-want.fraction) > 0.005 || math.Abs(got.Busy.Float()/got.Total.Float()-want.busy) > want.busy/5 {
			return fmt.Errorf("%s cost %+v where a whole GPU cost %.2f, want %+v", name, got, ofH100, want)
		}
	}
	if got := all["serving/Pod/legacy"].GPUCost; got == nil || got.Total == 0 || got.Unmeasured != got.Total {
		return fmt.Errorf("a partition of an A100 cost %+v, want all of it unmeasured", got)
	}
	return nil
}
