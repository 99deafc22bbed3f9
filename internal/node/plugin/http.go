package plugin

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/node/usage/access"
)

func (n *node) serveProbes(ctx context.Context) error {
	mux := http.NewServeMux()
	// Liveness ignores NVML: a restart cures no hung GPU, and would hold up the others.
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := n.ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "this port has only the probes; ask for /metrics and /usage over TLS, on the port "+report.PortName, http.StatusNotFound)
	})
	if err := newServer(ctx, n.options.HTTPAddress, mux).ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve probes: %w", err)
	}
	return nil
}

func (n *node) serveUsage(ctx context.Context) error {
	mux := http.NewServeMux()
	// A compressor takes more memory than a scrape.
	mux.Handle("GET /metrics", promhttp.HandlerFor(n.metrics.registry, promhttp.HandlerOpts{DisableCompression: true}))
	mux.Handle("GET "+report.Path, n.usage)
	guard := access.NewGuard(access.Reviewer{
		Tokens: n.client.AuthenticationV1().TokenReviews(), Access: n.client.AuthorizationV1().SubjectAccessReviews(),
		Node: n.options.NodeName, Scraper: n.options.Scraper,
	}, clock.RealClock{})
	server := newServer(ctx, n.options.HTTPSAddress, guard.Protect(mux))
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{n.certificate.TLS}, MinVersion: tls.VersionTLS13}
	// Any pod could fill the log with failed handshakes.
	server.ErrorLog = log.New(io.Discard, "", 0)
	if err := server.ListenAndServeTLS("", ""); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve metrics and usage: %w", err)
	}
	return nil
}

// newServer returns one that closes when ctx ends. HTTP/2 would only cost memory.
func newServer(ctx context.Context, address string, handler http.Handler) *http.Server {
	server := &http.Server{
		Addr: address, Handler: handler, Protocols: new(http.Protocols),
		ReadTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
	}
	server.Protocols.SetHTTP1(true)
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return server
}

// ready returns nil once pods can get this node's GPUs.
func (n *node) ready() error {
	snapshot := n.inventory.Snapshot()
	var unreadable error
	if len(snapshot.GPUs) == 0 {
		unreadable = errors.Join(snapshot.Unreadable...)
	}
	if n.gpuNode.Waiting() {
		return errors.New(awaitingPlan.message)
	}
	return cmp.Or(n.obstructed(), snapshot.Problem, unreadable, n.outages.Load().err(), n.kubelet.registered(), n.publisher.Complete())
}
