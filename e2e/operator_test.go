package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/e2e/rig"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/boards"
)

const (
	deployLabel       = "nvidia.com/gpu.deploy."
	pausedValue       = "paused-for-driver-upgrade"
	upgradeStateLabel = "nvidia.com/gpu-driver-upgrade-state"
	leftFree          = "left free for an upgrade"
)

// operatorMode is one way in which the GPU Operator replaces a driver container.
type operatorMode struct {
	name string
	// operands are the node's deploy labels (gpu-operator, controllers/state_manager.go).
	operands map[string]string
	// controller says that the upgrade controller evicts, and not the manager.
	controller bool
	// version is the new driver's. Without one, the module stays loaded.
	version string
}

// operatorNode plays the GPU Operator and the kubelet around one plugin.
type operatorNode struct {
	probed
	t      *testing.T
	plugin *rig.Plugin
	// pod is the claim of the node's GPU pod.
	pod *resourceapi.ResourceClaim
}

const podPID = 4242

// label takes KEY=VALUE to set a label, and KEY to remove one.
func (n *operatorNode) label(changes ...string) {
	labels := map[string]*string{}
	for _, change := range changes {
		key, value, set := strings.Cut(change, "=")
		if labels[key] = nil; set {
			labels[key] = &value
		}
	}
	encoded, err := json.Marshal(labels)
	n.Must(err)
	_, err = n.Client.CoreV1().Nodes().Patch(n.t.Context(), rig.Node, types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"labels": %s}}`, encoded), metav1.PatchOptions{})
	n.Must(err)
}

// pause does what maybeSetPaused does in k8s-driver-manager, to the label of the DRA driver or to the others.
func (n *operatorNode) pause(operands map[string]string, draDriver bool) {
	// The manager writes an empty label for an operand that the node never had.
	labels := []string{deployLabel + "nvsm="}
	for name, value := range operands {
		switch {
		case (name == "dra-driver") != draDriver || value == "false":
		case value == "true":
			labels = append(labels, deployLabel+name+"="+pausedValue)
		default:
			labels = append(labels, deployLabel+name+"="+value+"_"+pausedValue)
		}
	}
	n.label(labels...)
}

func (n *operatorNode) restore(operands map[string]string) {
	var labels []string
	for name, value := range operands {
		labels = append(labels, deployLabel+name+"="+value)
	}
	n.label(labels...)
}

// A link stands for the mount of the driver container's root.
func (n *operatorNode) mountPoint() string { return filepath.Join(n.Dir, "run/nvidia/driver") }
func (n *operatorNode) mount()             { n.Must(os.Symlink("/driver", n.mountPoint())) }
func (n *operatorNode) unmount()           { n.Must(os.Remove(n.mountPoint())) }

// reconnect waits for a readiness, and registers the plugin whenever it asks for that.
func (n *operatorNode) reconnect(status int, text string) {
	n.Eventually(func() error {
		if n.plugin.Conn != nil {
			n.Must(n.plugin.Conn.Close())
		}
		n.Register(n.plugin, n.KubeletDir())
		return n.ask("/readyz", status, text)
	})
}

func (n *operatorNode) offered() (devices []resourceapi.Device) {
	list, err := n.Client.ResourceV1().ResourceSlices().List(n.t.Context(), metav1.ListOptions{})
	n.Must(err)
	for _, slice := range list.Items {
		devices = append(devices, slice.Spec.Devices...)
	}
	return devices
}

// awaitStandBy stands for the seconds in which the Operator ends its own pods.
func (n *operatorNode) awaitStandBy() {
	n.await("/readyz", http.StatusServiceUnavailable, leftFree)
	n.Eventually(func() error {
		if devices := n.offered(); len(devices) > 0 {
			return fmt.Errorf("%d devices are on offer", len(devices))
		}
		return nil
	})
	n.reconnect(http.StatusServiceUnavailable, leftFree)
}

func (n *operatorNode) startPod() {
	n.pod = n.Allocate([]string{rig.DeviceName(n.GPUs()[0], "1g.10gb@6")})
	n.Must(n.plugin.Prepare(n.t.Context(), n.pod))
	n.Must(n.Machine.Hold(0, n.GPUs()[0].Instances[0].ID, sim.Process{PID: podPID}))
}

func (n *operatorNode) evictPod() {
	n.Must(n.Machine.Release(0, podPID))
	n.Must(n.plugin.Unprepare(n.t.Context(), n.pod))
	n.Delete(n.pod)
}

// replaceDriver takes the steps of ApplyState in k8s-operator-libs, and within
// them those of uninstallDriver in k8s-driver-manager.
func (n *operatorNode) replaceDriver(mode operatorMode) {
	reload := mode.version != ""
	if mode.controller {
		if reload {
			n.label(upgradeStateLabel + "=pod-deletion-required")
			n.evictPod()
		}
		n.label(upgradeStateLabel + "=pod-restart-required")
		n.awaitStandBy()
	}
	n.pause(mode.operands, false)
	n.awaitStandBy()
	if reload && !mode.controller {
		n.evictPod()
	}
	n.pause(mode.operands, true)
	if reload {
		// The manager tries once.
		n.Must(n.Machine.UnloadDriver())
	}
	n.unmount()
	n.restore(mode.operands)

	if !mode.controller {
		n.await("/readyz", http.StatusServiceUnavailable, "leftover")
	}
	if reload {
		n.Must(n.Machine.LoadDriver(mode.version))
	}
	n.mount()
	if mode.controller {
		n.label(upgradeStateLabel + "=validation-required")
	}
	n.reconnect(http.StatusOK, "")
}

// leaveOldDriver gives the host a library whose kernel module is gone.
func (n *operatorNode) leaveOldDriver() {
	list, err := boards.Parse("L4")
	n.Must(err)
	old, err := sim.Init(sim.Config{Root: filepath.Join(n.Dir, "leftover"), Boards: list, Driver: "550", Products: "../bin"})
	n.Must(err)
	n.Must(errors.Join(old.UnloadDriver(), old.Close(), os.Symlink("/leftover/usr", filepath.Join(n.Dir, "usr"))))
}

func TestTheGPUOperatorUpgradesTheDriverUnderThePlugin(t *testing.T) {
	t.Parallel()
	n := &operatorNode{probed: newProbed(rig.New(t, "H100-80GB")), t: t}
	n.Must(os.MkdirAll(filepath.Dir(n.mountPoint()), 0o755))
	n.leaveOldDriver()

	t.Log("the plugin starts before the driver container, and tries the host's old library")
	n.plugin = n.Start("--driver-root=", "--http-address", n.address, "--scan-interval=100ms")
	n.await("/readyz", http.StatusServiceUnavailable, "leftover")
	n.mount()
	n.reconnect(http.StatusOK, "")
	if err := n.Machine.UnloadDriver(); !errors.Is(err, sim.ErrModuleInUse) {
		t.Fatalf("unloading under a working plugin: got %v", err)
	}

	clusterPolicy := map[string]string{"operator-validator": "true", "device-plugin": "false", "client": "true"}
	for _, mode := range []operatorMode{
		{"ClusterPolicy, the manager evicts", clusterPolicy, false, "615"},
		{"ClusterPolicy, the controller evicts", clusterPolicy, true, "535"},
		{"GPUCluster, the manager evicts", map[string]string{"dra-validator": "true", "dra-driver": "true"}, false, "570"},
		{"before 26.7, with a value of the owner's", map[string]string{"operator-validator": "mine", "device-plugin": "false"}, false, "580"},
		{"GPUCluster without NVIDIA's DRA driver, the container restarts", map[string]string{"dra-validator": "true", "dra-driver": "false"}, false, ""},
		{"ClusterPolicy, the controller only restarts the container", clusterPolicy, true, ""},
	} {
		t.Log(mode.name)
		n.restore(mode.operands)
		n.startPod()
		before := n.GPUs()[0].Instances
		n.replaceDriver(mode)
		if mode.version == "" {
			if diff := cmp.Diff(before, n.GPUs()[0].Instances); diff != "" {
				t.Fatalf("the running pod's partition changed: %s", diff)
			}
			n.evictPod()
		}
		n.Eventually(func() error {
			devices := n.offered()
			if len(devices) == 0 || !strings.HasPrefix(*devices[0].Attributes["driverVersion"].VersionValue, mode.version) {
				return fmt.Errorf("no device of driver %s is on offer", mode.version)
			}
			return nil
		})
		n.awaitMIGOff(0)
		for name := range mode.operands {
			n.label(deployLabel + name)
		}
	}
}

func TestPodsEndUnderARealKubeletWhileTheDriverIsLeftFree(t *testing.T) {
	e := use(t)
	node := e.Nodes[0]
	client := workload{namespace: e.namespace("upgraded"), name: "client", class: "gpu.nvidia.com", selector: `a.architecture == "Hopper"`,
		devices: opaque("GpuConfig", "{strategy: MPS}")}
	pods := e.run(client)
	_, err := e.inside(client, mpsClient)
	e.must(err)
	// A plugin that stands by publishes no device, so this cannot be looked up later.
	entitled := e.entitled(&pods[0], &pods[0].Spec.Containers[0])
	label := func(change string) { e.kubectl("label", "node", node.Name, "--overwrite", deployLabel+"client"+change) }
	t.Cleanup(func() { label("-") })

	label("=" + pausedValue)
	e.awaitEvent("default", "DriverUpgrade", leftFree)
	e.checkNotRestarted(pods)
	if diff := cmp.Diff(entitled, e.lookInside(&pods[0], &pods[0].Spec.Containers[0])); diff != "" {
		t.Error(diff)
	}
	_, err = e.inside(client, mpsClient)
	e.must(err)
	e.remove(client)
	e.steer(node, func(m *sim.Machine) error {
		state, err := m.Snapshot()
		return errors.Join(err, m.UnloadDriver(), m.LoadDriver(state.DriverVersion))
	})
	label("=true")
	e.run(client)
}
