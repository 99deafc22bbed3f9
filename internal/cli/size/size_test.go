package size_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/size"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// rates are a service's, by size.
type rates map[measurements.Size]float64

func (r rates) rows(service string) (rows []measurements.Row) {
	for size, rate := range r {
		rows = append(rows, measurements.Row{Service: service, Size: size, Batch: 1, Processes: 1, Rate: rate})
	}
	return rows
}

func model(t *testing.T, name string) gpu.Model {
	t.Helper()
	model, err := size.LookupBoard(name)
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func TestOneService(t *testing.T) {
	type counts map[measurements.Size]int
	for name, c := range map[string]struct {
		board         string
		rates         rates
		need          float64
		headroom      size.Headroom
		gpus, layouts int
		want          counts
	}{
		"a rate that is met exactly":      {"L4", rates{"gpu": 0.7}, 2.1, 0, 3, 1, counts{"gpu": 3}},
		"headroom that is met exactly":    {"L4", rates{"gpu": 11}, 100, 10, 10, 1, counts{"gpu": 10}},
		"a rate that is just missed":      {"L4", rates{"gpu": 100}, 300.000001, 0, 4, 1, counts{"gpu": 4}},
		"one 4g to a GPU":                 {"H100", rates{"4g.40gb": 10}, 20, 0, 2, 1, counts{"4g.40gb": 2}},
		"one +me to a GPU":                {"A30", rates{"1g.6gb+me": 10, "2g.12gb+me": 11}, 30, 0, 3, 1, counts{"1g.6gb+me": 3}},
		"decoders run out":                {"RTX PRO 6000", rates{"1g.24gb+me.all": 30, "1g.24gb": 10}, 60, 0, 2, 1, counts{"1g.24gb+me.all": 2}},
		"-me needs none":                  {"RTX PRO 6000", rates{"1g.24gb+me.all": 30, "1g.24gb-me": 10}, 60, 0, 1, 1, counts{"1g.24gb+me.all": 1, "1g.24gb-me": 3}},
		"MIG off is faster":               {"A100-40GB", rates{"gpu": 100, "7g.40gb": 95, "1g.5gb": 14}, 200, 0, 2, 1, counts{"gpu": 2}},
		"two sizes save a GPU":            {"A100-80GB", rates{"3g.40gb": 30, "4g.40gb": 40}, 700, 0, 10, 1, counts{"3g.40gb": 10, "4g.40gb": 10}},
		"one size, if it costs no GPU":    {"A100-80GB", rates{"1g.10gb": 5, "3g.40gb": 30}, 35, 0, 1, 1, counts{"1g.10gb": 7}},
		"no more room than is needed":     {"A100-80GB", rates{"2g.20gb": 20, "3g.40gb": 90, "gpu": 200}, 15, 0, 1, 1, counts{"2g.20gb": 1}},
		"few replicas in the same room":   {"A100-80GB", rates{"1g.10gb": 10, "2g.20gb": 20}, 40, 0, 1, 1, counts{"2g.20gb": 2}},
		"a size that gives next to none":  {"A100-80GB", rates{"1g.10gb": measurements.MinRate, "4g.40gb": 1e7}, measurements.MaxRate, 0, 100, 1, counts{"4g.40gb": 100}},
		"a need that is next to none":     {"B200", rates{"1g.23gb": measurements.MaxRate, "gpu": 1}, measurements.MinRate, 0, 1, 1, counts{"1g.23gb": 1}},
		"no need":                         {"T4", rates{"gpu": 1}, 0, 0, 0, 0, counts{}},
		"as many GPUs as the limit gives": {"H200", rates{"1g.18gb": 1}, 7 * size.MaxGPUs, 0, size.MaxGPUs, 1, counts{"1g.18gb": 7 * size.MaxGPUs}},
	} {
		t.Run(name, func(t *testing.T) {
			plan := checkedPlan(t, model(t, c.board), c.rates.rows("chat"), []size.Need{{Name: "chat", Rate: c.need}}, c.headroom, size.Weighted)
			got := counts{}
			for _, r := range plan.Services[0].Replicas {
				got[r.Size] = r.Count
			}
			if !cmp.Equal(got, c.want) || plan.GPUs != c.gpus || plan.LowerBound != c.gpus || len(plan.Layouts) != c.layouts {
				t.Errorf("got %+v, want %v on %d GPUs in %d layouts", plan, c.want, c.gpus, c.layouts)
			}
		})
	}
}

func TestPlanStops(t *testing.T) {
	measured, err := size.NewMeasured(model(t, "H200"), rates{"1g.18gb": 1}.rows("chat"))
	if err != nil {
		t.Fatal(err)
	}
	for _, rate := range []float64{7*size.MaxGPUs + 1, measurements.MaxRate} {
		if _, err := measured.Plan(t.Context(), []size.Need{{Name: "chat", Rate: rate}}, 0, size.Weighted, func(int) {}); err == nil || !strings.Contains(err.Error(), "more than 10000 GPUs") {
			t.Errorf("a rate of %v gives %v, want the limit", rate, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := measured.Plan(ctx, []size.Need{{Name: "chat", Rate: 1}}, 0, size.Weighted, func(int) {}); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupt gives %v", err)
	}
}

func TestHeadroom(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0%", "1": "1%", "20": "20%", "20 %": "20%", "12.5": "12.5%", "0.2%": "0.2%", "-0": "0%",
		"0.2": "write 20% or 0.2%", "1.15": "write 15% or 1.15%",
		"-5": "as in 20 or 20%", "NaN": "as in 20 or 20%", "1001": "as in 20 or 20%", "": "as in 20 or 20%",
	} {
		var h size.Headroom
		if err := h.Set(text); err == nil && h.String() != want || err != nil && !strings.HasSuffix(err.Error(), " "+want) {
			t.Errorf("%q gives %v and %v, want %s", text, h, err, want)
		}
	}
}

func TestMeasurementsOfAnotherBoard(t *testing.T) {
	_, err := size.NewMeasured(model(t, "A30"), rates{"1g.10gb": 1}.rows("chat"))
	if err == nil || !strings.Contains(err.Error(), "the A30 has no 1g.10gb") {
		t.Errorf("got %v", err)
	}
}

func TestRowsOfAnotherBoardDoNotCount(t *testing.T) {
	for _, c := range []struct {
		board            string
		measured         []string
		product, problem string
	}{
		{"H100-80GB", []string{"", "NVIDIA H100 PCIe", "h100"}, "NVIDIA H100 PCIe", ""},
		{"A100-80GB", []string{"NVIDIA A100-SXM4-40GB", "NVIDIA A100 80GB PCIe"}, "NVIDIA A100 80GB PCIe", ""},
		{"L4", []string{""}, "L4", ""},
		{"L4", []string{"NVIDIA L40S"}, "", `are of "NVIDIA L40S", and not of the L4`},
		{"H100-80GB", []string{"NVIDIA H100 PCIe", "NVIDIA H100 80GB HBM3"}, "", "which differ in speed"},
	} {
		var rows []measurements.Row
		for _, board := range c.measured {
			rows = append(rows, measurements.Row{Service: "chat", Size: measurements.Whole, Batch: 1, Processes: 1, Rate: 10, Board: board})
		}
		measured, err := size.NewMeasured(model(t, c.board), rows)
		if err != nil {
			if c.problem == "" || !strings.Contains(err.Error(), c.problem) {
				t.Errorf("%q: %v", c.measured, err)
			}
			continue
		}
		if plan, err := measured.Plan(t.Context(), nil, 0, size.Weighted, func(int) {}); err != nil || plan.Product != c.product {
			t.Errorf("%q: got %+v, %v, want %s", c.measured, plan, err, c.product)
		}
	}
}
