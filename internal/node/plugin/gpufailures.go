package plugin

import (
	"maps"
	"slices"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/health"
)

const vanishedMessage = "the driver has lost the GPU, or cannot read it"

// gpuFailures lists the faults for which a policy may have pods evicted.
func (v view) gpuFailures() (failed []v1alpha1.GPUFailure) {
	for _, g := range v.gpus {
		for _, t := range g.troubles {
			if v.fatal(t, g.Health) {
				failed = append(failed, v1alpha1.GPUFailure{
					UUID: g.GPU.UUID, TaintKey: t.Key, TaintValue: t.Value, Message: t.message, Holders: v.workOn(g.GPU.UUID, t.Blocks),
				})
			}
		}
	}
	vanished := map[string]bool{}
	for _, claim := range v.claims {
		for _, hold := range claim.Holds {
			if v.vanished(hold.GPU) {
				vanished[hold.GPU] = true
			}
		}
	}
	for _, uuid := range slices.Sorted(maps.Keys(vanished)) {
		// The entry alone keeps the GPU's plan. Its claims wait, as it may only be slow to answer a new plugin.
		entry := v1alpha1.GPUFailure{UUID: uuid, TaintKey: gpu.LostTaint, Message: vanishedMessage}
		if !v.starting {
			entry.Holders = v.workOn(uuid, everyDevice)
		}
		failed = append(failed, entry)
	}
	return failed
}

// fatal says that a trouble stops running work, and will not pass by itself.
// An XID does pass where the driver asks for nothing, or cannot say and the XID is transient.
func (v view) fatal(t trouble, state health.State) bool {
	stopped := state.Recovery == gpu.RecoveryReset || state.Recovery == gpu.RecoveryReboot
	switch t.Key {
	case gpu.LostTaint, gpu.UnresponsiveTaint:
		return true
	case gpu.RecoveryTaint:
		return stopped
	case gpu.XIDTaint:
		return stopped || v.xids.Class(t.xid) == health.Reset && (state.AwaitsReset || state.NeedsRecovery())
	default:
		return false
	}
}

// vanished says that a driver runs, and does not show a GPU.
func (v view) vanished(uuid string) bool {
	return v.Problem == nil && !slices.ContainsFunc(v.gpus, func(g gpuView) bool { return g.GPU.UUID == uuid })
}

// workOn lists the claims that run work on some of a GPU's devices.
func (v view) workOn(uuid string, reached func(gpu.Device) bool) (holders []v1alpha1.Holder) {
	for _, claim := range v.claims {
		for _, hold := range claim.Holds {
			if d := hold.Use().Device; hold.GPU == uuid && !hold.Admin && runsWork(d) && reached(d) {
				holders = append(holders, v1alpha1.Holder{ClaimReference: reference(claim), Device: hold.Device})
			}
		}
	}
	return holders
}
