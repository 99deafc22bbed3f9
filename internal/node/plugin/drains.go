package plugin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// seeDrains reads the drained GPUs off the Node, so that a drain needs no controller.
func (n *node) seeDrains(object *corev1.Node) {
	// One without a name stands in while the API server does not answer.
	if object.Name == "" {
		return
	}
	drains := leaving.DrainsOf(object)
	if old := n.drains.Swap(&drains); old == nil || !slices.Equal(*old, drains) {
		n.changed()
	}
}

func (n *node) drained(g *gpu.GPU) bool {
	drains := n.drains.Load()
	if drains == nil || len(*drains) == 0 {
		return false
	}
	var present []string
	for _, managed := range n.inventory.All() {
		present = append(present, managed.GPU().UUID)
	}
	return len(drains.On(leaving.GPU{UUID: g.UUID, Name: g.Name()}, present)) > 0
}
