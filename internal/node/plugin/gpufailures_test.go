package plugin

import (
	"slices"
	"testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

func TestWhichFaultsStopRunningWork(t *testing.T) {
	state := func(recovery gpu.Recovery, awaitsReset bool, faults ...record.Fault) func(*view) {
		return func(v *view) {
			v.gpus[0].Health = health.State{Recovery: recovery, AwaitsReset: awaitsReset, Faults: faults}
		}
	}
	grave, transient := record.Fault{XID: 48}, record.Fault{XID: 61}
	hung := func(v *view) { v.gpus[0].Hung = true }
	for name, test := range map[string]struct {
		alter func(*view)
		// want has a taint for each failure, and then its holders.
		want []string
	}{
		"none":                             {func(*view) {}, nil},
		"an old driver's grave XID":        {state(gpu.RecoveryUnknown, true, grave, transient), []string{gpu.XIDTaint + "48", "job"}},
		"an old driver's transient XID":    {state(gpu.RecoveryUnknown, false, transient), nil},
		"the driver asks for nothing":      {state(gpu.RecoveryNone, false, grave), nil},
		"an XID for which it asks a reset": {state(gpu.RecoveryReset, false, transient), []string{gpu.XIDTaint + "61", "job"}},
		"it asks for a reboot":             {state(gpu.RecoveryReboot, false), []string{gpu.RecoveryTaint + "reboot", "job"}},
		"it lets running work end":         {state(gpu.RecoveryDrainAndReset, false), nil},
		"it ends peer-to-peer traffic":     {state(gpu.RecoveryDrainP2P, false), nil},
		"another partition's XID": {
			state(gpu.RecoveryUnknown, true, record.Fault{XID: 48, Partition: record.Partition(halfProfile.At(2))}), []string{gpu.XIDTaint + "48"},
		},
		"hung":                         {hung, []string{gpu.UnresponsiveTaint, "job"}},
		"admin access":                 {func(v *view) { hung(v); v.claims[0].Holds[0].Admin = true }, []string{gpu.UnresponsiveTaint}},
		"vanished":                     {func(v *view) { v.gpus = nil }, []string{gpu.LostTaint, "job"}},
		"slow to answer a new plugin":  {func(v *view) { v.gpus, v.starting = nil, true }, []string{gpu.LostTaint}},
		"the driver is being upgraded": {func(v *view) { v.gpus, v.Problem = nil, errUpgrading }, nil},
	} {
		v := idleView()
		v.claims = []record.Claim{claimHolding("team", gpu.Use{Device: firstHalf}, false)}
		test.alter(&v)
		for i, g := range v.gpus {
			v.gpus[i].troubles = append(troublesOf(g.Seen), broken)
		}
		var got []string
		for _, failed := range v.gpuFailures() {
			got = append(got, failed.TaintKey+failed.TaintValue)
			for _, holder := range failed.Holders {
				got = append(got, holder.Name)
			}
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
