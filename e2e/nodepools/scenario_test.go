//go:build interop

package nodepools

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

const smallClaim = `{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: small}, spec: {spec: {devices: {requests: [{name: gpu, exactly: {
  deviceClassName: mig.nvidia.com, selectors: [{cel: {expression: 'device.attributes["gpu.nvidia.com"].profile == "1g.10gb"'}}]}}]}}}}`

var (
	// Seven of small fill a node, and one of classic or sized does.
	small   = workload{name: "small", resources: "claims: [{name: gpu}]", spec: "resourceClaims: [{name: gpu, resourceClaimTemplateName: small}]"}
	classic = workload{name: "classic", resources: "limits: {nvidia.com/gpu: 1}"}
	sized   = workload{name: "sized", resources: "limits: {kerf.dev/gpu-memory: 75Gi}"}
	trio    = workload{name: "trio", resources: classic.resources, annotations: `kueue.x-k8s.io/pod-group-name: trio, kueue.x-k8s.io/pod-group-total-count: "3"`}
	// No node would help stray. It waits through the whole test.
	stray = workload{name: "stray", resources: small.resources, spec: small.spec + ", nodeSelector: {example.com/rack: none}"}
)

// autoscaler is what the scenario needs to know of one.
type autoscaler struct {
	// name is the one that a GPUNodePool uses.
	name string
	// source and refusal identify its Event on a pod for which it adds no node.
	source, refusal string
}

func (s *site) addPool(a autoscaler, group, more string) {
	s.t.Helper()
	s.apply(`{apiVersion: kerf.dev/v1alpha1, kind: GPUNodePool, metadata: {name: %[1]s}, spec: {
  autoscaler: %[2]s, nodeSelector: {%[3]s: %[1]s}, gpus: {model: H100-80GB, count: 1}, taints: [%[4]s], %[5]s}}`, group, a.name, groupLabel, gpuTaint, more)
}

// growFromZero leaves four full nodes, after four launches.
func (s *site) growFromZero(a autoscaler) {
	s.apply("%s", smallClaim)
	s.deploy(small, 14)
	s.deploy(stray, 1)
	s.await("without a pool, the autoscaler adds no node for a claim", func() error {
		return s.hasEvent(metav1.NamespaceDefault, small.name, a.source, a.refusal)
	})
	s.checkLaunches(0)

	s.addPool(a, goodGroup, `price: 3`)
	s.awaitRunning(small, 14, 2)
	s.deploy(classic, 1)
	s.awaitRunning(classic, 1, 3)
	s.deploy(sized, 1)
	s.awaitRunning(sized, 1, 4)
}

// loseOnlyTheEmptyNode leaves three nodes. The autoscaler has weighed them all by the time that it removes the fourth.
func (s *site) loseOnlyTheEmptyNode() {
	before := slices.Concat(s.running(small), s.running(classic))
	s.deploy(sized, 0)
	s.awaitNodes(3)
	if after := slices.Concat(s.running(small), s.running(classic)); !slices.Equal(before, after) {
		s.t.Fatalf("the pods on full nodes were %v, and are now %v", before, after)
	}
}

// growUnderABurst adds pods for three nodes, most of them while the first boots. That makes seven launches.
func (s *site) growUnderABurst() {
	s.deploy(small, 17)
	s.await("a node is booting", func() error {
		if s.launches(goodGroup) < 5 {
			return errors.New("no node has been launched")
		}
		return nil
	})
	s.deploy(small, 26)
	s.deploy(small, 35)
	s.awaitRunning(small, 35, 7)
}

func (s *site) shrinkToZero(launches int) {
	s.deploy(small, 0)
	s.deploy(classic, 0)
	s.awaitNodes(0)
	s.checkLaunches(launches)
}

// growForAGang launches three nodes, of which none goes while it waits empty for the others.
func (s *site) growForAGang(launches int) {
	s.deploy(trio, 2)
	s.await("no node is requested for a gang that lacks a member", func() error {
		return s.hasEvent(metav1.NamespaceDefault, trio.name, "kerf-controller", "NoNodeRequested")
	})
	s.deploy(trio, 3)
	s.awaitRunning(trio, 3, launches)
	s.deploy(trio, 0)
	s.awaitNodes(0)
}

// fallToTheNextPool offers two cheaper pools that deliver nothing. The last one's boards are known only from its past nodes.
func (s *site) fallToTheNextPool(a autoscaler, launches int) {
	s.kubectl("patch", "gpunodepool", goodGroup, "--type=merge", `--patch={"spec": {"gpus": null}}`)
	s.addPool(a, fullGroup, `price: 1`)
	s.addPool(a, silentGroup, `price: 2, launchTimeout: 30s`)
	s.deploy(small, 1)
	s.await("the autoscaler refuses the cheapest pool", func() error { return s.hasEvent(cluster.Namespace, "", a.source, a.refusal) })
	s.awaitRunning(small, 1, launches)
	if full, silent := s.launches(fullGroup), s.launches(silentGroup); full != 0 || silent != 1 {
		s.t.Errorf("the full group had %d nodes and the silent one %d, want 0 and 1", full, silent)
	}
}
