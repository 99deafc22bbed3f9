package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/kerf-gpu/kerf/internal/carve"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/health"
	"github.com/kerf-gpu/kerf/internal/inventory"
	"github.com/kerf-gpu/kerf/internal/publish"
	"github.com/kerf-gpu/kerf/internal/record"
)

// refusedValues are the values of publish.RefusedTaint.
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
	publish.Trouble
	notice
	// health is what pods on the tainted devices are told. It is empty if the
	// trouble only stands in the way of new claims.
	health kubeletplugin.HealthStatus
}

func everyDevice(gpu.Device) bool { return true }

// troublesOf lists what is wrong with a GPU, the worst first.
func troublesOf(seen inventory.Seen) []trouble {
	var lost, refused []trouble
	for _, failure := range seen.Refused {
		if errors.Is(failure, gpu.ErrLost) {
			lost = []trouble{{
				publish.Trouble{Key: publish.LostTaint, Blocks: everyDevice},
				notice{"GPULost", "the driver has lost the GPU; reboot the node"},
				kubeletplugin.HealthStatusUnhealthy,
			}}
			continue
		}
		blocks := func(d gpu.Device) bool { return failure.Blocks(d, seen.Layout) }
		refused = append(refused, trouble{
			Trouble: publish.Trouble{Key: publish.RefusedTaint, Value: refusedValues[failure.Step], Blocks: blocks},
			notice:  notice{"HardwareRefused", failure.Error()},
		})
	}
	troubles := slices.Concat(lost, faultsOf(seen.Health))
	if seen.Hung {
		troubles = append(troubles, trouble{
			publish.Trouble{Key: publish.UnresponsiveTaint, Blocks: everyDevice},
			notice{"GPUUnresponsive", carve.ErrHung.Error()},
			kubeletplugin.HealthStatusUnknown,
		})
	}
	if seen.Unusable != nil {
		troubles = append(troubles, trouble{Trouble: publish.Trouble{Key: publish.UnusableTaint, Blocks: everyDevice}, notice: notice{"DriverIncomplete", seen.Unusable.Error()}})
	}
	return append(troubles, refused...)
}

func faultsOf(state health.State) []trouble {
	var troubles []trouble
	remedy := ""
	if state.NeedsRecovery() {
		remedy = fmt.Sprintf("the driver asks for a %s", state.Recovery)
	}
	for _, fault := range state.Faults {
		message := fmt.Sprint("XID ", fault.XID)
		if fault.Partition != (record.Partition{}) {
			message += fmt.Sprint(" on partition ", gpu.Partition(fault.Partition))
		}
		if remedy != "" {
			message += "; " + remedy
		}
		troubles = append(troubles, trouble{
			publish.Trouble{Key: publish.XIDTaint, Value: strconv.Itoa(fault.XID), Blocks: func(d gpu.Device) bool { return health.Affects(fault, d) }},
			notice{"GPUFault", message},
			kubeletplugin.HealthStatusUnhealthy,
		})
	}
	// The XID may have come while the plugin was down.
	if len(troubles) == 0 && remedy != "" {
		troubles = append(troubles, trouble{
			publish.Trouble{Key: publish.RecoveryTaint, Value: string(state.Recovery), Blocks: func(d gpu.Device) bool { return d.Form != gpu.Monitor }},
			notice{"GPUFault", remedy},
			kubeletplugin.HealthStatusUnhealthy,
		})
	}
	return troubles
}
