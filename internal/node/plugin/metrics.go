package plugin

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/usage"
)

type metrics struct {
	registry                       *prometheus.Registry
	publishErrors                  prometheus.Counter
	prepareDuration                prometheus.Histogram
	prepareErrors, unprepareErrors prometheus.Counter
	overruns                       *prometheus.CounterVec
}

func (n *node) newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		usage.Collector{Tracker: n.usage, Node: n.options.NodeName, Conditions: n.conditions},
	)
	with, node := promauto.With(registry), prometheus.Labels{"node": n.options.NodeName}
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "kerf_plugin_unreadable_gpus", ConstLabels: node,
		Help: "GPUs that could not be described.",
	}, func() float64 { return float64(n.inventory.Snapshot().Missing) })
	return &metrics{
		registry: registry,
		publishErrors: with.NewCounter(prometheus.CounterOpts{
			Name: "kerf_plugin_publish_errors_total",
			Help: "Attempts to publish ResourceSlices that failed.",
		}),
		prepareDuration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "kerf_prepare_duration_seconds", ConstLabels: node,
			Help:    "Time to prepare one claim.",
			Buckets: slices.Concat(prometheus.DefBuckets, []float64{20, 40}),
		}),
		prepareErrors: with.NewCounter(prometheus.CounterOpts{
			Name: "kerf_prepare_errors_total", ConstLabels: node,
			Help: "Attempts to prepare a claim that failed.",
		}),
		unprepareErrors: with.NewCounter(prometheus.CounterOpts{
			Name: "kerf_unprepare_errors_total", ConstLabels: node,
			Help: "Attempts to unprepare a claim that failed.",
		}),
		overruns: with.NewCounterVec(prometheus.CounterOpts{
			Name: "kerf_memory_overruns_total", ConstLabels: node,
			Help: "Containers that used more GPU memory than their shares allow.",
		}, []string{"namespace", "outcome"}),
	}
}

func (n *node) conditions() map[string]usage.Condition {
	conditions := map[string]usage.Condition{}
	for _, seen := range n.inventory.Snapshot().GPUs {
		offering, troubles := offeringOf(seen), troublesOf(seen)
		offering.Policy = n.effectivePolicy(seen.GPU, seen.Status).Policy
		current := usage.Condition{Healthy: true, Policy: offering.Policy, Layout: seen.Layout}
		current.Offered = slices.DeleteFunc(offering.Available(), func(d gpu.Device) bool {
			return slices.ContainsFunc(troubles, func(t trouble) bool { return t.Blocks(d) })
		})
		for _, t := range troubles {
			current.Healthy = current.Healthy && t.health == ""
			if taint := (usage.Taint{Key: t.Key, Value: t.Value}); !slices.Contains(current.Taints, taint) {
				current.Taints = append(current.Taints, taint)
			}
		}
		if faults := seen.Health.Faults; len(faults) > 0 {
			current.XID = faults[0].XID
		}
		conditions[seen.GPU.UUID] = current
	}
	return conditions
}
