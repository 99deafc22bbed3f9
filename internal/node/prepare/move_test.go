package prepare

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// reallocate gives a claim of one device another, under the same UID.
func (n *node) reallocate(claim *resourceapi.ResourceClaim, device string) {
	n.t.Helper()
	claim.Status.Allocation.Devices.Results[0].Device = n.deviceName(device)
	_, err := n.api.ResourceV1().ResourceClaims(claim.Namespace).UpdateStatus(n.t.Context(), claim, metav1.UpdateOptions{})
	n.Must(err)
}

// review checks which GPU a claim's next container gets, and which devices are withheld.
func (n *node) review(claim *resourceapi.ResourceClaim, next int, withheld ...string) {
	n.t.Helper()
	uid := string(claim.UID)
	n.t.Log("Review:", n.Review(n.t.Context(), uid))
	nodes := fmt.Sprint(n.container([]string{n.Specs.DeviceID(uid, 0)}).Linux.Devices)
	if !strings.Contains(nodes, fmt.Sprintf("/dev/nvidia%d ", n.GPU(next).Minor)) {
		n.t.Fatalf("a container gets %s, want GPU %d", nodes, next)
	}
	var got, want []string
	held, _ := n.Reservations.Claim(uid)
	for _, hold := range n.Unallocated(held) {
		got = append(got, hold.Device)
	}
	for _, device := range withheld {
		want = append(want, n.deviceName(device))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		n.t.Fatalf("the withheld devices differ:\n%s", diff)
	}
}

func TestAClaimAllocatedAnewMovesAndKeepsWhatAContainerHas(t *testing.T) {
	for _, kubeletRestarted := range []bool{false, true} {
		t.Run(fmt.Sprint("the kubelet restarted: ", kubeletRestarted), func(t *testing.T) {
			n := newNode(t, "H100-80GB:2")
			named, rival := n.claim("named", "1/1g.10gb@6"), n.claim("rival", "1/gpu")
			n.prepare(named)
			stop := n.runContainer(named)
			n.reallocate(named, "0/1g.10gb@6")
			if kubeletRestarted {
				n.prepare(named)
			}
			n.review(named, 0, "1/1g.10gb@6")
			n.restart(func() {})
			n.Patience = 0
			n.review(named, 0, "1/1g.10gb@6")
			n.refuses(rival, "held by claim team/named")
			n.expect("on 1g.10gb@6", "on 1g.10gb@6")

			stop()
			n.Grace = time.Hour
			n.review(named, 0, "1/1g.10gb@6")
			n.Grace = 0
			n.review(named, 0)
			n.prepare(rival)
			n.unprepare(named, rival)
			n.expectClean("off", "off")
		})
	}
}

func TestAClaimThatWasCollectedBeforeItsUnprepareServesItsNextPod(t *testing.T) {
	for _, unprepared := range []bool{false, true} {
		t.Run(fmt.Sprint("the kubelet unprepared it: ", unprepared), func(t *testing.T) {
			n := newNode(t, "H100-80GB:2")
			named := n.claim("named", "1/1g.10gb@6")
			n.prepare(named)
			unallocated := named.DeepCopy()
			unallocated.Status.Allocation = nil
			_, err := n.api.ResourceV1().ResourceClaims(named.Namespace).UpdateStatus(t.Context(), unallocated, metav1.UpdateOptions{})
			n.Must(err)
			n.Collect(t.Context())
			n.expectClean("off", "off")

			if unprepared {
				n.unprepare(named)
			}
			n.reallocate(named, "0/1g.10gb@6")
			if unprepared {
				n.Must(n.Review(t.Context(), string(named.UID)))
			} else {
				n.review(named, 0)
				n.unprepare(named)
			}
			n.expectClean("off", "off")
			if left := n.Collected(); len(left) > 0 {
				t.Errorf("%v is still remembered", left)
			}
		})
	}
}

func TestAClaimThatCannotMoveKeepsServingItsPods(t *testing.T) {
	n := newNode(t, "H100-80GB:2")
	named, other := n.claim("named", "1/1g.10gb@6"), n.claim("other", "0/gpu")
	n.prepare(named, other)
	stop := n.runContainer(named)
	stays := func(device string) {
		t.Helper()
		n.reallocate(named, device)
		n.prepare(named)
		n.review(named, 1, "1/1g.10gb@6")
		n.await("off", "on 1g.10gb@6")
	}
	stays("0/1g.10gb@0")
	n.unprepare(other)
	n.Must(n.Inject(sim.Fault{Call: "nvmlDeviceSetMigMode", GPUs: []int{0}, Return: hardware.ErrNoPermission}))
	stays("0/1g.10gb@1")
	stays("1/3g.40gb@4")

	stop()
	n.review(named, 1)
	n.expect("off", "on 3g.40gb@4")
}

func TestACrashInAMoveLeavesTheHoldsThatTheSpecNames(t *testing.T) {
	n := newNode(t, "H100-80GB:2")
	named := n.claim("named", "1/gpu")
	n.prepare(named)
	held, _ := n.Reservations.Claim(string(named.UID))
	moving := held.Retired(time.Now())
	moving.Generation++
	n.restart(func() { n.Must(n.Reservations.Persist(moving)) })
	if got, _ := n.Reservations.Claim(held.UID); !cmp.Equal(held, got) {
		t.Error(cmp.Diff(held, got))
	}
}

func TestUnprepareKeepsWhatAContainerStillHas(t *testing.T) {
	n := newNode(t, "H100-80GB:1")
	n.Patience = 0
	old, rival := n.claim("old", "0/gpu"), n.claim("rival", "0/gpu")
	n.prepare(old)
	stop := n.runContainer(old)
	n.unprepare(old)
	n.Must(n.Review(t.Context(), string(old.UID)))
	n.refuses(rival, "held by claim team/old")
	stop()
	n.Must(n.Review(t.Context(), string(old.UID)))
	n.expectClean("off")
}

func TestADeallocatedClaimIsWithheldUntilItsContainerEnds(t *testing.T) {
	n := newNode(t, "H100-80GB:1")
	old := n.claim("old", "0/gpu")
	n.prepare(old)
	stop := n.runContainer(old)
	n.review(old, 0)
	n.deleteFromAPI(old)
	n.review(old, 0, "0/gpu")
	stop()
	n.Must(n.Review(t.Context(), string(old.UID)))
	n.expectClean("off")
}

func TestSharesNeverAddUpToMoreThanTheirGPU(t *testing.T) {
	n := newNode(t, "H100-80GB:1")
	n.Patience = 0
	share := func(name, compute, memory string) *resourceapi.ResourceClaim {
		claim := n.claim(name, "0/shared")
		claim.Status.Allocation.Devices.Results[0].ConsumedCapacity = map[resourceapi.QualifiedName]resource.Quantity{
			"compute": resource.MustParse(compute), "memory": resource.MustParse(memory),
		}
		return claim
	}
	first, second, late := share("a", "100", "30Gi"), share("b", "700", "30Gi"), share("late", "201", "1Gi")
	n.prepare(first, second)
	n.refuses(late, "would add up to")
	n.refuses(share("large", "1", "30Gi"), "113% of its memory")
	n.prepare(share("exact", "200", "1Gi"))
	n.deleteFromAPI(second)
	n.prepare(late)
}

func TestAStrayProcessKeepsOnlyNewClaimsOffItsDevice(t *testing.T) {
	n := newNode(t, "H100-80GB:1")
	n.Patience = 0
	running, tolerant := n.claim("running", "0/shared"), n.claim("tolerant", "0/shared")
	n.prepare(running)
	n.Occupied = func(*inventory.ManagedGPU, gpu.Device) string { return "process 7" }
	n.refuses(n.claim("new", "0/shared"), "process 7")
	tolerant.Status.Allocation.Devices.Results[0].Tolerations = []resourceapi.DeviceToleration{{Key: gpu.StrayTaint, Operator: resourceapi.DeviceTolerationOpExists}}
	n.prepare(running, tolerant)
}
