package gangs

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// CliqueLabel names a node's NVLink domain, as NVIDIA's tools do.
const CliqueLabel = "nvidia.com/gpu.clique"

// DefaultLevels are node labels from the widest to the narrowest. A node has only its own cloud's.
var DefaultLevels = []string{
	corev1.LabelTopologyZone,
	"topology.k8s.aws/network-node-layer-1", "topology.k8s.aws/network-node-layer-2", "topology.k8s.aws/network-node-layer-3", "topology.k8s.aws/network-node-layer-4",
	"cloud.google.com/gce-topology-block", "cloud.google.com/gce-topology-subblock",
	"oci.oraclecloud.com/rdma.hpc_island_id", "oci.oraclecloud.com/rdma.network_block_id", "oci.oraclecloud.com/rdma.local_block_id",
	CliqueLabel,
}

// Levels adds to the administrator's those that the gang names. Nothing says how wide they are, so they go first.
func (g *Gang) Levels(listed []string) []string {
	for _, level := range []string{g.Preferred, g.Required} {
		if level != "" && level != gang.Host && !slices.Contains(listed, level) {
			listed = slices.Concat([]string{level}, listed)
		}
	}
	return listed
}

// TopologyOf keeps the nodes' order.
func TopologyOf(levels []string, nodes []*corev1.Node) *gang.Topology {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return gang.NewTopology(levels, names, func(node int, level string) string { return nodes[node].Labels[level] })
}
