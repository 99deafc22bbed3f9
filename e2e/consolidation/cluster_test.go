package consolidation

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// deployment runs where a node has its name as a label. Only a fence keeps its
// pod from landing back: it prefers its home, and tolerates every node taint.
// Its claim has alternatives, as that of a size has.
const deployment = `
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %[1]s}, spec: {spec: {devices: {requests: [{name: gpu, firstAvailable: [
  {name: too-large, deviceClassName: shared.gpu.nvidia.com, capacity: {requests: {memory: 1Ti}}},
  {name: partition, deviceClassName: mig.nvidia.com, selectors: [{cel: {expression: 'device.attributes["gpu.nvidia.com"].profile == "%[2]s"'}}]}]}]}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {selector: {matchLabels: {app: %[1]s}}, template: {
  metadata: {labels: {app: %[1]s}, annotations: {%[4]s}},
  spec: {
    nodeSelector: {%[1]s: welcome}, tolerations: [{operator: Exists}], terminationGracePeriodSeconds: 1,
    affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
      {weight: 100, preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[3]s]}]}}]}},
    resourceClaims: [{name: gpu, resourceClaimTemplateName: %[1]s}],
    containers: [{name: main, image: %[5]q, command: [sh, -c, "trap exit TERM; sleep 86400 & wait"], resources: {claims: [{name: gpu}]}}]}}}}`

type site struct {
	*cluster.Cluster
	t     *testing.T
	began time.Time
}

func start(t *testing.T, mode string, nodes ...string) *site {
	t.Parallel()
	began := time.Now()
	c := harness.StartCluster(t, cluster.Config{Nodes: nodes})
	harness.LogOnFailure(t, c,
		"get gpuconsolidations --output=yaml", "get pods,devicetaintrules --all-namespaces --output=wide", "events",
		"logs --namespace=kerf-system deployment/kerf-controller --tail=30",
	)
	testcheck.Must(t, c.Install(t.Context(), cluster.WithScheduler, "scheduler.replicas=1", "mps.enabled=false", "consolidation.mode="+mode,
		"metrics.sampleInterval=500ms", "consolidation.interval=1s", "consolidation.idleAfter=1s"))
	return &site{Cluster: c, t: t, began: began}
}

func (s *site) await(what string, check func() error) {
	s.t.Helper()
	testcheck.Eventually(s.t, check)
	s.t.Logf("%2.0f s: %s", time.Since(s.began).Seconds(), what)
}

func (s *site) kubectl(args ...string) string {
	s.t.Helper()
	output, err := s.Kubectl(s.t.Context(), args...)
	testcheck.Must(s.t, err)
	return output
}

func (s *site) setMode(mode string) {
	s.t.Helper()
	_, err := s.Helm(s.t.Context(), "upgrade", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--reuse-values", "--set", "consolidation.mode="+mode)
	testcheck.Must(s.t, err)
}

// deploy starts a workload that may run only at home, until it is welcome elsewhere.
func (s *site) deploy(app, profile, home, annotations string) {
	s.t.Helper()
	s.welcome(app, home)
	_, err := s.Feed(s.t.Context(), "---"+fmt.Sprintf(deployment, app, profile, home, annotations, image.WorkloadName), "create", "--validate=false")
	testcheck.Must(s.t, err)
}

func (s *site) welcome(app, node string) {
	s.t.Helper()
	s.kubectl("label", "node", node, app+"=welcome")
}

// pod returns a workload's one pod that is not being deleted, or an empty one.
func (s *site) pod(app string) (found corev1.Pod) {
	s.t.Helper()
	list, err := s.Client.CoreV1().Pods(metav1.NamespaceDefault).List(s.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	testcheck.Must(s.t, err)
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil {
			found = pod
		}
	}
	return found
}

func (s *site) runs(app, node string) error {
	if pod := s.pod(app); pod.Spec.NodeName != node || pod.Status.Phase != corev1.PodRunning {
		return fmt.Errorf("%s is %s on %q, and should run on %s", app, pod.Status.Phase, pod.Spec.NodeName, node)
	}
	return nil
}

// hold keeps a workload's pod from going once it is evicted, and so its step from ending.
func (s *site) hold(app string) (release func()) {
	name := s.pod(app).Name
	s.kubectl("patch", "pod", name, "--type=merge", `--patch={"metadata": {"finalizers": ["example.com/hold"]}}`)
	return func() { s.kubectl("patch", "pod", name, "--type=merge", `--patch={"metadata": {"finalizers": null}}`) }
}

func (s *site) status() v1alpha1.GPUConsolidationStatus {
	s.t.Helper()
	var object v1alpha1.GPUConsolidation
	testcheck.Eventually(s.t, func() error {
		body, err := s.Client.Discovery().RESTClient().Get().AbsPath("/apis/kerf.dev/v1alpha1/gpuconsolidations/cluster").DoRaw(s.t.Context())
		if err != nil {
			return err
		}
		return json.Unmarshal(body, &object)
	})
	return object.Status
}

func (s *site) fences() []resourceapi.DeviceTaintRule {
	s.t.Helper()
	list, err := s.Client.ResourceV1().DeviceTaintRules().List(s.t.Context(), metav1.ListOptions{})
	testcheck.Must(s.t, err)
	return list.Items
}

func (s *site) leader() string {
	s.t.Helper()
	lease, err := s.Client.CoordinationV1().Leases(cluster.Namespace).Get(s.t.Context(), "kerf-controller", metav1.GetOptions{})
	testcheck.Must(s.t, err)
	return *lease.Spec.HolderIdentity
}

// metrics returns the leader's.
func (s *site) metrics() string {
	body, _ := s.Client.CoreV1().Pods(cluster.Namespace).ProxyGet("https", s.leader(), "8080", "/metrics", nil).DoRaw(s.t.Context()) // A failure shows as a missing series.
	return string(body)
}
