package controller

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

var nodeGPUs = prometheus.NewDesc("kerf_node_gpus", "GPUs that a node has, whether or not its plugin runs.", []string{"node", "model"}, nil)

// addInventory has the leader export each node's GPUs, by which kerf cost bills a node that gives no sample.
func addInventory(mgr manager.Manager) error {
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		return metrics.Registry.Register(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
			if err := collectInventory(ctx, mgr.GetClient(), out); err != nil {
				klog.FromContext(ctx).Error(err, "Cannot list the cached GPUNodes")
			}
		}))
	}))
}

func collectInventory(ctx context.Context, cache client.Reader, out chan<- prometheus.Metric) error {
	var nodes v1alpha1.GPUNodeList
	err := cache.List(ctx, &nodes, client.UnsafeDisableDeepCopy)
	for _, node := range nodes.Items {
		if cache.Get(ctx, client.ObjectKeyFromObject(&node), nodeMetadata(), client.UnsafeDisableDeepCopy) != nil {
			continue
		}
		counts := map[string]float64{}
		for _, g := range node.Status.GPUs {
			counts[g.ProductName()]++
		}
		for model, count := range counts {
			out <- prometheus.MustNewConstMetric(nodeGPUs, prometheus.GaugeValue, count, node.Name, model)
		}
	}
	return err
}
