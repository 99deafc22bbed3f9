package explain

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
	"github.com/kerf-gpu/kerf/internal/plural"
)

const mostDrains = 5

// noteDrains names the drained GPUs of the nodes that a demand could use. Once empty, they are in no slice.
func (d *Demand) noteDrains() {
	var drained []string
	for _, node := range d.Eligible {
		for _, g := range leaving.DrainsOf(node.Node) {
			drained = append(drained, g.Name+" of "+node.Name)
		}
	}
	if len(drained) > 0 && d.Verdict != Fits {
		d.Notes = append(d.Notes, fmt.Sprintf("Drained GPUs go to no claim: %s. kerf uncordon gives them back.", plural.FirstFew(drained, mostDrains)))
	}
}

// noteDrainOf tells of a held device whose GPU is being drained.
func (cl *Cluster) noteDrainOf(d *Demand, result resourceapi.DeviceRequestAllocationResult) {
	i := slices.IndexFunc(cl.AllNodes, func(n *Node) bool { return n.Name == result.Pool })
	if i >= 0 && slices.ContainsFunc(leaving.DrainsOf(cl.AllNodes[i].Node), func(g leaving.GPU) bool { return g.Owns(result.Device) }) {
		d.Notes = append(d.Notes, fmt.Sprintf("Its device %s is on a GPU that is being drained; a new claim would get another.", result.Device))
	}
}
