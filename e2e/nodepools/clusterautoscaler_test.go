//go:build interop

package nodepools

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/kerf-gpu/kerf/e2e/harness"
)

var clusterAutoscaler = autoscaler{name: "ClusterAutoscaler", source: "cluster-autoscaler", refusal: "NotTriggerScaleUp"}

func TestClusterAutoscaler(t *testing.T) {
	peers := os.Getenv("PEERS")
	program := filepath.Join(peers, "cluster-autoscaler")
	if _, err := os.Stat(program); err != nil || peers == "" {
		t.Fatalf("PEERS (%q) lacks cluster-autoscaler, which comes from kwok in https://github.com/kubernetes-sigs/cluster-autoscaler; "+
			"put it in a folder, and run make interop PEERS=FOLDER", peers)
	}
	s := start(t)
	s.startClusterAutoscaler(program)
	s.growFromZero(clusterAutoscaler)
	s.loseOnlyTheEmptyNode()
	// By now the autoscaler copies a live node's slices, and could add nodes for claims by itself.
	s.growUnderABurst()
	s.shrinkToZero(7)
	s.fallToTheNextPool(clusterAutoscaler, 8)
}

const providerConfig = `{apiVersion: v1alpha1, readNodesFrom: configmap, configmap: {name: kwok-provider-templates},
  nodegroups: {fromNodeLabelKey: %s}, nodes: {skipTaint: true}}`

const nodeTemplate = `---
apiVersion: v1
kind: Node
metadata:
  name: %[1]s
  labels: {%[3]s: %[1]s, accelerated: h100, kubernetes.io/os: linux}
  annotations: {cluster-autoscaler.kwok.nodegroup/max-count: "%[2]d"}
spec: {taints: [%[4]s]}
status:
  capacity: &resources {cpu: "16", memory: 256Gi, pods: "110"}
  allocatable: *resources
`

func (s *site) startClusterAutoscaler(program string) {
	var templates []byte
	for group, most := range map[string]int{goodGroup: 50, silentGroup: 50, fullGroup: 0} {
		templates = fmt.Appendf(templates, nodeTemplate, group, most, groupLabel, gpuTaint)
	}
	s.kubectl("create", "configmap", "kwok-provider-config", "--from-literal=config=---\n"+fmt.Sprintf(providerConfig, groupLabel))
	s.kubectl("create", "configmap", "kwok-provider-templates", "--from-literal=templates="+string(templates))
	harness.LogOnFailure(s.t, s.Cluster, "get configmap cluster-autoscaler-status --namespace=kube-system --output=yaml")

	// Only the waits differ from the defaults.
	s.runAutoscaler(program, []string{"KWOK_PROVIDER_MODE=local", "POD_NAMESPACE=default"},
		"--cloud-provider=kwok", "--kubeconfig="+s.Kubeconfig(), "--leader-elect=false", "--address="+harness.FreeAddress(s.t).String(), "--v=2",
		"--scan-interval=2s", "--scale-down-delay-after-add=10s", "--scale-down-unneeded-time=20s", "--unremovable-node-recheck-timeout=5s")
}
