package cost

import (
	"context"
	"fmt"

	"github.com/prometheus/common/model"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

// facts is what, besides the counters, is known of one step.
type facts struct {
	// pods has, by a claim's UID, the number of scrapes at which each pod had it.
	pods map[string]map[pod]float64
	// unmeasuredPart is the part of a claim's scrapes that had no utilisation.
	unmeasuredPart map[holding]float64
	// nodePrices are OpenCost's, for one GPU and hour.
	nodePrices map[string]float64
	// gpuCounts are OpenCost's, by node.
	gpuCounts map[string]gpuCount
}

type pod struct{ name, uid string }

type holding struct{ uuid, claimUID, device string }

// readFacts reads those of each step, and adds the GPUs' models to models.
func (p *prometheus) readFacts(ctx context.Context, steps run, withOpenCost bool, models map[gpuKey]string) ([]facts, error) {
	all := make([]facts, len(steps))
	for i := range all {
		all[i] = facts{map[string]map[pod]float64{}, map[holding]float64{}, map[string]float64{}, map[string]gpuCount{}}
	}
	count := func(metric string) string {
		return "count_over_time(" + p.Selector(metric) + steps[0].selector() + ")"
	}
	queries := []query{{
		"max by (claim_uid,pod,exported_pod,pod_uid) (" + count("kerf_claim_pod_info") + ")",
		func(metric model.Metric, step int, scrapes float64) {
			uid := string(metric["claim_uid"])
			if all[step].pods[uid] == nil {
				all[step].pods[uid] = map[pod]float64{}
			}
			all[step].pods[uid][pod{prom.Label(metric, "pod"), string(metric["pod_uid"])}] = scrapes
		},
	}, {
		fmt.Sprintf("1 - (sum by (%[1]s) (%[2]s) / sum by (%[1]s) (%[3]s) or 0 * sum by (%[1]s) (%[3]s)) > 0",
			"uuid,claim_uid,device", count("kerf_claim_utilization_ratio"), count("kerf_claim_allocated_ratio")),
		func(metric model.Metric, step int, part float64) {
			all[step].unmeasuredPart[holding{string(metric["uuid"]), string(metric["claim_uid"]), string(metric["device"])}] = part
		},
	}}
	if withOpenCost {
		queries = append(queries, p.openCostQueries(steps, all)...)
	}
	if err := p.evaluate(ctx, steps, queries...); err != nil {
		return nil, err
	}
	return all, p.evaluate(ctx, run{steps.whole()}, query{
		"group by (" + gpuLabels + ",model) (last_over_time(" + p.Selector("kerf_gpu_info") + steps.whole().selector() + "))",
		func(metric model.Metric, _ int, _ float64) { models[gpuOf(metric)] = string(metric["model"]) },
	})
}

func (p *prometheus) openCostQueries(steps run, all []facts) []query {
	// A short step may hold none of its samples.
	recent := span{steps[0].to.Add(-max(lookback, steps[0].length())), steps[0].to}
	byNode := func(aggregate, metric string) string {
		return fmt.Sprintf("%[1]s by (node,exported_node) (%[1]s_over_time(%s%s))", aggregate, p.Selector(metric), recent.selector())
	}
	return []query{{
		// OpenCost gives 0 for a node on which it knows of no GPU.
		"avg by (node,exported_node) (avg_over_time(" + p.Selector("node_gpu_hourly_cost") + recent.selector() + ") > 0)",
		func(metric model.Metric, step int, price float64) {
			if price <= maxPrice {
				all[step].nodePrices[prom.Label(metric, "node")] = price
			}
		},
	}, {
		byNode("avg", "node_gpu_count"),
		func(metric model.Metric, step int, mean float64) {
			all[step].gpuCounts[prom.Label(metric, "node")] = gpuCount{mean, mean}
		},
	}, {
		byNode("max", "node_gpu_count"),
		func(metric model.Metric, step int, most float64) {
			node := prom.Label(metric, "node")
			all[step].gpuCounts[node] = gpuCount{all[step].gpuCounts[node].mean, most}
		},
	}}
}
