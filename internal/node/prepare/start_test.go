package prepare

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/node/startcheck"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

func (n *node) containerOf(claim *resourceapi.ResourceClaim) *oci.Spec {
	return n.container([]string{fmt.Sprintf("%s/claim=%s-0", driver, claim.UID)})
}

// launch runs a container's start checks, as a runtime does.
func (n *node) launch(container *oci.Spec) (err error) {
	for _, hook := range container.Hooks.CreateRuntime {
		if filepath.Base(hook.Path) == startcheck.HookName {
			err = errors.Join(err, startcheck.Verify(n.t.Context(), "/", hook.Args[1]))
		}
	}
	return err
}

func (n *node) expectRefusal(container *oci.Spec, mention string) {
	n.t.Helper()
	if err := n.launch(container); err == nil || !strings.Contains(err.Error(), mention) {
		n.t.Errorf("the start gave %v, want a refusal with %q", err, mention)
	}
}

func (n *node) awaitStart(claim *resourceapi.ResourceClaim) {
	n.t.Helper()
	n.eventually("the start of "+claim.Name, func() bool {
		n.Refresh(n.t.Context())
		return n.launch(n.containerOf(claim)) == nil
	})
}

// prepareStored first gives the API server the claims' configs, where a refresh reads them.
func (n *node) prepareStored(claims ...*resourceapi.ResourceClaim) {
	for _, claim := range claims {
		n.deleteFromAPI(claim)
		n.Must(n.api.Tracker().Add(claim))
	}
	n.prepare(claims...)
}

// remake resets the first GPU and partitions it as somebody else.
func (n *node) remake(profile string, start int) {
	n.Must(errors.Join(n.ResetGPU(0), n.SetMIG(0, true)))
	_, err := n.CreateInstance(0, profile, start)
	n.Must(err)
}

func TestWithoutThePluginAContainerStartsOnItsOwnDeviceOrNotAtAll(t *testing.T) {
	for name, c := range map[string]struct {
		device  string
		mishap  func(*node)
		refusal string
	}{
		"a sound partition needs no nvidia-smi": {"0/3g.40gb@0", func(n *node) {
			n.Must(n.Inject(sim.Fault{Call: sim.SMICall, Return: hardware.ErrUnknown}))
		}, ""},
		"a sound share":               {"0/shared", func(*node) {}, ""},
		"a whole GPU after a reset":   {"0/gpu", func(n *node) { n.Must(n.ResetGPU(0)) }, ""},
		"the same partition again":    {"0/3g.40gb@0", func(n *node) { n.remake("3g.40gb", 0) }, ""},
		"a partition after a reset":   {"0/3g.40gb@0", func(n *node) { n.Must(n.ResetGPU(0)) }, "is gone"},
		"its ID at another placement": {"0/3g.40gb@0", func(n *node) { n.remake("3g.40gb", 4) }, "another partition"},
		"its ID with another profile": {"0/3g.40gb@0", func(n *node) { n.remake("4g.40gb", 0) }, "another partition"},
		"a driver that cannot tell": {"0/3g.40gb@0", func(n *node) {
			n.remake("3g.40gb", 0)
			n.Must(n.Inject(sim.Fault{Call: sim.SMICall, Return: hardware.ErrUnknown}))
		}, "nvidia-smi"},
		"a whole GPU in partitions": {"0/gpu", func(n *node) { n.remake("1g.10gb", 0) }, "has been partitioned"},
		"a share in partitions":     {"0/shared", func(n *node) { n.remake("1g.10gb", 0) }, "has been partitioned"},
		"new minors":                {"0/gpu", func(n *node) { n.Must(n.RenumberMinors()) }, "no longer /dev/nvidia"},
		"a GPU that is away":        {"0/gpu", func(n *node) { n.Must(n.HideGPU(0)) }, "does not list"},
		"a reboot":                  {"0/shared", func(n *node) { n.Must(n.Reboot()) }, "rebooted"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, "H100-80GB:2")
			n.Must(n.SetQuirks(0, hardware.Quirks{ReuseInstanceIDs: true}))
			claim := n.claim("a", c.device)
			n.prepare(claim)
			container := n.containerOf(claim)
			n.stop()
			n.stop = func() {}
			if c.mishap(n); c.refusal == "" {
				n.Must(n.launch(container))
			} else {
				n.expectRefusal(container, c.refusal)
			}
		})
	}
}

func TestAfterAResetNeighboursThatSwapIDsEachGetTheirOwnPartition(t *testing.T) {
	n := newMPSNode(t, "H100-80GB:1")
	n.Must(n.SetQuirks(0, hardware.Quirks{ReuseInstanceIDs: true, FreshMIGUUIDs: true}))
	plain, served := n.claim("b", "0/1g.10gb@6"), withMPS(n.claim("a", "0/1g.10gb@2"), "MigDeviceConfig", halfAndOneGi)
	n.prepareStored(plain, served)
	stale := []*oci.Spec{n.containerOf(plain), n.containerOf(served)}
	n.stopSupervisor()
	n.restart(func() {
		n.remake("1g.10gb", 2)
		_, err := n.CreateInstance(0, "1g.10gb", 6)
		n.Must(err)
	})
	n.startSupervisor()
	for _, container := range stale {
		n.expectRefusal(container, "another partition")
	}
	n.awaitStart(plain)
	n.awaitStart(served)
	n.expectLimits(served, 0, 50, 1024)
	own := n.capability(fmt.Sprintf("gpu%d/mig/gi8/access", n.GPU(0).Minor))
	if devices := fmt.Sprint(n.containerOf(plain).Linux.Devices); !strings.Contains(devices, own+" ") {
		t.Errorf("the container gets %s, want %s", devices, own)
	}
	n.unprepare(plain, served)
}

func TestWhatAResetOrARebootTookComesBackWithoutTheKubelet(t *testing.T) {
	n := newMPSNode(t, "H100-80GB:3")
	claims := []*resourceapi.ResourceClaim{n.claim("a", "0/3g.40gb@4"), withInterval(n.claim("b", "1/shared"), "Long"), n.share("c", "2/mps", "1Gi", "100")}
	n.prepareStored(claims...)
	for _, mishap := range []func() error{func() error { return errors.Join(n.ResetGPU(0), n.ResetGPU(1), n.ResetGPU(2)) }, n.Reboot} {
		n.Must(mishap())
		n.await("on 3g.40gb@4", "off Long", "off EXCLUSIVE_PROCESS")
		for _, claim := range claims {
			n.awaitStart(claim)
		}
	}
	n.unprepare(claims...)
	n.expectNoMPS("off", "off", "off")
}

func TestOneLostPartitionDoesNotKeepItsNeighbourFromStarting(t *testing.T) {
	n := newNode(t, "H100-80GB:1")
	n.Must(n.SetQuirks(0, hardware.Quirks{ReuseInstanceIDs: true}))
	lost, spared := n.claim("lost", "0/1g.10gb@0"), n.claim("spared", "0/1g.10gb@6")
	n.prepare(lost, spared)
	n.restart(func() { n.remake("2g.20gb", 0) })
	n.awaitStart(spared)
	n.expectRefusal(n.containerOf(lost), "another partition")
	missing := n.Inventory.Snapshot().GPUs[0].Missing
	held, _ := n.Reservations.Claim(string(lost.UID))
	if cause := missing[held.Holds[0].Use().Device]; len(missing) != 1 || !strings.Contains(fmt.Sprint(cause), "is in the way") {
		t.Errorf("the missing devices are %v, want only the one that another partition is in the way of", missing)
	}
}

func TestASpecWithoutAStartCheckGetsOneEvenIfItCannotBeRewritten(t *testing.T) {
	n := newNode(t, "H100-80GB:2")
	sound, lost := n.claim("sound", "1/3g.40gb@0"), n.claim("lost", "0/3g.40gb@0")
	n.prepare(sound, lost)
	n.deleteFromAPI(sound)
	n.restart(func() {
		specs, err := filepath.Glob(n.path("cdi", "*.json"))
		n.Must(err)
		added := regexp.MustCompile(`,"hooks":\[\{"hookName":"createRuntime".*?"timeout":\d+\}\]|` + checkedMark + `[^;]*;`)
		for _, path := range specs {
			spec, err := os.ReadFile(path)
			n.Must(errors.Join(err, os.WriteFile(path, added.ReplaceAll(spec, nil), 0o600)))
		}
		n.remake("4g.40gb", 0)
		n.Must(n.launch(n.containerOf(lost)))
	})
	n.Refresh(t.Context())
	n.Refresh(t.Context())
	n.expectRefusal(n.containerOf(lost), "another partition")
	n.Must(n.launch(n.containerOf(sound)))
	if hooks := n.containerOf(sound).Hooks.CreateRuntime; len(hooks) != 1 {
		t.Errorf("the hooks are %v, want one start check", hooks)
	}
}
