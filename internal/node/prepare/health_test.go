package prepare

import (
	"slices"
	"testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/health"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func (n *node) health(index int) health.State {
	return n.Inventory.Snapshot().GPUs[index].Health
}

// faultsUpTo raises an XID until it is heard, and so all before it. It returns the GPU's faults.
func (n *node) faultsUpTo(index, xid int) (xids []int) {
	n.t.Helper()
	n.eventually("the XID", func() bool {
		n.Must(n.RaiseXID(index, sim.WholeGPU, xid))
		return slices.ContainsFunc(n.health(index).Faults, func(f record.Fault) bool { return f.XID == xid })
	})
	for _, fault := range n.health(index).Faults {
		xids = append(xids, fault.XID)
	}
	return xids
}

func TestNeitherAJobsErrorNorANodeWideActionIsAFault(t *testing.T) {
	n := newNodeOf(t, simtest.NewOn(t, "615", "L4:2"))
	n.faultsUpTo(1, 61)
	n.Must(n.SetRecovery(0, hardware.RecoveryIMEXDomain))
	for _, xid := range []int{109, 70, 83, 137} {
		n.Must(n.RaiseXID(1, sim.WholeGPU, xid))
	}
	if got := n.faultsUpTo(1, 999); !slices.Equal(got, []int{61, 999}) || n.health(1).Recovery != gpu.RecoveryNone {
		t.Errorf("the neighbour has the faults %v and needs %q", got, n.health(1).Recovery)
	}
}

func TestOnAnOldDriverAResetEndsAFaultAndARestartDoesNot(t *testing.T) {
	n := newNodeOf(t, simtest.NewOn(t, "535", "L4:2"))
	n.faultsUpTo(0, 119)
	n.faultsUpTo(1, 119)
	n.restart(func() { n.Must(n.ResetGPU(0)) })
	n.eventually("the end of the fault", func() bool { return len(n.health(0).Faults) == 0 })
	if got := n.faultsUpTo(1, 61); !slices.Equal(got, []int{119, 61}) {
		t.Errorf("the GPU that was not reset has the faults %v", got)
	}
}
