package doctor

import (
	"fmt"

	"github.com/kerf-gpu/kerf/internal/version"
)

const oneForm = "each GPU is offered in one fixed form"

// gates are those that Kerf uses, with what it costs to have each off.
var gates = []struct {
	name     string
	severity Severity
	cost     string
	// needsSoundScheduler says that Kerf would not use it before version.SoundAccounting.
	needsSoundScheduler bool
}{
	{"DynamicResourceAllocation", Problem, "no pod can claim a GPU", false},
	{"DRAPartitionableDevices", Warning, "no partition is carved to fit, and " + oneForm, true},
	{"DRAConsumableCapacity", Warning, "there are no shares, and " + oneForm, true},
	{"DRADeviceTaints", Warning, "a faulty device cannot be tainted, and " + oneForm, true},
	{"DRAExtendedResource", Warning, "pods that request nvidia.com/gpu or nvidia.com/mig-* stay pending", false},
	{"DRAPrioritizedList", Warning, "claims cannot use firstAvailable", false},
	{"DRAAdminAccess", Warning, "a monitor cannot have admin access to a GPU", false},
	{"DRAResourceClaimDeviceStatus", Warning, "a claim's status does not name its partition, and binding conditions cannot be met", false},
	{"DRADeviceBindingConditions", Note, "a policy cannot make pods wait for their carve before they are bound", true},
	{"DRADeviceTaintRules", Note, "consolidation cannot act, and no DeviceTaintRule can take a GPU out of use", false},
	{"ResourceHealthStatus", Note, "a pod's status does not show its GPU's health", false},
}

func checkGates(c *cluster, check *Check) string {
	on := 0
	for _, gate := range gates {
		// A gate that is not listed is either too new, which is a matter of version, or on for good.
		enabled, listed := c.gates.value[gate.name]
		if enabled {
			on++
		}
		if enabled || !listed {
			continue
		}
		remedy := fmt.Sprintf("give the control plane's programs and the kubelets --feature-gates=%s=true", gate.name)
		if gate.needsSoundScheduler && olderThan(c.server, version.SoundAccounting) {
			remedy = fmt.Sprintf("upgrade to %s or later, which has it on; Kerf does not use it before", version.SoundAccounting)
		}
		check.add(Finding{Severity: gate.severity, Reason: "GateOff", Seen: gate.name + " is off: " + gate.cost, Remedy: remedy})
	}
	// The plugins test the API server themselves. Their notices add something only if no gate was found off.
	if check.couldRead(c.gates.err); check.Status != Warning && check.Status != Problem {
		c.addNotices(check)
	}
	return fmt.Sprintf("the API server has %d gates on that Kerf uses; the scheduler's and the kubelets' cannot be seen", on)
}
