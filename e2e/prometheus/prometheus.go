// Package prometheus runs a real Prometheus beside a local cluster, and has it
// scrape what the chart's PodMonitors ask for.
package prometheus

import (
	"bytes"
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
	"syscall"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

// Interval is the time between scrapes.
const Interval = 500 * time.Millisecond

// patience bounds each wait. On a busy machine many scrapes take longer than Interval, and fail.
const patience = 3 * time.Minute

// Server is a running Prometheus.
type Server struct {
	// URL reaches it from the host.
	URL string

	api     promv1.API
	process *exec.Cmd
	proxy   *httptest.Server
}

// Command prepares prometheus or promtool.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	repo, err := cluster.RepoRoot()
	cmd := exec.CommandContext(ctx, filepath.Join(repo, ".local/tools/prometheus", program), args...)
	if _, missing := os.Stat(cmd.Path); err != nil || missing != nil {
		cmd.Err = fmt.Errorf("cannot find %s: run `make e2e-tools`: %w", program, errors.Join(err, missing))
	}
	return cmd
}

// Start scrapes the pods that Kerf has now, and keeps its files in dir. It
// returns once every target is up, which takes Prometheus about five seconds.
func Start(ctx context.Context, c *cluster.Cluster, dir string) (*Server, error) {
	jobs, err := scrapeJobs(ctx, c)
	if err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(config{Jobs: jobs})
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, "prometheus.yml"), text, 0o600); err != nil {
		return nil, err
	}
	// Pods can be reached from the control plane's network.
	s, err := launch(ctx, dir, c.ControlPlane().InNetwork, c.ControlPlane().DialContext)
	if err != nil {
		return nil, err
	}
	return s.await(ctx, func() error { return s.checkTargets(ctx, jobs) })
}

// await closes the server if it does not get ready.
func (s *Server) await(ctx context.Context, ready func() error) (*Server, error) {
	var last error
	if wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, false, func(context.Context) (bool, error) {
		last = ready()
		return last == nil, nil
	}) != nil {
		return nil, errors.Join(fmt.Errorf("waiting for Prometheus: %w", errors.Join(last, ctx.Err())), s.Close())
	}
	return s, nil
}

// launch starts it in some network, which dial reaches.
func launch(ctx context.Context, dir string, inNetwork func(func() error) error, dial func(context.Context, string, string) (net.Conn, error)) (*Server, error) {
	s, address := &Server{}, &url.URL{Scheme: "http"}
	if err := inNetwork(func() error {
		free, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		address.Host = free.Addr().String()
		s.process = Command(context.WithoutCancel(ctx), "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
			"--web.listen-address="+address.Host, "--log.level=error")
		s.process.Dir, s.process.Stderr = dir, os.Stderr
		s.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if err := free.Close(); err != nil {
			return err
		}
		return s.process.Start()
	}); err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(address)
	proxy.Transport = &http.Transport{DialContext: dial}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
	s.proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A server closes a request's body once the answer begins, and a proxy that still reads it drops the connection.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			proxy.ErrorHandler(w, r, err)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	client, err := api.NewClient(api.Config{Address: s.proxy.URL})
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.URL, s.api = s.proxy.URL, promv1.NewAPI(client)
	return s, nil
}

func (s *Server) checkTargets(ctx context.Context, jobs []job) error {
	targets, err := s.api.Targets(ctx)
	if err != nil {
		return err
	}
	for _, target := range targets.Active {
		if target.Health != promv1.HealthGood {
			return fmt.Errorf("%s is %s: %s", target.ScrapeURL, target.Health, target.LastError)
		}
	}
	want := 0
	for _, j := range jobs {
		want += len(j.Targets)
	}
	if len(targets.Active) != want {
		return fmt.Errorf("it has %d targets of %d", len(targets.Active), want)
	}
	return nil
}

// Query evaluates an expression now.
func (s *Server) Query(ctx context.Context, expression string) (model.Vector, error) {
	value, _, err := s.api.Query(ctx, expression, time.Time{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", expression, err)
	}
	vector, ok := value.(model.Vector)
	if !ok {
		return nil, fmt.Errorf("%s is a %s, not a vector", expression, value.Type())
	}
	return vector, nil
}

// Close ends Prometheus.
func (s *Server) Close() error {
	s.proxy.Close()
	err := s.process.Process.Kill()
	_ = s.process.Wait() // It can only report the kill.
	return err
}
