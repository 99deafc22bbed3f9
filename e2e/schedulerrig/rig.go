// Package schedulerrig runs a real scheduler as a plain process, on a real
// control plane whose Nodes are made up. No pod runs.
package schedulerrig

import (
	"context"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// The name of the driver, and the namespace of pods and claims.
const (
	Driver    = "gpu.nvidia.com"
	Namespace = metav1.NamespaceDefault
)

var (
	must       = testcheck.Must
	eventually = testcheck.Eventually
)

// Rig is a control plane on which the chart is installed, with routing.
type Rig struct {
	*cluster.Cluster
	// Installed is the chart's scheduler.
	Installed Installed
}

// Installed is what the chart gives its scheduler.
type Installed struct {
	// Config is a KubeSchedulerConfiguration.
	Config  string
	Account *rest.Config
}

// Start returns a rig that lasts as long as the test.
func Start(t testing.TB, config cluster.Config) *Rig {
	t.Helper()
	c := harness.StartCluster(t, config)
	compact := rest.CopyConfig(c.RESTConfig)
	compact.ContentType = runtime.ContentTypeProtobuf
	c.Client = kubernetes.NewForConfigOrDie(compact)

	r := &Rig{Cluster: c}
	r.InstallChart(t)
	must(t, c.AwaitRouting(t.Context()))
	r.Installed = Find(t, c)
	return r
}

// InstallChart installs or upgrades the chart, with more values for helm's --set.
func (r *Rig) InstallChart(t testing.TB, values ...string) {
	t.Helper()
	_, err := r.Helm(t.Context(), "upgrade", "--install", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--create-namespace",
		"--set", strings.Join(append(values, cluster.WithScheduler, "controller.enabled=false"), ","))
	must(t, err)
}

// Find reads the scheduler's configuration and credentials from a cluster that has them.
func Find(t testing.TB, c *cluster.Cluster) Installed {
	t.Helper()
	config, err := c.Client.CoreV1().ConfigMaps(cluster.Namespace).Get(t.Context(), cluster.SchedulerDeployment, metav1.GetOptions{})
	must(t, err)
	account, err := c.Account(t.Context(), cluster.SchedulerDeployment)
	must(t, err)
	return Installed{Config: config.Data["config.yaml"], Account: account}
}

// Each acts on several items at a time.
func Each[T any](t testing.TB, items []T, act func(context.Context, T) error) {
	t.Helper()
	group, ctx := errgroup.WithContext(context.WithoutCancel(t.Context()))
	group.SetLimit(8)
	for _, item := range items {
		group.Go(func() error { return act(ctx, item) })
	}
	must(t, group.Wait())
}
