// Package controllerrig runs the real kerf-controller as a plain process, on a
// real API server. The test plays the plugins and the scheduler.
package controllerrig

import (
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// Driver is the name of the driver whose claims the controller follows.
const Driver = "gpu.nvidia.com"

// Rig is an API server with the chart's objects, less the webhook.
type Rig struct {
	Cluster *cluster.Cluster
	// Client acts as the administrator.
	Client client.WithWatch
	// account has the permissions that the chart gives the controller.
	account *rest.Config
}

// Start returns a rig that lasts as long as the test.
func Start(t testing.TB) *Rig {
	t.Helper()
	ctx, c := t.Context(), harness.StartCluster(t, cluster.Config{APIServerOnly: true})
	_, err := c.Helm(ctx, "install", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--create-namespace")
	testcheck.Must(t, err)
	_, err = c.Kubectl(ctx, "delete", "validatingwebhookconfiguration", "kerf")
	testcheck.Must(t, err)
	return On(t, c)
}

// On returns a rig on a cluster that has the chart's objects already.
func On(t testing.TB, c *cluster.Cluster) *Rig {
	t.Helper()
	ctx := t.Context()
	account, err := c.Account(ctx, cluster.ControllerDeployment)
	testcheck.Must(t, err)

	r := &Rig{Cluster: c, account: account}
	log.SetLogger(klog.Background())
	types := runtime.NewScheme()
	testcheck.Must(t, errors.Join(scheme.AddToScheme(types), v1alpha1.AddToScheme(types)))
	r.Client, err = client.NewWithWatch(c.RESTConfig, client.Options{Scheme: types})
	testcheck.Must(t, err)
	testcheck.Eventually(t, func() error {
		probe := &v1alpha1.GPUPolicy{}
		probe.Name = "probe"
		return errors.Join(r.Client.Create(ctx, probe, client.DryRunAll), r.Client.List(ctx, &v1alpha1.GPUNodeList{}))
	})
	return r
}
