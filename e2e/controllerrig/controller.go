package controllerrig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

// Controller is a process of bin/kerf-controller.
type Controller struct {
	Proxy

	t       testing.TB
	process *exec.Cmd
	metrics string
}

// StartController starts a replica with any extra flags, which is killed when the test ends.
func (r *Rig) StartController(t testing.TB, identity string, flags ...string) *Controller {
	t.Helper()
	c := &Controller{t: t}
	handler, err := c.Handler(r.account)
	Must(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `{kind: Config, apiVersion: v1, current-context: rig,
  contexts: [{name: rig, context: {cluster: rig}}], clusters: [{name: rig, cluster: {server: %q}}]}`, server.URL), 0o600))

	free, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	c.metrics = free.Addr().String()
	Must(t, free.Close())
	root, err := cluster.RepoRoot()
	Must(t, err)

	var log bytes.Buffer
	c.process = exec.CommandContext(t.Context(), filepath.Join(root, "bin", "kerf-controller"), append([]string{
		"--kubeconfig", kubeconfig, "--identity", identity, "--metrics-address", c.metrics, "--probe-address=0",
	}, flags...)...)
	c.process.Stderr, c.process.SysProcAttr = &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Must(t, c.process.Start())
	t.Cleanup(func() {
		_ = c.process.Wait() // It has been killed, or waited for already.
		if t.Failed() {
			t.Logf("%s logged:\n%s", identity, &log)
		}
	})
	return c
}

// Stop asks the controller to exit, and waits until it has.
func (c *Controller) Stop() {
	c.t.Helper()
	Must(c.t, errors.Join(c.process.Process.Signal(syscall.SIGTERM), c.process.Wait()))
}

// Kill ends the controller as a crash would.
func (c *Controller) Kill() {
	c.t.Helper()
	Must(c.t, c.process.Process.Kill())
	_ = c.process.Wait() // It reports the signal.
}

// PeakMiB is the most memory that the controller has had resident.
func (c *Controller) PeakMiB() int {
	c.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.process.Process.Pid))
	Must(c.t, err)
	kibibytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	Must(c.t, err)
	return kibibytes / 1024
}

// Plans counts the times that the controller has worked out a node's spec.
func (c *Controller) Plans() int {
	return c.scrape().sum(`controller_runtime_reconcile_total{controller="planner"`)
}

// Surveys counts the times that it has worked out the status of the policies.
func (c *Controller) Surveys() int {
	return c.scrape().sum(`controller_runtime_reconcile_total{controller="reporter"`)
}

// Rounds counts the rounds of consolidation that have succeeded.
func (c *Controller) Rounds() int {
	return c.scrape().sum(`kerf_consolidation_rounds_total{result="success"`)
}

// AwaitIdle waits until the controller has made at least that many plans, and
// has no work in hand or in its queues.
func (c *Controller) AwaitIdle(plans int) {
	c.t.Helper()
	Eventually(c.t, func() error {
		made := c.Plans()
		m := c.scrape()
		if work := m.sum("workqueue_depth{") + m.sum("controller_runtime_active_workers{"); work > 0 || made < plans {
			return fmt.Errorf("the controller has made %d plans of %d, and has %d to do", made, plans, work)
		}
		return nil
	})
}

// exposition is the text of /metrics.
type exposition string

func (c *Controller) scrape() (text exposition) {
	c.t.Helper()
	Eventually(c.t, func() error {
		response, err := http.Get("http://" + c.metrics + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		text = exposition(body)
		return err
	})
	return text
}

// sum adds up the series that start with a prefix.
func (e exposition) sum(prefix string) (total int) {
	for line := range strings.Lines(string(e)) {
		if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
			value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
			total += int(value)
		}
	}
	return total
}
