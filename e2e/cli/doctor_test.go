package cli

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/schedulerrig"
	"github.com/kerf-gpu/kerf/internal/cli/doctor"
)

// awaitDiagnosis waits until the findings, notes aside, are just those wanted.
func awaitDiagnosis(t *testing.T, code int, want string, args ...string) (report doctor.Report) {
	t.Helper()
	eventually(t, func() error {
		run := kerf(t, append(args, "doctor", "-o", "json")...)
		report = decode[doctor.Report](t, run)
		var got []string
		for _, check := range report.Checks {
			for _, finding := range check.Findings {
				if finding.Severity != doctor.Note {
					got = append(got, check.Name+":"+finding.Reason)
				}
			}
		}
		if strings.Join(got, " ") != want || run.code != code {
			return fmt.Errorf("exit code %d and %v, want %d and %s:\n%s", run.code, got, code, want, run.stdout)
		}
		return nil
	})
	return report
}

func TestDoctorPassesAHealthyClusterWithItsDocumentedRights(t *testing.T) {
	grant(t, "doctor", findKerf+`, {nonResourceURLs: [/metrics], verbs: [get]}, {apiGroups: [""], resources: [nodes, pods], verbs: [list]},
		{apiGroups: [resource.k8s.io], resources: [resourceslices, resourceclaims, deviceclasses], verbs: [list]}, {apiGroups: [kerf.dev], resources: [gpunodes, gpupolicies, gpunodepools, gpuquotas], verbs: [list]},
		{apiGroups: [kerf.dev], resources: [gpuconsolidations], resourceNames: [cluster], verbs: [get]},
		{apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [kerf], verbs: [get]}`,
		`{apiGroups: [""], resources: [pods], verbs: [list]}, {apiGroups: [apps], resources: [daemonsets, deployments], verbs: [list]},
		{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}`)
	awaitDiagnosis(t, 0, "", "--as=doctor")
	t.Log("\n" + awaitKerf(t, []string{"doctor"}, 0, "driver 535.261.3 under /var/lib/kerf-sim on 1 node, driver 615.", "6 GPUs on 2 nodes", "kerf-controller 1/1, the webhook").stdout)
	// The plugin reports nothing for a scan in which containerd was slow to answer.
	eventually(t, func() error {
		if said := kubectl(t, "get", "gpunode/node-1", "-o", "jsonpath={.status.plugin.cdiSpecDirs}"); !strings.Contains(said, "/var/run/cdi") {
			return fmt.Errorf("containerd says %q of CDI", said)
		}
		return nil
	})

	blind := kerf(t, "doctor", "--as=nobody").expect(t, 1, "unchecked", "/metrics", "ask the cluster's administrator")
	if strings.Contains("\n"+blind.stdout, "\nok ") {
		t.Errorf("a check passed without a right to read:\n%s", blind.stdout)
	}
	if down := kerf(t, "doctor", "--server=https://"+closedPort(t)).expect(t, 1, "cannot reach the API server"); down.stdout != "" || strings.Count(down.stderr, "\n") != 1 {
		t.Errorf("%+v", down)
	}
}

func TestDoctorSeesANewControllerCrashBehindTheOld(t *testing.T) {
	inKerf := func(args ...string) {
		kubectl(t, append(args, "--namespace", cluster.Namespace, "deployment/kerf-controller")...)
	}
	t.Cleanup(func() {
		inKerf("rollout", "undo")
		inKerf("rollout", "status")
	})
	inKerf("patch", "--type=json", `--patch=[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--no-such-flag"}]`)
	awaitDiagnosis(t, 3, "rollouts:ComponentCrashing rollouts:RolloutUnfinished")
}

func TestDoctorSaysWhyADaemonSetHasNoPods(t *testing.T) {
	apply(t, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: refused, namespace: `+cluster.Namespace+`, labels: {app.kubernetes.io/part-of: kerf}},
  spec: {selector: {matchLabels: {app: refused}}, template: {metadata: {labels: {app: refused}},
  spec: {serviceAccountName: nobody, tolerations: [{operator: Exists}], containers: [{name: main, image: none}]}}}}`)
	eventually(t, func() error {
		if said := kerf(t, "doctor").stdout; !strings.Contains(said, "the pods of refused are refused") || !strings.Contains(said, `serviceaccount "nobody" not found`) {
			return fmt.Errorf("it says %s", said)
		}
		return nil
	})
}

func TestDoctorSeesASchedulerThatCannotSeeTheGPUs(t *testing.T) {
	apply(t, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: hub, namespace: default}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: hub},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: hub, namespace: default}]}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: hub-notebook, namespace: default},
  spec: {schedulerName: hub, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 1}}}]}}`)
	account := rest.AnonymousClientConfig(use(t).RESTConfig)
	account.BearerToken = strings.TrimSpace(kubectl(t, "create", "token", "hub", "--namespace=default"))
	hub := schedulerrig.Installed{Account: account, Config: "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{schedulerName: hub}]}"}
	awaitRight(t, use(t), "system:serviceaccount:default:hub", "", "pods")
	hub.Run(t, schedulerrig.Stock, "--emulated-version=1.35")
	awaitDiagnosis(t, 3, "schedulers:SchedulerBlind")
}

func closedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().String()
}

func TestDoctorFindsRealFaults(t *testing.T) {
	node := use(t).Nodes[1]
	t.Cleanup(func() {
		eventually(t, func() error {
			if taints := kubectl(t, "get", "resourceslices", "--field-selector=spec.nodeName="+node.Name, "-o", "jsonpath={..taints}"); taints != "" {
				return fmt.Errorf("taints remain: %.200s", taints)
			}
			return nil
		})
	})
	// A socket's path must be short.
	sockets := filepath.Join(t.TempDir(), "s")
	must(t, os.Symlink(node.HostPath("/var/lib/kubelet/device-plugins"), sockets))
	rival, err := net.Listen("unix", filepath.Join(sockets, "nvidia-gpu.sock"))
	must(t, err)
	t.Cleanup(func() { _ = rival.Close() })
	must(t, os.Remove(node.HostPath("/var/lib/kerf-sim/usr/bin/nvidia-modprobe")))
	uvm := node.HostPath("/var/lib/kerf-sim/dev/nvidia-uvm")
	must(t, os.Rename(uvm, uvm+".away"))
	t.Cleanup(func() { _ = os.Rename(uvm+".away", uvm) })
	apply(t, `{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: stale},
  spec: {driver: gpu.nvidia.com, nodeName: gone, pool: {name: gone, generation: 1, resourceSliceCount: 1}}}`)

	report := awaitDiagnosis(t, 3, "driver-root:DriverIncomplete rivals:DevicePluginFound slices:SlicesOfGoneNode")
	t.Log("\n" + awaitKerf(t, []string{"doctor"}, 3, "on node-2: NVIDIA's device plugin", "nvidia-modprobe", "on gone").stdout)

	must(t, rival.Close())
	must(t, os.Rename(uvm+".away", uvm))
	for _, check := range report.Checks {
		if check.Name == "slices" {
			kubectl(t, strings.Fields(check.Findings[0].Command)[1:]...)
		}
	}
	awaitDiagnosis(t, 0, "")
}
