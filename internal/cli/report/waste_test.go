package report_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
	"github.com/kerf-gpu/kerf/internal/cli/report"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestWasteHasEachGPUsPriceAndNeedsNoCost(t *testing.T) {
	path := filepath.Join(t.TempDir(), "prices.csv")
	testcheck.Must(t, os.WriteFile(path, []byte("model,node,price\nH100,,$3\n,spot,$1\n"), 0o600))
	prices, err := cost.ReadPrices(path)
	testcheck.Must(t, err)
	on := func(node, product string) history.Use {
		return history.Use{Node: node, Board: history.Board{Product: product}, Grant: gpu.Grant{Compute: 1, Memory: 1}, Figures: history.Figures{Covered: 100 * time.Hour}}
	}
	p := full("x", 1)
	p.Cost, p.Sizes.Workloads[0].Size.GPUs = nil, 0.25
	p.Sizes.Workloads = append(p.Sizes.Workloads, make([]recommend.Workload, 14)...)
	past := &history.History{Workloads: []history.Workload{{Object: p.Sizes.Workloads[0].Object, Uses: []history.Use{on("a", "NVIDIA H100"), on("spot", "NVIDIA H100"), on("a", "NVIDIA L4")}}}}
	p.WasteCost, err = report.PriceWaste(past, p.Sizes, prices)
	testcheck.Must(t, err)
	words, _ := render(t, p)
	for _, want := range []string{"GPU-hours ($300.00)", "1,500.00 $300.00", "75.00 GPU-hours of the waste have no price", "15 without a new size", "the first 12", "need the series of Kerf's plugin"} {
		if !strings.Contains(words, want) {
			t.Errorf("no %q in %s", want, words[strings.LastIndex(words, "}"):])
		}
	}
}
