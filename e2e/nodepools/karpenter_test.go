//go:build interop

package nodepools

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var karpenter = autoscaler{name: "Karpenter", source: "karpenter", refusal: "FailedScheduling"}

func TestKarpenter(t *testing.T) {
	s := start(t)
	s.startKarpenter()
	s.growFromZero(karpenter)
	s.loseOnlyTheEmptyNode()
	s.growUnderABurst()
	s.await("every node is initialised", func() error {
		for _, node := range s.nodes(goodGroup) {
			if node.Labels["karpenter.sh/initialized"] != "true" {
				return fmt.Errorf("%s is not initialised", node.Name)
			}
		}
		return nil
	})

	drained := s.podsOf(classic)[0].Spec.NodeName
	s.kubectl("delete", "node", drained, "--wait=false")
	s.await("a drain ends", func() error {
		if slices.ContainsFunc(s.nodes(goodGroup), func(node corev1.Node) bool { return node.Name == drained }) {
			return fmt.Errorf("%s is still there", drained)
		}
		return nil
	})
	s.awaitRunning(classic, 1, 8)

	s.shrinkToZero(8)
	s.growForAGang(11)
	s.fallToTheNextPool(karpenter, 12)
}

// instanceTypes has nvidia.com/gpu, as those of a cloud have, so that Karpenter would launch for that by itself.
const instanceTypes = `[{"name": "h100.xlarge", "architecture": "amd64", "operatingSystems": ["linux"],
  "resources": {"cpu": "16", "memory": "256Gi", "ephemeral-storage": "1Ti", "nvidia.com/gpu": "1"},
  "offerings": [{"Price": 3, "Requirements": [
    {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
    {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a"]}]}]}]`

const nodePool = `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: %[1]s}, spec: {
  limits: {cpu: %[2]d}, disruption: {consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 0s, budgets: [{nodes: 100%%}]},
  template: {
    metadata: {labels: {%[3]s: %[1]s, accelerated: h100}},
    spec: {nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}, requirements: [], taints: [%[4]s]}}}}`

func (s *site) startKarpenter() {
	testcheck.Must(s.t, s.CreateKarpenterCRDs(s.t.Context()))
	s.apply("{apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: default}}")
	for group, cpus := range map[string]int{goodGroup: 1000, silentGroup: 1000, fullGroup: 0} {
		s.apply(nodePool, group, cpus, groupLabel, gpuTaint)
	}
	harness.LogOnFailure(s.t, s.Cluster, "get nodepools,nodeclaims --output=wide")

	types := filepath.Join(s.t.TempDir(), "instance-types.json")
	testcheck.Must(s.t, os.WriteFile(types, []byte(instanceTypes), 0o600))
	root, err := cluster.RepoRoot()
	testcheck.Must(s.t, err)
	s.runAutoscaler(filepath.Join(root, ".local/tools/karpenter/karpenter"), []string{"SYSTEM_NAMESPACE=kube-system"},
		"--disable-leader-election", "--instance-types-file-path="+types,
		fmt.Sprint("--metrics-port=", harness.FreeAddress(s.t).Port), fmt.Sprint("--health-probe-port=", harness.FreeAddress(s.t).Port))
	s.kubectl("wait", "--for=condition=Ready", "nodepools", "--all", "--timeout=2m")
}
