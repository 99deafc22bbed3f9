package cost

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

const (
	quotaNamespaces = "kerf_quota_namespace_info"
	// NoQuota names the row of the namespaces that no quota selects.
	NoQuota = "(none)"
)

// readQuotas returns, for each step, the name of each namespace's row. It has all the quotas' names, so that nothing counts twice.
func (p *prometheus) readQuotas(ctx context.Context, steps run) ([]map[string]string, error) {
	during, atEnd := perStep[string, sets.Set[string]](steps), perStep[string, sets.Set[string]](steps)
	of := func(series string, quotas []map[string]sets.Set[string]) query {
		return query{"group by (quota,namespace,exported_namespace) (" + series + ")", func(metric model.Metric, step int, _ float64) {
			namespace := prom.Label(metric, "namespace")
			quotas[step][namespace] = sets.New(string(metric["quota"])).Union(quotas[step][namespace])
		}}
	}
	selector := p.Selector(quotaNamespaces)
	err := p.evaluate(ctx, steps, of("last_over_time("+selector+steps[0].selector()+")", during), of(selector, atEnd))
	rows := perStep[string, string](steps)
	for step := range steps {
		// A namespace that moved in the step was never under both quotas.
		maps.Copy(during[step], atEnd[step])
		for namespace, quotas := range during[step] {
			rows[step][namespace] = strings.Join(sets.List(quotas), "+")
		}
	}
	return rows, err
}

// chargeQuota notes under which quotas a namespace used something.
func (sums *accumulator) chargeQuota(namespace string, a account) {
	if sums.byQuota[namespace] == nil {
		sums.byQuota[namespace] = map[string]account{}
	}
	name := cmp.Or(sums.quotas[namespace], NoQuota)
	soFar := sums.byQuota[namespace][name]
	soFar.add(a, 1)
	sums.byQuota[namespace][name] = soFar
}

// addQuotas divides each namespace's bill among the quotas that it was under, so both groupings have the same sum.
func (r *Report) addQuotas(byQuota map[string]map[string]account) {
	quotas := map[string]*Quota{}
	for _, n := range r.Namespaces {
		names := slices.Sorted(maps.Keys(byQuota[n.Name]))
		accounts := make([]account, len(names))
		for i, name := range names {
			accounts[i] = byQuota[n.Name][name]
		}
		for i, bill := range n.divide(accounts) {
			if quotas[names[i]] == nil {
				quotas[names[i]] = &Quota{Name: names[i]}
			}
			q := quotas[names[i]]
			q.add(bill)
			q.Namespaces = append(q.Namespaces, QuotaNamespace{n.Name, bill})
		}
	}
	r.Quotas = []Quota{}
	for _, name := range slices.Sorted(maps.Keys(quotas)) {
		slices.SortStableFunc(quotas[name].Namespaces, func(a, b QuotaNamespace) int { return costliestFirst(a.Bill, b.Bill) })
		r.Quotas = append(r.Quotas, *quotas[name])
	}
	slices.SortStableFunc(r.Quotas, func(a, b Quota) int { return costliestFirst(a.Bill, b.Bill) })
	if len(quotas) == 1 && quotas[NoQuota] != nil {
		r.warn("Prometheus has no %s for these namespaces. Check that a GPUQuota selects them, and that Kerf's controller is scraped.", quotaNamespaces)
	}
}

// divide splits a bill in the proportions of the accounts that make it up. CPU and memory follow the GPU time.
func (b *Bill) divide(accounts []account) []Bill {
	hours, costs := make([]use, len(accounts)), make([]use, len(accounts))
	held, unpriced := make([]float64, len(accounts)), make([]float64, len(accounts))
	for i, a := range accounts {
		hours[i], costs[i], held[i], unpriced[i] = a.hours, a.cost, a.hours.total(), a.unpricedHours
	}
	parts := make([]Bill, len(accounts))
	for i, h := range b.GPUHours.share(hours) {
		parts[i].GPUHours = h
	}
	for i, h := range share(b.UnpricedGPUHours, unpriced) {
		parts[i].UnpricedGPUHours = h
	}
	if b.GPUCost != nil {
		for i, c := range b.GPUCost.share(costs) {
			if accounts[i].priced {
				parts[i].GPUCost, parts[i].TotalCost = &c, new(c.Total)
			}
		}
	}
	if b.CPUCost != nil {
		memory := share(*b.MemoryCost, held)
		for i, cpu := range share(*b.CPUCost, held) {
			parts[i].addHost(hostCost{cpu.Float(), memory[i].Float()})
		}
	}
	return parts
}
