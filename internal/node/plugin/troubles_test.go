package plugin

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

func TestWhatATroubleReaches(t *testing.T) {
	struck, spared := gpu.Partition{Profile: "1g", Start: 0, Size: 1}, gpu.Partition{Profile: "1g", Start: 1, Size: 1}
	devices := []gpu.Device{{Form: gpu.MPS}, {Form: gpu.MIG, Partition: struck}, {Form: gpu.MIG, Partition: spared}}
	asks := func(recovery gpu.Recovery, faults ...record.Fault) inventory.Seen {
		return inventory.Seen{Health: health.State{Recovery: recovery, Faults: faults}}
	}
	fabric := func(inTrouble bool) inventory.Seen {
		return inventory.Seen{Status: carve.Status{Outcome: carve.Outcome{Fabric: gpu.FabricWaiting, FabricInTrouble: inTrouble}}}
	}
	for name, tc := range map[string]struct {
		seen inventory.Seen
		want []string
	}{
		"an XID that explains the reset": {asks(gpu.RecoveryReset, record.Fault{XID: 119}), []string{"gpu.nvidia.com/xid=119 Unhealthy [true true true]"}},
		"a reset without an XID":         {asks(gpu.RecoveryReset), []string{"kerf.dev/needs-recovery=reset Unhealthy [true true true]"}},
		"one partition's XID drains the GPU": {asks(gpu.RecoveryDrainAndReset, record.Fault{XID: 95, Partition: record.Partition(struck)}), []string{
			"gpu.nvidia.com/xid=95 Unhealthy [true true false]", "kerf.dev/needs-recovery=reset Healthy [true true true]",
		}},
		"peer traffic must end":         {asks(gpu.RecoveryDrainP2P), []string{"kerf.dev/needs-recovery=drain-p2p Unhealthy [true false false]"}},
		"no Fabric Manager":             {fabric(true), []string{"kerf.dev/fabric=waiting Unhealthy [true false false]"}},
		"a fabric that carving held up": {fabric(false), nil},
	} {
		var got []string
		for _, trouble := range troublesOf(tc.seen) {
			var blocked []bool
			for _, d := range devices {
				blocked = append(blocked, trouble.Blocks(d))
			}
			got = append(got, fmt.Sprintf("%s=%s %s %v", trouble.Key, trouble.Value, trouble.health, blocked))
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
