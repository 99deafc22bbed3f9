package prepare

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/rootfs"
)

const halfAndOneGi = `"defaultActiveThreadPercentage":50,"defaultPinnedDeviceMemoryLimit":"1Gi"`

func TestSharesOfAGPUHaveOneDaemonAndTheirOwnLimits(t *testing.T) {
	n := newMPSNode(t, "L4:1")
	a, b := n.share("a", "0/mps", "4Gi", "125"), withMPS(n.share("b", "0/mps", "1500Mi", "5"), "GpuConfig", `"multiUser":true`)
	n.prepare(a)
	server := n.servers()
	n.prepare(b, a)
	n.expect("off EXCLUSIVE_PROCESS")
	n.expectLimits(a, 0, 12.5, 4096)
	n.refuses(n.claim("sliced", "0/shared"), "one compute mode", "held by claim team/")

	n.restart(func() {})
	n.unprepare(a)
	n.expectLimits(b, 0, 0.5, 1500)
	n.expectServers(server)
	n.unprepare(b, b)
	n.expectNoMPS("off")
}

func TestEachMPSConfigGetsOneDaemonForItsDevices(t *testing.T) {
	n := newMPSNodeOn(t, "535", "L4:3,H100-80GB:1")
	claim := n.claim("a", "0/gpu", "1/gpu", "2/gpu", "3/1g.10gb@6", "3/3g.40gb@0")
	withMPS(claim, "GpuConfig", fmt.Sprintf(`%s,"defaultPerDevicePinnedMemoryLimit":{"1":"2Gi",%q:"3Gi"}`, halfAndOneGi, n.GPU(2).UUID))
	withMPS(claim, "MigDeviceConfig", `"defaultActiveThreadPercentage":0,"defaultPerDevicePinnedMemoryLimit":{"0":"5Gi"}`, "r3")
	n.prepare(claim)
	n.expect("off EXCLUSIVE_PROCESS", "off EXCLUSIVE_PROCESS", "off EXCLUSIVE_PROCESS", "on 1g.10gb@6 3g.40gb@0")
	n.expectLimits(claim, 1, 50, 1024, 2048, 3072)
	n.expectLimits(claim, 3, 100, 5120)
	if err := n.DestroyInstance(3, n.GPU(3).Processes[0].Instance); !errors.Is(err, hardware.ErrInUse) {
		t.Errorf("destroying a partition under its daemon: got %v", err)
	}
	if _, err := n.connect(claim, 4); err == nil || len(n.servers()) != 2 {
		t.Errorf("the partition without a config: error %v, servers %v", err, n.servers())
	}
	n.unprepare(claim)
	n.expect("off", "off", "off", "off")
	n.expectNoMPS("off", "off", "off", "off")
}

func TestWhatMPSCannotDoIsRefusedAndTouchesNothing(t *testing.T) {
	n := newMPSNode(t, "H100-80GB:2,P100:1")
	two := n.share("two", "0/mps", "1Gi", "100")
	second := two.Status.Allocation.Devices.Results[0]
	second.Device = n.deviceName("1/mps")
	two.Status.Allocation.Devices.Results = append(two.Status.Allocation.Devices.Results, second)
	for mention, claim := range map[string]*resourceapi.ResourceClaim{
		"both memory and compute":           n.share("a", "0/mps", "1Gi", ""),
		"whose limits it must state":        n.share("b", "0/mps", "", "100"),
		"use the class mps.gpu.nvidia.com":  withMPS(n.claim("c", "0/shared"), "GpuConfig", ""),
		"not in time slices":                withInterval(n.share("d", "0/mps", "1Gi", "100"), "Long"),
		"its limits from capacity.requests": withMPS(n.share("e", "0/mps", "1Gi", "100"), "GpuConfig", halfAndOneGi),
		"one MPS daemon only":               two,
		"an index from 0 to 0":              withMPS(n.claim("f", "0/1g.10gb@6"), "MigDeviceConfig", `"defaultPerDevicePinnedMemoryLimit":{"1":"1Gi"}`),
		`"GPU-0": the key matches no`:       withMPS(n.claim("g", "0/gpu"), "GpuConfig", `"defaultPerDevicePinnedMemoryLimit":{"GPU-0":"1Gi"}`),
		"neither limits":                    withMPS(n.claim("h", "2/gpu"), "GpuConfig", halfAndOneGi),
	} {
		n.refuses(claim, mention)
	}
	if n.Changes() != 0 {
		t.Errorf("the hardware was changed %d times", n.Changes())
	}
	n.expectNoMPS("off", "off", "off")
}

func TestAFailedMPSClaimIsRolledBack(t *testing.T) {
	n := newMPSNode(t, "H100-80GB:2")
	// A partition's UUID comes a moment after it.
	n.Patience = time.Second
	n.refuses(withMPS(n.claim("key", "0/1g.10gb@6"), "MigDeviceConfig", `"defaultPerDevicePinnedMemoryLimit":{"MIG-0":"1Gi"}`), "matches no device")
	n.expectNoMPS("off", "off")

	// One of the two daemons starts, and the other finds its GPU taken.
	claim := withMPS(withMPS(n.claim("busy", "0/1g.10gb@6", "1/gpu"), "GpuConfig", ""), "MigDeviceConfig", "")
	n.Must(n.Hold(1, sim.WholeGPU, sim.Process{PID: 1}))
	n.refuses(claim, "cannot start the MPS daemon", "EXCLUSIVE_PROCESS")
	n.Must(n.Release(1, 1))
	n.expectNoMPS("off", "off")

	n.Must(n.Inject(sim.Fault{Call: "DeviceSetComputeMode", Return: hardware.ErrNoPermission, Times: 100}))
	n.refuses(claim, "set the compute mode")
	n.Must(n.ClearFaults())
	n.expectNoMPS("off", "off")

	program := filepath.Join(n.Root, rootfs.MPSControl)
	n.Must(os.Remove(program))
	n.refuses(claim, "nvidia-cuda-mps-control is in none of", "install it")
	n.expectNoMPS("off", "off")
}

func TestWithoutTheSupervisorOnlyMPSClaimsFail(t *testing.T) {
	n := newMPSNode(t, "L4:2")
	n.Patience = 0
	share, plain := n.share("share", "0/mps", "1Gi", "100"), n.claim("plain", "1/gpu")
	n.prepare(share)
	n.stopSupervisor()
	before := n.Changes()
	n.refuses(n.share("late", "1/mps", "1Gi", "100"), "mps.enabled", "kerf-mps pod")
	if n.Changes() != before {
		t.Error("the hardware was changed")
	}
	n.prepare(plain)
	n.unprepare(share, plain)
	n.expect("off", "off")
	n.startSupervisor()
	n.eventually("the old home to go", func() bool { return len(n.homes()) == 0 })
	n.expectNoMPS("off", "off")
}

func TestADaemonComesBackWithItsLimits(t *testing.T) {
	n := newMPSNode(t, "H100-80GB:1")
	n.Must(n.SetQuirks(0, hardware.Quirks{FreshMIGUUIDs: true}))
	claim := withMPS(n.claim("a", "0/1g.10gb@6"), "MigDeviceConfig", halfAndOneGi)
	n.prepare(claim)
	pipes, err := os.Stat(n.mpsDir.Home(n.homes()[0]).Pipes())
	n.Must(err)
	for _, mishap := range []func(){
		n.killDaemon,
		func() {
			n.stopSupervisor()
			n.startSupervisor()
		},
		func() {
			n.Must(n.ResetGPU(0))
			n.prepare(claim)
		},
	} {
		old := n.servers()
		mishap()
		n.awaitDaemon(claim, old)
		n.expectLimits(claim, 0, 50, 1024)
	}
	if now, err := os.Stat(n.mpsDir.Home(n.homes()[0]).Pipes()); err != nil || !os.SameFile(pipes, now) {
		t.Errorf("running containers have lost the pipe directory: %v", err)
	}
	n.unprepare(claim)
	n.expectNoMPS("off")
}

func TestPrepareAfterARebootRestartsMPS(t *testing.T) {
	n := newMPSNode(t, "L4:1")
	claim := n.share("a", "0/mps", "1Gi", "100")
	n.prepare(claim)
	n.restart(func() {
		n.Must(n.mpsDir.Stop(t.Context(), string(claim.UID)))
		n.Must(os.RemoveAll(n.path("cdi")))
		n.Must(n.Reboot())
	})
	n.prepare(claim)
	n.expect("off EXCLUSIVE_PROCESS")
	n.expectLimits(claim, 0, 10, 1024)
	n.unprepare(claim)
	n.expectNoMPS("off")
}

func TestTheComputeModeIsRestoredFromABackup(t *testing.T) {
	n := newMPSNode(t, "L4:1")
	n.Must(n.SetComputeMode(0, hardware.ComputeProhibited))
	claim := n.share("a", "0/mps", "1Gi", "100")
	n.prepare(claim)
	n.restart(func() { n.Must(os.RemoveAll(n.path("state"))) })
	n.expect("off EXCLUSIVE_PROCESS")
	n.unprepare(claim)
	n.expectNoMPS("off PROHIBITED")
}

func TestDaemonsEndWithoutNVMLOrUnprepare(t *testing.T) {
	n := newMPSNode(t, "H100-80GB:1")
	var claims []*resourceapi.ResourceClaim
	for i, name := range []string{"unprepared", "abandoned", "lost"} {
		claims = append(claims, withMPS(n.claim(name, fmt.Sprint("0/1g.10gb@", i)), "MigDeviceConfig", ""))
	}
	n.prepare(claims...)
	n.restart(func() {
		n.driverRoot = t.TempDir()
		n.Must(n.Specs.Remove("uid-lost"))
		n.Must(n.Reservations.Release("uid-lost"))
	})
	n.unprepare(claims[0])
	if got := n.servers(); len(got) != 2 {
		t.Errorf("the servers are %v", got)
	}
	n.Must(n.api.ResourceV1().ResourceClaims("team").Delete(t.Context(), "abandoned", metav1.DeleteOptions{}))
	n.Collect(t.Context())
	n.expectServers(nil)
	n.restart(func() { n.driverRoot = n.Root })
	n.expectNoMPS("off")
}

func TestSharesComeAndGoAtOnce(t *testing.T) {
	n := newMPSNode(t, "L4:1")
	var group errgroup.Group
	for i := range 4 {
		claim := n.share(fmt.Sprint(i), "0/mps", "1Gi", "100")
		group.Go(func() error {
			for range 5 {
				if _, err := n.Prepare(t.Context(), claim); err != nil {
					return err
				}
				if _, err := n.connect(claim, 0); err != nil {
					return err
				}
				if err := n.Unprepare(t.Context(), string(claim.UID)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	n.Must(group.Wait())
	n.expectNoMPS("off")
}
