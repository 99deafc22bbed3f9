package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kerf-gpu/kerf/internal/usage/report"
)

func (n *node) serveHTTP(ctx context.Context) error {
	mux := http.NewServeMux()
	// Liveness ignores NVML: a restart cures no hung GPU, and would hold up the others.
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := n.ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	// A compressor takes more memory than a scrape.
	scrape := promhttp.HandlerFor(n.metrics.registry, promhttp.HandlerOpts{DisableCompression: true})
	mux.Handle("GET /metrics", guarded(n.options.UsageTokenFile, scrape))
	mux.Handle("GET "+report.Path, guarded(n.options.UsageTokenFile, n.usage))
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
