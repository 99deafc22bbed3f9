package packing

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// topologyCache keeps the topology until the levels, the nodes or their labels change.
type topologyCache struct {
	levels   []string
	nodes    []*corev1.Node
	topology *gang.Topology
}

func (t *topologyCache) of(levels []string, candidates []*candidate) *gang.Topology {
	nodes := make([]*corev1.Node, len(candidates))
	for i, c := range candidates {
		nodes[i] = c.object
	}
	same := func(a, b *corev1.Node) bool { return a == b || a.Name == b.Name && maps.Equal(a.Labels, b.Labels) }
	if t.topology == nil || !slices.Equal(levels, t.levels) || !slices.EqualFunc(nodes, t.nodes, same) {
		t.topology = gangs.TopologyOf(levels, nodes)
	}
	t.levels, t.nodes = levels, nodes
	return t.topology
}
