package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const driver = "gpu.nvidia.com"

var (
	patience = flag.Duration("patience", 4*time.Minute, "how long to wait for something before a test fails")

	// idle holds the clusters that most tests use. Each test has one to itself, and leaves it empty.
	idle = make(chan *cluster.Cluster, 64)
	// leases holds the cluster of each running test, for its subtests.
	leases   sync.Map
	stateDir string
	// quick makes the plugin notice changes sooner than it does by default, and export every series.
	quick = []string{"plugin.extraArgs={--scan-interval=1s}", "metrics.sampleInterval=500ms", "metrics.dcgmNames=true"}
)

func TestMain(m *testing.M) {
	var err error
	if stateDir, err = os.MkdirTemp("", "kerf-e2e-"); err == nil {
		m.Run()
		dirs, _ := filepath.Glob(filepath.Join(stateDir, "*"))
		for _, dir := range dirs {
			err = errors.Join(err, cluster.Down(context.Background(), dir))
		}
		err = errors.Join(err, os.RemoveAll(stateDir))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// env is one test's view of a cluster.
type env struct {
	*cluster.Cluster
	t *testing.T
	// resting is how the GPUs were when the test began.
	resting []string
}

// lease returns an idle cluster, or starts one. There are thus no more than tests that run at once.
func lease(t *testing.T) *cluster.Cluster {
	t.Helper()
	select {
	case c := <-idle:
		return c
	default:
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp(stateDir, "") //nolint:usetesting // The cluster outlives the test.
	testcheck.Must(t, err)
	c, err := cluster.Start(ctx, cluster.Config{Dir: dir, Nodes: []string{"H100-80GB:8", "A100-40GB:4+mig,L4:2"}})
	testcheck.Must(t, err)
	testcheck.Must(t, c.Install(ctx, quick...))
	return c
}

// use gives a test a cluster with Kerf installed, and afterwards checks that deleting the
// test's namespaces leaves nothing on the GPUs or on disk. Such tests run side by side.
func use(t *testing.T) *env {
	t.Helper()
	test, _, _ := strings.Cut(t.Name(), "/")
	leased, ok := leases.Load(test)
	if !ok {
		t.Parallel()
		e := &env{Cluster: lease(t), t: t}
		leases.Store(test, e.Cluster)
		t.Cleanup(func() {
			leases.Delete(test)
			if t.Failed() {
				// What it has left would fail the next test too.
				e.must(e.Down(e.ctx()))
				return
			}
			idle <- e.Cluster
		})
		offered := e.awaitFullOffer()
		t.Cleanup(func() {
			if !t.Failed() {
				e.awaitRest(offered)
			}
		})
		leased = e.Cluster
	}
	e := &env{Cluster: leased.(*cluster.Cluster), t: t}
	e.resting = e.hardware()
	t.Cleanup(e.clear)
	return e
}

// awaitRest waits until the next test would notice nothing of this one. The slices lag
// behind a deleted policy or pod, and a controller that was cut off has to restart.
func (e *env) awaitRest(offered []string) {
	e.t.Helper()
	e.eventually(func() error {
		if diff := cmp.Diff(offered, e.offer()); diff != "" {
			return fmt.Errorf("the nodes do not offer what they did:\n%s", diff)
		}
		return e.tryPolicy()
	})
}

// own gives a test a cluster of its own, with nothing installed. Such tests run side by side.
func own(t *testing.T, config cluster.Config) *env {
	t.Helper()
	t.Parallel()
	return &env{Cluster: harness.StartCluster(t, config), t: t}
}

func (e *env) must(err error) {
	e.t.Helper()
	testcheck.Must(e.t, err)
}

// ctx also works during clean-up, when the test's own context has ended.
func (e *env) ctx() context.Context {
	return context.WithoutCancel(e.t.Context())
}

// eventually repeats a check until it passes. The limit only ends a test that has failed.
func (e *env) eventually(check func() error) {
	e.t.Helper()
	deadline := time.Now().Add(*patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			events, _ := e.Kubectl(e.ctx(), "get", "events", "--all-namespaces", "--field-selector=type=Warning")
			e.t.Fatalf("%v\n%s", err, events)
		}
		time.Sleep(200 * time.Millisecond)
	}
}
