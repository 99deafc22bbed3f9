package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// refusedValues are the values of gpu.RefusedTaint.
var refusedValues = map[carve.Step]string{
	carve.Observe:    "read",
	carve.Record:     "record",
	carve.Destroy:    "destroy",
	carve.Create:     "create",
	carve.EnableMIG:  "enable-mig",
	carve.DisableMIG: "disable-mig",
	carve.Restore:    "restore",
}

// trouble is a taint with the words that explain it.
type trouble struct {
	supply.Trouble
	notice
	// health is what pods on the tainted devices are told. It is empty if the
	// trouble only stands in the way of new claims.
	health kubeletplugin.HealthStatus
	// harmless says that the node stays healthy.
	harmless bool
	// xid is 0 unless an XID is the cause.
	xid int
}

func everyDevice(gpu.Device) bool { return true }

// troublesOf lists what is wrong with a GPU, the worst first.
func troublesOf(seen inventory.Seen) []trouble {
	var lost, refused []trouble
	for _, failure := range seen.Refused {
		if errors.Is(failure, gpu.ErrLost) {
			lost = []trouble{{
				Trouble: supply.Trouble{Key: gpu.LostTaint, Blocks: everyDevice},
				notice:  notice{"GPULost", "the driver has lost the GPU; reboot the node"},
				health:  kubeletplugin.HealthStatusUnhealthy,
			}}
			continue
		}
		blocks := func(d gpu.Device) bool { return failure.Blocks(d, seen.Layout) }
		refused = append(refused, trouble{
			Trouble: supply.Trouble{Key: gpu.RefusedTaint, Value: refusedValues[failure.Step], Blocks: blocks},
			notice:  notice{"HardwareRefused", failure.Error()},
		})
	}
	troubles := slices.Concat(lost, faultsOf(seen.Health))
	if seen.Hung {
		troubles = append(troubles, trouble{
			Trouble: supply.Trouble{Key: gpu.UnresponsiveTaint, Blocks: everyDevice},
			notice:  notice{"GPUUnresponsive", carve.ErrHung.Error()},
			health:  kubeletplugin.HealthStatusUnknown,
		})
	}
	if seen.FabricInTrouble {
		troubles = append(troubles, trouble{
			Trouble: supply.Trouble{Key: gpu.FabricTaint, Value: string(seen.Fabric), Blocks: gpu.Device.Spans},
			notice:  notice{"FabricNotReady", seen.Fabric.Problem().Error()},
			health:  kubeletplugin.HealthStatusUnhealthy,
		})
	}
	if seen.Unusable != nil {
		troubles = append(troubles, trouble{Trouble: supply.Trouble{Key: gpu.UnusableTaint, Blocks: everyDevice}, notice: notice{"DriverIncomplete", seen.Unusable.Error()}})
	}
	troubles = append(troubles, refused...)
	// A pod is told of the first trouble on its device, so good news goes last.
	rank := func(t trouble) int {
		if t.health == kubeletplugin.HealthStatusHealthy {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(troubles, func(a, b trouble) int { return rank(a) - rank(b) })
	return troubles
}

func faultsOf(state health.State) []trouble {
	var troubles []trouble
	recovery, asked := recoveries[state.Recovery]
	remedy := recovery.message
	if state.AwaitsReset {
		remedy = "the GPU needs a reset, or its node a reboot"
	}
	explained := false
	for _, fault := range state.Faults {
		message := fmt.Sprint("XID ", fault.XID)
		if fault.Partition == (record.Partition{}) {
			explained = true
		} else {
			message += fmt.Sprint(" on partition ", gpu.Partition(fault.Partition))
		}
		if remedy != "" {
			message += "; " + remedy
		}
		troubles = append(troubles, trouble{
			Trouble: supply.Trouble{Key: gpu.XIDTaint, Value: strconv.Itoa(fault.XID), Blocks: func(d gpu.Device) bool { return health.Affects(fault, d) }},
			notice:  notice{"GPUFault", message},
			xid:     fault.XID,
			health:  kubeletplugin.HealthStatusUnhealthy,
		})
	}
	// The XID may have come while the plugin was down, or concern one partition
	// although the whole GPU must be emptied.
	if asked && !explained {
		troubles = append(troubles, recovery)
	}
	return troubles
}

// recoveries has the trouble for each action that the driver may ask for.
var recoveries = map[gpu.Recovery]trouble{
	gpu.RecoveryReset:         recoveryTrouble("reset", "a reset", runsWork, kubeletplugin.HealthStatusUnhealthy),
	gpu.RecoveryReboot:        recoveryTrouble("reboot", "a reboot", runsWork, kubeletplugin.HealthStatusUnhealthy),
	gpu.RecoveryDrainAndReset: recoveryTrouble("reset", "a reset once the running work has ended", runsWork, kubeletplugin.HealthStatusHealthy),
	// Partitions have no peer-to-peer traffic.
	gpu.RecoveryDrainP2P: recoveryTrouble("drain-p2p", "the end of all processes with peer-to-peer traffic", gpu.Device.Spans, kubeletplugin.HealthStatusUnhealthy),
}

func recoveryTrouble(value, action string, blocks func(gpu.Device) bool, status kubeletplugin.HealthStatus) trouble {
	return trouble{
		Trouble: supply.Trouble{Key: gpu.RecoveryTaint, Value: value, Blocks: blocks},
		notice:  notice{"GPUFault", "the driver asks for " + action},
		health:  status,
	}
}

func runsWork(d gpu.Device) bool { return d.Form != gpu.Monitor }
