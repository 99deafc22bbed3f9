package doctor

import (
	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// noteDrained keeps a GPU from being forgotten after its repair.
func (c *cluster) noteDrained(check *Check) {
	for _, node := range c.nodes.value {
		if drains := leaving.DrainsOf(node); len(drains) > 0 {
			check.add(Finding{
				Severity: Note, Reason: "GPUsDrained", Seen: "drained GPUs go to no claim",
				Remedy: "give each back after its repair", Command: "kubectl kerf uncordon " + node.Name + " --gpu " + drains[0].Name,
			}, Node{node.Name, plural.Count(len(drains), "GPU")})
		}
	}
}
