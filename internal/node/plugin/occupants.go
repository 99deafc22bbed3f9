package plugin

import (
	"fmt"
	"slices"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/node/usage"
)

// heldTroubles withhold what claims hold of a GPU without the scheduler's knowledge.
func (n *node) heldTroubles(uuid string, claims []record.Claim) (troubles []trouble) {
	for _, claim := range claims {
		for _, hold := range n.preparer.Unallocated(claim) {
			if hold.GPU != uuid || hold.Admin {
				continue
			}
			held := hold.Use().Device
			troubles = append(troubles, trouble{
				Trouble: supply.Trouble{Key: gpu.HeldTaint, Blocks: func(d gpu.Device) bool { return d == held || d.Conflicts(held) }},
				notice: notice{"DeviceStillHeld", fmt.Sprintf(
					"claim %s no longer has device %s, but its containers may; it is withheld until they have ended or restarted", claim, hold.Device)},
				harmless: true,
			})
		}
	}
	return troubles
}

// strayTroubles leave running pods healthy: their devices work.
func strayTroubles(strays []usage.Stray, layout gpu.Layout) (troubles []trouble) {
	for _, stray := range strays {
		blocks, where := runsWork, "the GPU"
		if partition, ok := stray.Partition(layout); ok {
			blocks, where = func(d gpu.Device) bool { return d.Touches(partition) }, fmt.Sprint("partition ", partition)
		}
		troubles = append(troubles, trouble{
			Trouble: supply.Trouble{Key: gpu.StrayTaint, Blocks: blocks},
			notice:  notice{"StrayProcess", fmt.Sprintf("%s uses %s without a claim; it is withheld until that process ends", stray, where)},
		})
	}
	return troubles
}

// occupied names a process without a claim that is in a device's way, or returns "".
func (n *node) occupied(managed *inventory.ManagedGPU, d gpu.Device) string {
	strays, _ := n.strays.On(managed.GPU().UUID)
	troubles := strayTroubles(strays, managed.Status().Layout)
	if i := slices.IndexFunc(troubles, func(t trouble) bool { return t.Blocks(d) }); i >= 0 {
		return troubles[i].message
	}
	return ""
}
