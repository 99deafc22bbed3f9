//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/prometheus"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var openCostProgram = peerFile{"opencost", "opencost/opencost", "cmd/costmodel"}

// openCost is the real program. It listens on every address, so it runs in the
// control plane's network, which has no route out.
type openCost struct {
	t *testing.T
	// url reaches it from the host.
	url string
	// prometheus is the one that it queries.
	prometheus atomic.Pointer[url.URL]
}

// startOpenCost takes the text of default.json, and that of a CSV price list if there is one.
func startOpenCost(t *testing.T, c *cluster.Cluster, config, priceList string) *openCost {
	t.Helper()
	o, dir := &openCost{t: t}, t.TempDir()
	o.backfill([]byte("up 1 0\n# EOF\n"))
	testcheck.Must(t, errors.Join(os.WriteFile(filepath.Join(dir, "default.json"), []byte(config), 0o600),
		os.WriteFile(filepath.Join(dir, "prices.csv"), []byte(priceList), 0o600)))

	toPrometheus := &httptest.Server{Listener: listenIn(t, c), Config: &http.Server{
		ReadHeaderTimeout: time.Minute,
		Handler:           &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(o.prometheus.Load()) }},
	}}
	toPrometheus.Start()
	t.Cleanup(toPrometheus.Close)
	free := listenIn(t, c)
	address := &url.URL{Scheme: "http", Host: free.Addr().String()}
	testcheck.Must(t, free.Close())

	var log strings.Builder
	command := exec.CommandContext(t.Context(), openCostProgram.path(t))
	command.Dir, command.Stderr, command.SysProcAttr = dir, &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	// The names are from its pkg/env/costmodelenv.go.
	command.Env = []string{
		// Otherwise it asks a cloud's metadata server where it is (getClusterProperties in its provider.go).
		"USE_CUSTOM_PROVIDER=true",
		"ERROR_REPORTING_ENABLED=false", "VALUES_REPORTING_ENABLED=false", "PRODUCT_ANALYTICS_ENABLED=false", "LOG_COLLECTION_ENABLED=false",
		"CLOUD_COST_ENABLED=false", "CUSTOM_COST_ENABLED=false", "CACHE_WARMING_ENABLED=false",
		fmt.Sprint("USE_CSV_PROVIDER=", priceList != ""), "CSV_PATH=prices.csv", "CONFIG_PATH=" + dir,
		"KUBERNETES_PORT=" + apiServerInside, "KUBECONFIG=" + kubeconfigInside(t, c),
		"PROMETHEUS_SERVER_ENDPOINT=" + toPrometheus.URL, "API_PORT=" + address.Port(),
	}
	testcheck.Must(t, c.ControlPlane().InNetwork(command.Start))
	t.Cleanup(func() {
		_ = command.Wait() // It has been killed.
		if t.Failed() {
			t.Logf("OpenCost's log:\n%s", &log)
		}
	})

	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(address) },
		Transport: &http.Transport{DialContext: c.ControlPlane().DialContext},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	})
	t.Cleanup(proxy.Close)
	o.url = proxy.URL
	return o
}

const apiServerInside = "https://127.0.0.1:6443"

// kubeconfigInside returns the path of a kubeconfig that works in the control plane's network.
func kubeconfigInside(t *testing.T, c *cluster.Cluster) string {
	t.Helper()
	config, err := clientcmd.LoadFromFile(c.Kubeconfig())
	testcheck.Must(t, err)
	for _, entry := range config.Clusters {
		entry.Server = apiServerInside
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	testcheck.Must(t, clientcmd.WriteToFile(*config, path))
	return path
}

func listenIn(t *testing.T, c *cluster.Cluster) (listener net.Listener) {
	t.Helper()
	testcheck.Must(t, c.ControlPlane().InNetwork(func() (err error) {
		listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		return err
	}))
	return listener
}

// backfill has OpenCost query a new Prometheus that holds this history.
func (o *openCost) backfill(history []byte) *prometheus.Server {
	o.t.Helper()
	server, err := prometheus.Backfill(o.t.Context(), history, o.t.TempDir())
	testcheck.Must(o.t, err)
	o.t.Cleanup(func() { testcheck.Must(o.t, server.Close()) })
	address, err := url.Parse(server.URL)
	testcheck.Must(o.t, err)
	o.prometheus.Store(address)
	return server
}

// samples returns the lines of its /metrics about nodes and pods, once it has priced so many nodes.
func (o *openCost) samples(nodes int) (lines []string) {
	o.t.Helper()
	var page []byte
	err := wait.PollUntilContextTimeout(o.t.Context(), 200*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, o.url+"/metrics", nil)
		if err != nil {
			return false, err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return false, err
		}
		page, err = io.ReadAll(response.Body)
		return strings.Count(string(page), "\nnode_total_hourly_cost{") == nodes, errors.Join(err, response.Body.Close())
	})
	if err != nil {
		o.t.Fatalf("waiting for OpenCost's prices: %v\n%s", err, page)
	}
	for line := range strings.SplitSeq(string(page), "\n") {
		if family, _, _ := strings.Cut(line, "_"); family == "node" || family == "kube" || family == "container" {
			lines = append(lines, line)
		}
	}
	return lines
}
