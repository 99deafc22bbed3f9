package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

func TestUpgradeAndRollbackDisturbNoPodAndUninstallIsGuarded(t *testing.T) {
	e := own(t, cluster.Config{Nodes: []string{"H100-80GB:3"}})
	e.must(e.Install(t.Context()))
	e.resting = e.hardware()
	team := e.namespace("steady")
	pods := slices.Concat(
		e.run(workload{namespace: team, name: "small", class: "mig.nvidia.com"}),
		e.run(workload{namespace: team, name: "whole", class: "gpu.nvidia.com",
			devices: opaque("GpuConfig", "{strategy: TimeSlicing, timeSlicingConfig: {interval: Short}}")}),
	)
	gpus := e.gpus(e.Nodes[0])
	helm := func(args ...string) error {
		_, err := e.Helm(t.Context(), append(args, "--namespace", cluster.Namespace)...)
		return err
	}
	plugin := func() string {
		return e.kubectl("get", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component=plugin", "--output=name")
	}
	for _, change := range []func() error{
		func() error {
			return e.Install(t.Context(), "logLevel=1", "health.xids.109=ignore", "plugin.resources=null")
		},
		func() error { return helm("rollback", cluster.Release) },
	} {
		old := plugin()
		e.must(change())
		e.must(e.AwaitPlugin(t.Context()))
		if plugin() == old {
			t.Fatal("the plugin was not replaced")
		}
		e.checkUndisturbed(pods)
		if diff := cmp.Diff(gpus, e.gpus(e.Nodes[0])); diff != "" {
			t.Fatal(diff)
		}
	}

	if err := helm("uninstall", cluster.Release); err == nil || !strings.Contains(err.Error(), "steady/small-0") {
		t.Fatalf("uninstalling with live claims: got %v", err)
	}
	e.clear()
	e.must(helm("uninstall", cluster.Release))
}
