package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type metrics struct {
	registry      *prometheus.Registry
	publishErrors prometheus.Counter
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return &metrics{
		registry: registry,
		publishErrors: promauto.With(registry).NewCounter(prometheus.CounterOpts{
			Name: "kerf_plugin_publish_errors_total",
			Help: "Attempts to publish ResourceSlices that failed.",
		}),
	}
}

func (n *node) serveHTTP(ctx context.Context) error {
	mux := http.NewServeMux()
	// Liveness ignores NVML: a restart cures no hung GPU, and would hold up the others.
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := n.ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(n.metrics.registry, promhttp.HandlerOpts{}))
	server := &http.Server{Addr: n.options.HTTPAddress, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve probes: %w", err)
	}
	return nil
}

// ready returns nil once pods can get this node's GPUs.
func (n *node) ready() error {
	snapshot := n.inventory.Snapshot()
	var unreadable error
	if len(snapshot.GPUs) == 0 {
		unreadable = errors.Join(snapshot.Unreadable...)
	}
	if n.link.Waiting() {
		return errors.New(awaitingPlan.message)
	}
	return cmp.Or(n.obstructed(), snapshot.Problem, unreadable, n.kubelet.registered(), n.publisher.Complete())
}
