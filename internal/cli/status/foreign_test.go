package status_test

import (
	"fmt"
	"testing"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/cli/status"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
)

func TestAForeignPartitionIsBlamedOnlyIfItIsUnusable(t *testing.T) {
	for uuid, want := range map[string]string{"": "[{4g.24gb 0 4}] []", "MIG-a": "[] []"} {
		card := publishtest.Cards(t, "A30:1+mig")[0]
		card.Lingering = card.Available()
		card.Foreign = []gpu.Instance{{Partition: partition(card, "4g.24gb", 0).Partition}}
		if uuid != "" {
			card.Foreign[0].Computes = []gpu.ComputeInstance{{UUID: uuid, Slices: 4}}
		}
		reported := v1alpha1.GPUStatus{UUID: card.GPU.UUID, Partitions: []v1alpha1.PartitionStatus{{Profile: "4g.24gb", PlacementSize: 4, UUID: uuid, Foreign: true}}}
		g := build(t, slicesOf("node", true, card), snapshot.Objects{}, status.Sources{
			Reported: map[string]v1alpha1.GPUNodeStatus{"node": {GPUs: []v1alpha1.GPUStatus{reported}}},
		}).Nodes[0].GPUs[0]
		if got := fmt.Sprint(g.Unusable, g.UnexplainedTaints()); got != want || len(g.Taints) != 1 {
			t.Errorf("got %s with the taints %v, want %s", got, g.Taints, want)
		}
	}
}
