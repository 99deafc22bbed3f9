package cost

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
	"github.com/kerf-gpu/kerf/internal/plural"
)

const (
	// MaxDays bounds a window.
	MaxDays = 366
	// stepsPerWindow is also the number of points in the timeline.
	stepsPerWindow = 100
)

// ErrNoSamples says that the Prometheus answered, and has none of Kerf's counters in the window.
var ErrNoSamples = errors.New("no samples")

// Request says what to price.
type Request struct {
	Prometheus prom.Endpoint
	// Labels narrow all series, as to one cluster of several.
	Labels map[string]string
	// Start and End count in whole seconds.
	Start, End time.Time

	// The rest is optional.
	Namespace string
	Prices    *PriceList
	OpenCost  *prom.Endpoint
	Outcomes  *Outcomes
	// ByQuota asks for the report's Quotas.
	ByQuota bool
	// Progress is told the part of the window that has been read, from 0 to 1.
	Progress func(done float64)
}

// Compute makes the report.
func Compute(ctx context.Context, request Request) (*Report, error) {
	client, err := prom.NewClient(request.Prometheus, request.Labels)
	if err != nil {
		return nil, err
	}
	p := &prometheus{client}
	window := span{request.Start.Truncate(time.Second).UTC(), request.End.Truncate(time.Second).UTC()}
	w, sums := &walker{source: p, window: window, meters: map[gpuKey]*meter{}}, newAccumulator(request.Prices)
	inv, err := p.inventory(ctx, window)
	if err != nil {
		return nil, err
	}
	if err := readWindow(ctx, p, w, sums, inv, request); err != nil {
		return nil, err
	}
	if len(sums.gpus)+len(sums.silent) == 0 {
		return nil, fmt.Errorf("%s has %w of %s from %s to %s; check the window, and that it scrapes Kerf's plugin",
			p.Endpoint.Name, ErrNoSamples, p.Selector(gpuAllocated), window.from.Format(time.RFC3339), window.to.Format(time.RFC3339))
	}
	namespaces := sets.New[string]()
	for h := range sums.accounts {
		namespaces.Insert(h.namespace)
	}
	o, err := p.owners(ctx, window, sets.List(namespaces))
	if err != nil {
		return nil, err
	}

	r := &Report{
		Start: window.from, End: window.to, Namespace: request.Namespace,
		Timeline: sums.timeline, Gaps: mergeGaps(w.meters), Unpriced: sums.unpricedModels(), Warnings: []string{},
	}
	r.Warnings = append(r.Warnings, p.Warnings()...)
	r.notePrices(sums, w.meters, inv)
	if err := r.checkOpenCost(sums.census, request.OpenCost != nil); err != nil {
		return nil, err
	}
	var hosts map[object]hostCost
	if request.OpenCost != nil {
		if hosts, err = r.hostCosts(ctx, *request.OpenCost, o); err != nil {
			return nil, err
		}
	}
	r.addBills(sums, o, hosts)
	r.addUnrecorded(sums, inv)
	if request.Outcomes != nil {
		r.countOutcomes(request.Outcomes)
	}
	r.keepNamespace()
	if request.ByQuota {
		r.addQuotas(sums.byQuota)
	}
	return r, nil
}

func (r *Report) notePrices(sums *accumulator, meters map[gpuKey]*meter, inv *inventory) {
	switch {
	case sums.prices != nil:
		r.PriceSource, r.Currency = FromPriceList, sums.prices.currency
		unused := slices.DeleteFunc(sums.prices.unusedNodes(meters), func(node string) bool { return inv.nodes[node] != nil })
		if len(unused) > 0 {
			r.warn("The price list names %s without samples in the window, such as %.80q. Check the spelling, and that it is scraped.", plural.Count(len(unused), "node"), unused[0])
		}
	case sums.priced:
		r.PriceSource = FromOpenCost
	default:
		r.warn("No GPU has a price. Give a price list with --prices, or have Prometheus scrape OpenCost's node_gpu_hourly_cost.")
	}
}

func readWindow(ctx context.Context, p *prometheus, w *walker, sums *accumulator, inv *inventory, request Request) error {
	if err := w.readStart(ctx); err != nil {
		return err
	}
	for _, steps := range runs(w.window.split(stepsPerWindow)) {
		readings, err := p.lastValues(ctx, steps)
		if err != nil {
			return err
		}
		facts, err := p.readFacts(ctx, steps, sums.prices == nil || request.OpenCost != nil, sums.models)
		if err != nil {
			return err
		}
		quotas := perStep[string, string](steps)
		if request.ByQuota {
			if quotas, err = p.readQuotas(ctx, steps); err != nil {
				return err
			}
		}
		for i, step := range steps {
			if err := w.advance(ctx, step, readings[i]); err != nil {
				return err
			}
			// While the controller is not scraped, its last word stands.
			if _, blank := inv.blankAt(step.to.Add(-time.Second)); !blank || len(quotas[i]) > 0 {
				sums.quotas = quotas[i]
			}
			if err := sums.addStep(step, facts[i], w.meters); err != nil {
				return err
			}
			if request.Progress != nil {
				request.Progress(step.to.Sub(w.window.from).Seconds() / w.window.length().Seconds())
			}
		}
	}
	for _, m := range w.meters {
		m.finish()
		for _, claim := range m.interrupted {
			sums.markInterrupted(claim)
		}
	}
	return sums.addUnrecorded(inv, w.meters)
}

// keepNamespace comes last, so that a namespace has the same cents as in the whole report.
func (r *Report) keepNamespace() {
	if r.Namespace == "" {
		return
	}
	r.Namespaces = slices.DeleteFunc(r.Namespaces, func(n Namespace) bool { return n.Name != r.Namespace })
	if len(r.Namespaces) == 0 {
		r.warn("The namespace %q held no GPU in the window.", r.Namespace)
	}
}

func (r *Report) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}
