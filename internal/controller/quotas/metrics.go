package quotas

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
)

var (
	limitGPUs      = describe("limit_gpus", "The most GPUs that a quota's namespaces may hold.")
	guaranteedGPUs = describe("guaranteed_gpus", "A quota's own part, if it has one.")
	usedGPUs       = describe("used_gpus", "GPUs that the claims under a quota hold.")
	borrowedGPUs   = describe("borrowed_gpus", "The part of those above the guarantee.")
	waitingPods    = describe("waiting_pods", "Pods that wait for room in a quota.")
	namespaceInfo  = describe("namespace_info", "1 for each namespace that a quota selects.", "namespace")

	// exported is swapped whole, so that no scrape sees half of a count.
	exported atomic.Pointer[[]prometheus.Metric]
)

func init() {
	metrics.Registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		if series := exported.Load(); series != nil {
			for _, metric := range *series {
				out <- metric
			}
		}
	}))
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("kerf_quota_"+name, help, append([]string{"quota"}, labels...), nil)
}

func export(quotas []v1alpha1.GPUQuota, quotasOf map[string]quota.Set) {
	var series []prometheus.Metric
	add := func(desc *prometheus.Desc, value float64, labels ...string) {
		series = append(series, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...))
	}
	for _, q := range quotas {
		add(limitGPUs, q.Spec.Limit, q.Name)
		add(usedGPUs, q.Status.Used, q.Name)
		add(borrowedGPUs, q.Status.Borrowed, q.Name)
		add(waitingPods, float64(q.Status.Waiting), q.Name)
		if q.Spec.Guaranteed != nil {
			add(guaranteedGPUs, *q.Spec.Guaranteed, q.Name)
		}
	}
	for namespace, selecting := range quotasOf {
		for _, q := range selecting {
			add(namespaceInfo, 1, q.Name, namespace)
		}
	}
	exported.Store(&series)
}
