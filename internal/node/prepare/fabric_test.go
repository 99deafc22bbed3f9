package prepare

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// groups gives, for each GPU, the index of the GPU that names its NVLink group.
func (n *node) groups() (groups []int) {
	gpus := n.Inventory.Snapshot().GPUs
	for _, seen := range gpus {
		groups = append(groups, slices.IndexFunc(gpus, func(s inventory.Seen) bool { return s.GPU.UUID == seen.GPU.NVLinkGroup }))
	}
	return groups
}

func (n *node) expectGroups(want ...int) {
	n.t.Helper()
	n.eventually("all GPUs", func() bool { return len(n.groups()) == len(want) })
	if got := n.groups(); !slices.Equal(got, want) {
		n.t.Fatalf("the NVLink groups are %v, want %v", got, want)
	}
}

func (n *node) rebootWithoutFabricManager() {
	n.t.Helper()
	n.Must(n.SetFabricManager(hardware.ManagerStopped))
	n.reboot(func() {})
}

func TestNVLinkGroupsOutlastCarvingARestartAndAReboot(t *testing.T) {
	n := newNode(t, "H100-80GB:4+pairs")
	n.prepare(n.claim("a", "0/1g.10gb@6", "3/1g.10gb@6"))
	n.expectGroups(0, 0, 2, 2)
	n.restart(func() {})
	n.expectGroups(0, 0, 2, 2)
	n.reboot(func() {})
	n.await("on 1g.10gb@6", "off", "off", "on 1g.10gb@6")
	n.expectGroups(0, 0, 2, 2)
}

func TestGPUsOnOneSwitchAreAGroupWhileTheirLinksAreHidden(t *testing.T) {
	n := newNode(t, "H100-80GB:5+mig,L4:1")
	n.expectGroups(0, 0, 0, 0, 0, 5)
}

func TestLinksThatAppearLaterAreFound(t *testing.T) {
	n := newNode(t, "A100-80GB:5")
	n.rebootWithoutFabricManager()
	n.expectGroups(0, 1, 2, 3, 4)
	n.Must(n.SetFabricManager(hardware.ManagerRunning))
	n.eventually("one group", func() bool { return slices.Equal(n.groups(), []int{0, 0, 0, 0, 0}) })
}

func TestOnlyAWholeGPUOrAShareWaitsForTheFabric(t *testing.T) {
	n := newNode(t, "H100-80GB:5")
	n.rebootWithoutFabricManager()
	n.refuses(n.claim("early", "1/shared"), "start nvidia-fabricmanager")
	partition := n.claim("partition", "0/1g.10gb@6")
	n.prepare(partition)
	n.unprepare(partition)

	n.Patience = time.Minute
	whole, prepared := n.claim("whole", "0/gpu"), make(chan error, 1)
	go func() {
		_, err := n.Prepare(t.Context(), whole)
		if err == nil && n.GPU(0).Registration != hardware.Registered {
			err = errors.New("the claim was prepared before its GPU had registered")
		}
		prepared <- err
	}()
	n.eventually("the claim's record", func() bool { return len(n.Reservations.Claims()) == 1 })
	n.Must(n.SetFabricManager(hardware.ManagerRunning))
	n.Must(<-prepared)
}
