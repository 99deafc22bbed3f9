package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/cluster"
)

func TestUpgradeAndRollbackDisturbNoPodAndUninstallIsGuarded(t *testing.T) {
	e := own(t, cluster.Config{Nodes: []string{"H100-80GB:3"}})
	e.must(e.Install(t.Context(), cluster.WithScheduler))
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
			return e.Install(t.Context(), cluster.WithScheduler, "logLevel=1", "health.xids.109=ignore", "plugin.resources=null")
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
	if !e.routes() {
		t.Error("an uninstall that was refused removed the routing")
	}
	// Helm upgrades no release that it has marked as uninstalling.
	e.must(helm("upgrade", cluster.Release, "helm/kerf", "--reuse-values"))
	e.clear()
	e.apply(workload{namespace: e.namespace("late"), name: "waiting", class: "mig.nvidia.com", selector: "false"}.manifests()...)
	// The rollback has replaced the controller, whose webhook a policy needs.
	e.must(e.AwaitController(t.Context()))
	e.apply(`{apiVersion: kerf.dev/v1alpha1, kind: GPUPolicy, metadata: {name: kept}, spec: {shares: 2}}`)
	e.kubectl("wait", "gpupolicy/kept", "--for=condition=Valid")
	e.checkUnroutes("late/waiting-0", "uninstall", cluster.Release)
	left := e.kubectl("get", "gpunodes,gpuconsolidations,resourceslices,leases,jobs,secrets", "--namespace", cluster.Namespace, "--output=name") +
		e.kubectl("get", "clusterroles,clusterrolebindings,validatingadmissionpolicies", "--selector=app.kubernetes.io/part-of=kerf", "--output=name") +
		e.kubectl("get", "nodes", "--selector="+v1alpha1.InUseLabel, "--output=name") +
		e.kubectl("get", "gpupolicy/kept", "--output=jsonpath={.status}")
	if left != "" {
		t.Errorf("the uninstall left\n%s", left)
	}
}

// checkStrandingIsRefused takes a release with the default paths and driver.
func (e *env) checkStrandingIsRefused() {
	e.t.Helper()
	allocate := func(name, driver, device, config string) {
		e.apply(workload{namespace: "default", name: name, class: "gpu.nvidia.com"}.claim())
		e.kubectl("patch", "resourceclaim", name, "--namespace=default", "--subresource=status", "--type=merge", "--patch",
			fmt.Sprintf(`status: {allocation: {devices: {results: [{request: gpu, driver: %s, pool: node-1, device: %s}], %s}}}`, driver, device, config))
	}
	// An empty refusal means that the change is accepted.
	check := func(value, refusal string) {
		e.t.Helper()
		_, err := e.Helm(e.ctx(), "upgrade", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--reuse-values", "--set", value)
		if (err == nil) != (refusal == "") || !strings.Contains(fmt.Sprint(err), refusal) {
			e.t.Errorf("%s: got %v, want %q", value, err, refusal)
		}
	}
	e.apply(workload{namespace: "default", name: "pending", class: "gpu.nvidia.com"}.claim())
	allocate("foreign", "fpga.example.com", "fpga-mps", "")
	allocate("whole", driver, "gpu-0", "")
	allocate("share", driver, "gpu-1-mps", "")
	allocate("configured", driver, "gpu-2", strings.Replace(opaque("GpuConfig", "{strategy: MPS}"), "{opaque", "{source: FromClaim, opaque", 1))
	check("driverName=gpu.example.com", "driverName from gpu.nvidia.com to gpu.example.com while claims hold GPUs (3, among them default/configured, default/share, default/whole)")
	check("kubeletDir=/data/kubelet", "kubeletDir from /var/lib/kubelet to /data/kubelet")
	check("cdiDir=/etc/cdi", "cdiDir from /var/run/cdi to /etc/cdi")
	check("mps.enabled=false", "claims use MPS (2, among them default/configured, default/share)")
	e.kubectl("delete", "resourceclaims", "--namespace=default", "share", "configured")
	check("mps.enabled=false,kubeletDir=/var/lib/kubelet/", "")
	e.kubectl("delete", "resourceclaims", "--namespace=default", "whole")
	check("driverName=gpu.example.com,kubeletDir=/data/kubelet,cdiDir=/etc/cdi", "")
}

func TestTheFirstReleaseIsUpgradedWithItsValues(t *testing.T) {
	e := own(t, cluster.Config{APIServerOnly: true})
	old := t.TempDir()
	e.must(os.CopyFS(old, os.DirFS("../helm/kerf")))
	values, err := os.ReadFile("testdata/first-release-values.yaml")
	e.must(err)
	e.must(os.WriteFile(filepath.Join(old, "values.yaml"), values, 0o600))
	for _, args := range [][]string{
		{"install", cluster.Release, old, "--create-namespace"},
		{"upgrade", cluster.Release, "helm/kerf", "--reuse-values"},
		{"upgrade", cluster.Release, "helm/kerf", "--reuse-values", "--set", cluster.WithScheduler},
	} {
		_, err := e.Helm(t.Context(), append(args, "--namespace", cluster.Namespace)...)
		e.must(err)
	}
	// The present default is larger, so this shows that the old values were used.
	got := e.kubectl("get", "deployment/kerf-scheduler", "--namespace", cluster.Namespace, "--output=jsonpath={..containers[0].resources.requests.memory}")
	if got != "128Mi" {
		t.Errorf("the scheduler requests %s of memory", got)
	}
	// The release's record has a tag from --set as a number of the kind that a file has.
	for _, value := range []string{"image.tag=20261229", "logLevel=1"} {
		_, err := e.Helm(t.Context(), "upgrade", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--reuse-values", "--set", value)
		e.must(err)
	}
	e.checkStrandingIsRefused()
	output, err := exec.CommandContext(t.Context(), "../bin/kerf-controller", "clean-up", "--kubeconfig", e.Kubeconfig()).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "still installed") {
		t.Errorf("cleaning up under a release: %v\n%s", err, output)
	}
}
