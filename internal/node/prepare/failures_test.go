package prepare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/boards"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func (n *node) reboot(meanwhile func()) {
	n.t.Helper()
	n.restart(func() {
		n.Must(n.Reboot())
		n.Must(os.RemoveAll(n.path("cdi")))
		meanwhile()
	})
}

// refused lists the steps that a GPU keeps refusing.
func (n *node) refused(index int) (steps []carve.Step) {
	managed, _ := n.Inventory.ByUUID(n.GPU(index).UUID)
	for _, failure := range managed.Status().Refused {
		steps = append(steps, failure.Step)
	}
	return steps
}

func (n *node) deleteFromAPI(claim *resourceapi.ResourceClaim) {
	n.Must(n.api.ResourceV1().ResourceClaims(claim.Namespace).Delete(n.t.Context(), claim.Name, metav1.DeleteOptions{}))
}

func TestPrepareRebuildsWhatARebootOrResetTook(t *testing.T) {
	n := newNode(t, "H100-80GB:2,A100-40GB:1+mig")
	claim := withInterval(n.claim("a", "0/3g.40gb@4", "1/gpu", "2/1g.5gb@6"), "Long")
	n.prepare(claim)
	for _, disaster := range []func(){
		func() { n.reboot(func() { n.Must(n.RenumberMinors()) }) },
		func() { n.Must(errors.Join(n.ResetGPU(0), n.ResetGPU(1), n.ResetGPU(2))) },
	} {
		disaster()
		devices, err := n.Prepare(t.Context(), claim)
		n.Must(err)
		n.expect("on 3g.40gb@4", "off Long", "on 1g.5gb@6")
		paths := fmt.Sprint(n.container(devices[1].CDIDeviceIDs).Linux.Devices)
		if want := fmt.Sprintf("/dev/nvidia%d ", n.GPU(1).Minor); !strings.Contains(paths, want) {
			t.Errorf("the container gets %s, want %s", paths, want)
		}
	}
	n.unprepare(claim)
	n.expectClean("off", "off", "on")
}

func TestSpecsFollowNewMinorsAndANewDriverWithoutTheKubelet(t *testing.T) {
	n := newNode(t, "H100-80GB:2")
	claim := n.claim("a", "0/1g.10gb@6", "1/gpu")
	devices, err := n.Prepare(t.Context(), claim)
	n.Must(err)
	n.Refresh(t.Context())
	if actions := n.api.Actions(); len(actions) > 0 {
		t.Errorf("a sound spec was refreshed: %v", actions)
	}
	gets := func(device int, want string) func() bool {
		return func() bool {
			n.Refresh(t.Context())
			container := n.container(devices[device].CDIDeviceIDs)
			return strings.Contains(fmt.Sprint(container.Linux.Devices, container.Mounts), want)
		}
	}
	n.Must(n.RenumberMinors())
	for i := range devices {
		n.eventually("the new device node", gets(i, fmt.Sprintf("/dev/nvidia%d ", n.GPU(i).Minor)))
	}
	n.restart(func() { n.Must(n.SwapDriver("590.48.01")) })
	n.eventually("the new library", gets(0, "libcuda.so.590.48.01"))
	n.unprepare(claim)
	n.Refresh(t.Context())
	n.expectClean("off", "off")
}

func TestAPartitionRemadeByOthersAfterARebootIsTheirs(t *testing.T) {
	n := newNode(t, "A100-40GB:1+mig")
	claim := n.claim("a", "0/1g.5gb@6")
	n.prepare(claim)
	n.reboot(func() {
		_, err := n.CreateInstance(0, "1g.5gb", 6)
		n.Must(err)
	})
	n.unprepare(claim)
	n.expectClean("on 1g.5gb@6")
}

func TestRunningClaimsSurviveTheLossOfTheirRecords(t *testing.T) {
	for name, harm := range map[string]func(path string) error{
		"damaged": func(path string) error {
			return os.WriteFile(path, []byte(`{"version":1,"sha256":"0","data":{}}`), 0o600)
		},
		"removed": os.Remove,
	} {
		for _, files := range []string{"claims/*", "gpus/*", "*/*"} {
			t.Run(name+" "+files, func(t *testing.T) {
				n := newNode(t, "H100-80GB:2")
				a, b := n.claim("a", "0/1g.10gb@6"), withInterval(n.claim("b", "0/4g.40gb@0", "1/shared"), "Long")
				n.prepare(a, b)
				before := n.Changes()
				n.restart(func() {
					paths, _ := filepath.Glob(n.path("state", files))
					for _, path := range paths {
						n.Must(harm(path))
					}
				})
				n.Patience = 0
				n.refuses(n.claim("c", "0/7g.80gb@0"), "held by claim team/")
				if n.Changes() != before || len(n.repairs) < 2 {
					t.Fatalf("the GPUs are %q after the repairs %q", n.hardware(), n.repairs)
				}
				n.unprepare(a, b)
				n.expectClean("off", "off")
			})
		}
	}
}

func TestNothingIsDestroyedWhileItsOwnerIsUnknown(t *testing.T) {
	n := newNode(t, "H100-80GB:1")
	n.prepare(n.claim("a", "0/1g.10gb@6"))
	n.restart(func() {
		n.Must(os.WriteFile(n.path("state/claims/uid-a.json"), nil, 0o600))
		n.Must(os.RemoveAll(n.path("cdi")))
	})
	n.expectClean("on 1g.10gb@6")
}

func TestUnprepareNeedsNeitherNVMLNorTheAPIServer(t *testing.T) {
	n := newNode(t, "H100-80GB:2")
	claim := withInterval(n.claim("a", "0/1g.10gb@6", "1/gpu"), "Long")
	n.prepare(claim)
	n.restart(func() { n.driverRoot = t.TempDir() })
	n.api.ClearActions()
	n.unprepare(claim, &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{UID: "unknown"}})
	if len(n.Reservations.Claims()) > 0 || len(n.api.Actions()) > 0 {
		t.Errorf("claims %v, API calls %v", n.Reservations.Claims(), n.api.Actions())
	}
	n.expect("on 1g.10gb@6", "off Long")
	n.restart(func() { n.driverRoot = n.Root })
	n.expectClean("off", "off")
}

func TestOverlapIsJudgedInHardware(t *testing.T) {
	n := newNode(t, "H100-80GB:1")
	n.Patience = 0
	for i, pair := range [][2]string{
		{"gpu", "gpu"}, {"gpu", "1g.10gb@6"}, {"1g.10gb@6", "gpu"}, {"shared", "gpu"}, {"shared", "1g.10gb@0"},
		{"3g.40gb@4", "1g.10gb@5"}, {"1g.10gb@6", "1g.10gb@6"}, {"1g.10gb@6", "1g.10gb+me@6"},
	} {
		holder, late := n.claim(fmt.Sprint("holder-", i), "0/"+pair[0]), n.claim(fmt.Sprint("late-", i), "0/"+pair[1])
		n.prepare(holder)
		before := n.Changes()
		n.refuses(late, "held by claim team/"+holder.Name)
		admin := n.claim(fmt.Sprint("admin-", i), "0/gpu")
		admin.Status.Allocation.Devices.Results[0].AdminAccess = new(true)
		n.prepare(admin)
		n.unprepare(late, admin)
		if n.Changes() != before {
			t.Fatalf("%v: the holder's GPU was changed", pair)
		}
		n.unprepare(holder)
	}
	n.expectClean("off")
}

func TestAnOverlappingClaimStartsOnceTheHolderLeaves(t *testing.T) {
	n := newNode(t, "H100-80GB:1")
	n.Patience = time.Minute
	holder, late := n.claim("holder", "0/gpu"), n.claim("late", "0/1g.10gb@6")
	n.prepare(holder)
	prepared := make(chan error)
	go func() {
		_, err := n.Prepare(t.Context(), late)
		prepared <- err
	}()
	n.eventually("the holder to be looked up", func() bool { return len(n.api.Actions()) > 0 })
	n.unprepare(holder)
	n.Must(<-prepared)
	n.expect("on 1g.10gb@6")
}

// runContainer starts a process with the mount that a claim's CDI spec adds.
func (n *node) runContainer(claim *resourceapi.ResourceClaim) (stop func()) {
	n.t.Helper()
	command := exec.Command("sh", "-c", `mount -t tmpfs none /dev && mkdir /dev/kerf && : > "$0" && mount --bind "$0" "$0" && echo && exec cat`, "/dev/kerf/"+string(claim.UID))
	command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	input, err := command.StdinPipe()
	n.Must(err)
	output, err := command.StdoutPipe()
	n.Must(errors.Join(err, command.Start()))
	_, err = output.Read(make([]byte, 1))
	n.Must(err)
	return func() { n.Must(errors.Join(input.Close(), command.Wait())) }
}

func TestAnAbandonedClaimIsCollectedOnlyOnProof(t *testing.T) {
	n := newNode(t, "H100-80GB:2")
	n.Patience = 0
	old, idle := n.claim("old", "0/1g.10gb@6"), n.claim("idle", "1/1g.10gb@6")
	n.prepare(old, idle)
	replacement := n.claim("new", "0/gpu")
	stillHeld := func() {
		t.Helper()
		n.Collect(t.Context())
		n.refuses(replacement, "held by claim team/old")
	}
	stillHeld()

	n.deleteFromAPI(old)
	stop := n.runContainer(old)
	stillHeld()
	stop()

	working := slices.Clone(n.api.ReactionChain)
	n.api.PrependReactor("get", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("no route") })
	stillHeld()
	n.api.ReactionChain = working
	n.prepare(replacement)
	n.expect("off", "on 1g.10gb@6")

	idle.Status.Allocation = nil
	_, err := n.api.ResourceV1().ResourceClaims(idle.Namespace).UpdateStatus(t.Context(), idle, metav1.UpdateOptions{})
	n.Must(err)
	n.Collect(t.Context())
	n.unprepare(replacement)
	n.expectClean("off", "off")
}

func TestAPrepareThatOutlivesItsCallerLeavesNothing(t *testing.T) {
	n := newNode(t, "H100-80GB:1")
	n.Must(n.Inject(sim.Fault{Call: "nvmlGpuInstanceCreateComputeInstance", Hang: true}))
	claim := n.claim("a", "0/1g.10gb@6")
	ctx, giveUp := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() {
		_, err := n.Prepare(ctx, claim)
		failed <- err
	}()
	n.await("on 1g.10gb@6(bare)")
	giveUp()
	n.unprepare(claim)
	if err := <-failed; !errors.Is(err, carve.ErrHung) {
		t.Errorf("got %v", err)
	}
	n.Must(n.ClearFaults())
	n.expectClean("off")
	n.prepare(claim)
	n.expect("on 1g.10gb@6")
}

func TestPassingErrorsAreRetriedWithinTheCall(t *testing.T) {
	n := newNode(t, "H100-80GB:2")
	n.Patience = time.Minute
	for i, call := range []string{
		"nvmlDeviceSetMigMode", "nvmlDeviceCreateGpuInstanceWithPlacement", "nvmlGpuInstanceCreateComputeInstance",
		"nvmlDeviceGetGpuInstances", "nvmlDeviceGetMigDeviceHandleByIndex", "nvmlComputeInstanceDestroy", "nvmlGpuInstanceDestroy", sim.SMICall,
	} {
		n.Must(n.Inject(sim.Fault{Call: call, Times: 2, Return: hardware.ErrTimeout}))
		claim := withInterval(n.claim(fmt.Sprint(i), "0/1g.10gb@6", "1/gpu"), "Long")
		n.prepare(claim)
		n.expect("on 1g.10gb@6", "off Long")
		n.unprepare(claim)
		n.expect("off", "off")
	}
}

func TestADestroyIsNeverForcedAndNeverForgotten(t *testing.T) {
	for name, leaked := range map[string]bool{"a process": false, "a leaked handle": true} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, "H100-80GB:1")
			claim, beside := n.claim("a", "0/1g.10gb@6"), n.claim("beside", "0/4g.40gb@0")
			n.prepare(claim)
			n.Must(n.Hold(0, n.GPU(0).Instances[0].ID, sim.Process{PID: 42, Leaked: leaked}))
			n.unprepare(claim)
			n.eventually("the destroy to count as refused", func() bool { return slices.Equal(n.refused(0), []carve.Step{carve.Destroy}) })
			n.restart(func() {})
			n.Patience = 0
			n.refuses(n.claim("overlap", "0/3g.40gb@4"), "cannot destroy partition 1g.10gb at slice 6", "stop the process")
			n.prepare(beside)
			n.unprepare(beside)
			n.Must(n.Release(0, 42))
			n.expectClean("off")
			if got := n.refused(0); len(got) > 0 {
				t.Errorf("still refused: %v", got)
			}
		})
	}
}

func TestAWholeGPUIsNotHandedOutWithMIGStillOn(t *testing.T) {
	n := newNode(t, "H100-80GB:1+mig")
	n.Must(n.Inject(sim.Fault{Call: "nvmlDeviceSetMigMode", Return: hardware.ErrInUse, Activation: true}))
	claim := n.claim("a", "0/gpu")
	n.eventually("the switch to count as refused", func() bool {
		n.refuses(claim, "cannot switch MIG off")
		return slices.Contains(n.refused(0), carve.DisableMIG)
	})
	n.Must(n.ClearFaults())
	n.prepare(claim)
	n.expect("off")
}

func TestOneGPUsTroubleStaysOnThatGPU(t *testing.T) {
	n := newNode(t, "H100-80GB:3")
	hung, lost, fine := n.claim("hung", "0/1g.10gb@6"), n.claim("lost", "1/gpu"), n.claim("fine", "2/1g.10gb@6")
	n.restart(func() { n.deadline = 3 * time.Second })
	n.prepare(hung)
	n.Must(n.Inject(sim.Fault{Call: sim.AnyCall, GPUs: []int{0}, Hang: true}))
	n.Must(n.LoseGPU(1))
	n.eventually("the hang to be noticed", func() bool { return n.Inventory.Snapshot().GPUs[0].Hung })
	n.prepare(fine)
	n.Patience = 0
	n.refuses(hung, carve.ErrHung.Error())
	if _, err := n.Prepare(t.Context(), lost); !errors.Is(err, gpu.ErrLost) {
		t.Errorf("got %v", err)
	}
	n.unprepare(hung, fine)
	n.expect("on 1g.10gb@6", "off", "off")

	n.Patience = time.Minute
	n.Must(errors.Join(n.ClearFaults(), n.RestoreGPU(1)))
	n.await("off", "off", "off")
	n.prepare(lost)
}

func TestGPUsThatComeLateOrHangAtStart(t *testing.T) {
	n := newNode(t, "L4:3")
	claims := []*resourceapi.ResourceClaim{n.claim("late", "0/gpu"), n.claim("slow", "1/gpu"), n.claim("prompt", "2/gpu")}
	n.restart(func() { n.Must(errors.Join(n.HideGPU(0), n.HideGPU(1), n.HideGPU(2))) })
	n.Patience = 0
	n.refuses(claims[2], "NVML lists no GPU")

	n.Patience = time.Minute
	n.Must(n.Inject(sim.Fault{Call: sim.AnyCall, GPUs: []int{1}, Hang: true}))
	n.Must(errors.Join(n.RestoreGPU(1), n.RestoreGPU(2)))
	n.prepare(claims[2])
	n.eventually("a report of the missing GPU", func() bool {
		return strings.Contains(fmt.Sprint(n.Inventory.Snapshot().Unreadable), n.GPU(0).PCIBusID+" is on the PCI bus")
	})
	n.Must(errors.Join(n.ClearFaults(), n.RestoreGPU(0)))
	n.prepare(claims...)
	for i, claim := range claims {
		if held, _ := n.Reservations.Claim(string(claim.UID)); held.Holds[0].GPU != n.GPU(i).UUID {
			t.Errorf("claim %s got another GPU", claim.Name)
		}
	}
}

func TestAReplacedCardIsNotTakenForTheOldOne(t *testing.T) {
	n := newNode(t, "L4:1")
	claim := n.claim("a", "0/gpu")
	n.prepare(claim)
	n.reboot(func() {
		list, err := boards.Parse("L4:1")
		n.Must(err)
		other, err := sim.Init(sim.Config{Root: n.Root, Boards: list, Seed: "another", Products: simtest.Products(t)})
		n.Must(errors.Join(err, other.Close()))
	})
	n.refuses(claim, "is now "+n.GPU(0).UUID)
}
