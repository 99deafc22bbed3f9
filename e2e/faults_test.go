package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// devicesOfAnH100 are 25 partitions and the forms gpu, shared and mps. Its monitor is never tainted by a fault.
const devicesOfAnH100 = 28

// awaitHealth waits until the kubelet shows a pod's device as healthy or not.
func (e *env) awaitHealth(pod corev1.Pod, want corev1.ResourceHealthStatus, message string) {
	e.t.Helper()
	e.eventually(func() error {
		now, err := e.Client.CoreV1().Pods(pod.Namespace).Get(e.ctx(), pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		statuses := now.Status.ContainerStatuses[0].AllocatedResourcesStatus
		if len(statuses) != 1 || statuses[0].Resources[0].Health != want || !strings.Contains(ptr.Deref(statuses[0].Resources[0].Message, ""), message) {
			return fmt.Errorf("pod %s has the health %v, want %s", pod.Name, statuses, want)
		}
		return nil
	})
}

// The first node's driver has no recovery actions, and the second's has.
func TestAFaultTaintsWhatItReachesAndHealsByItself(t *testing.T) {
	e := use(t)
	node, team := e.Nodes[0], e.namespace("health")
	struck := e.run(workload{namespace: team, name: "struck", class: "mig.nvidia.com", selector: firstH100 + ` && a.profile == "1g.10gb"`})[0]
	spared := e.run(workload{namespace: team, name: "spared", class: "mig.nvidia.com", selector: firstH100 + ` && a.profile == "4g.40gb"`})[0]
	sharers := slices.Concat(
		e.run(workload{namespace: team, name: "sharer", class: "shared.gpu.nvidia.com", selector: `a.architecture == "Hopper" && a.index == 1`}),
		e.run(workload{namespace: team, name: "client", class: "mps.gpu.nvidia.com", selector: `a.architecture == "Hopper" && a.index == 2`,
			request: "capacity: {requests: {memory: 1Gi, compute: 100}}"}),
	)
	instances := e.gpus(node)[0].Instances
	small := instances[slices.IndexFunc(instances, func(i sim.Instance) bool { return i.Profile == "1g.10gb" })].ID
	e.steer(node, func(m *sim.Machine) error {
		return errors.Join(
			m.RaiseXID(3, sim.WholeGPU, 94), m.RaiseXID(3, sim.WholeGPU, 109),
			m.RaiseXID(0, small, 48), m.RaiseXID(0, small, 61),
			m.RaiseXID(1, sim.WholeGPU, 119), m.RaiseXID(2, sim.WholeGPU, 119),
		)
	})
	// Slice 6 is part of five partitions, and of the three forms that span the GPU.
	taints := []string{fmt.Sprintf("gpu.nvidia.com/xid=119 on %d devices", 2*devicesOfAnH100), "gpu.nvidia.com/xid=48 on 8 devices"}
	e.awaitTaints(node, taints...)
	e.awaitHealth(struck, corev1.ResourceHealthStatusUnhealthy, "XID 48 on partition 1g.10gb")
	e.awaitHealth(spared, corev1.ResourceHealthStatusHealthy, "")
	for _, pod := range sharers {
		e.awaitHealth(pod, corev1.ResourceHealthStatusUnhealthy, "XID 119; the GPU needs a reset")
	}
	e.awaitEvent("default", "GPUFault", "XID 48")
	e.restartPlugin(node.Name)

	// A fault that comes while the plugin is down is found by polling.
	newer, l4 := e.Nodes[1], 4
	e.withoutPlugin(newer, func() {
		e.steer(newer, func(m *sim.Machine) error { return m.SetRecovery(l4, hardware.RecoveryReset) })
	})
	e.awaitTaints(newer, "kerf.dev/needs-recovery=reset on 3 devices")
	e.must(e.AwaitPlugin(e.ctx()))
	e.awaitTaints(node, taints...)

	e.steer(newer, func(m *sim.Machine) error { return m.ResetGPU(l4) })
	e.steer(node, func(m *sim.Machine) error { return errors.Join(m.ResetGPU(0), m.ResetGPU(1), m.ResetGPU(2)) })
	e.awaitTaints(newer)
	e.awaitTaints(node)
	e.awaitHealth(struck, corev1.ResourceHealthStatusHealthy, "")
	e.kubectl("wait", "gpunode/node-1", "--for=condition=Healthy")
}

// withoutPlugin runs part of a test while a node has no plugin.
func (e *env) withoutPlugin(node *cluster.Node, run func()) {
	e.t.Helper()
	// No taint keeps the plugin away, but a quota on its priority class does.
	e.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: away, namespace: ` + cluster.Namespace + `},
  spec: {hard: {pods: "0"}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [system-node-critical]}]}}}`)
	e.kubectl("wait", "resourcequota/away", "--namespace", cluster.Namespace, "--for=jsonpath={.status.used.pods}")
	e.restartPlugin(node.Name)
	defer func() {
		e.kubectl("delete", "resourcequota/away", "--namespace", cluster.Namespace)
		e.eventually(func() error {
			// A change ends the DaemonSet controller's back-off.
			e.kubectl("annotate", "daemonset/"+cluster.PluginDaemonSet, "--namespace", cluster.Namespace, "--overwrite", "retry="+time.Now().Format(time.RFC3339Nano))
			if !strings.Contains(e.kubectl("get", "pods", "--namespace", cluster.Namespace, "--field-selector=spec.nodeName="+node.Name), "kerf-plugin") {
				return errors.New("the plugin has not come back")
			}
			return nil
		})
	}()
	run()
}

func TestALostGPUIsTaintedAloneUntilItReturns(t *testing.T) {
	e := use(t)
	node := e.Nodes[0]
	pod := e.run(workload{namespace: e.namespace("lost"), name: "whole", class: "gpu.nvidia.com", selector: firstH100})[0]
	e.steer(node, func(m *sim.Machine) error { return m.LoseGPU(0) })
	e.awaitTaints(node, fmt.Sprintf("gpu.nvidia.com/gpu-lost= on %d devices", devicesOfAnH100+1))
	e.awaitHealth(pod, corev1.ResourceHealthStatusUnhealthy, "lost")
	e.restartPlugin(node.Name)
	e.awaitHealth(pod, corev1.ResourceHealthStatusUnhealthy, "or cannot read it")
	e.steer(node, func(m *sim.Machine) error { return m.RestoreGPU(0) })
	e.awaitHealth(pod, corev1.ResourceHealthStatusHealthy, "")
	e.awaitTaints(node)
}

func TestAnOwedDestroyTaintsWhatItBlocks(t *testing.T) {
	e := use(t)
	node := e.Nodes[0]
	small := workload{namespace: e.namespace("owed"), name: "small", class: "mig.nvidia.com", selector: firstH100}
	e.run(small)
	instance := e.gpus(node)[0].Instances[0].ID
	e.steer(node, func(m *sim.Machine) error { return m.Hold(0, instance, sim.Process{PID: 42, Leaked: true}) })
	e.remove(small)
	e.awaitTaints(node, "kerf.dev/refused=destroy on 8 devices")
	e.awaitEvent("default", "HardwareRefused", "cannot destroy partition 1g.10gb at slice 6")
	e.steer(node, func(m *sim.Machine) error { return m.Release(0, 42) })
	e.awaitTaints(node)
}

func TestAPodThatItsNodeCannotServeIsEvictedIfItWillBeRecreated(t *testing.T) {
	e := use(t)
	node, team := e.Nodes[0], e.namespace("evicted")
	onGPU := func(name string, indexes string) workload {
		return workload{namespace: team, name: name, class: "mig.nvidia.com", selector: `a.architecture == "Hopper" && a.index in ` + indexes}
	}
	owned, bare, once, named := onGPU("owned", "[0, 1]"), onGPU("bare", "[2]"), onGPU("once", "[3]"), onGPU("named", "[4]")
	once.pod = "restartPolicy: Never"
	// Without carving ahead, the error comes only once the pods are bound.
	e.withoutController(func() {
		e.steer(node, func(m *sim.Machine) error {
			return m.Inject(sim.Fault{Call: "nvmlDeviceSetMigMode", GPUs: []int{0, 2, 3, 4}, Return: hardware.ErrNoPermission})
		})
		t.Cleanup(func() { e.heal(node) })
		e.apply(append(bare.manifests(),
			owned.template(), owned.replicaSet(),
			once.template(), fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: once, namespace: %s}, spec: {backoffLimit: 0, template: {spec: %s}}}`, team, once.podSpec()),
			named.claim(), strings.Replace(named.replicaSet(), "resourceClaimTemplateName", "resourceClaimName", 1),
		)...)
		e.awaitTaints(node, "kerf.dev/refused=enable-mig on 100 devices")
	})
	e.checkLogs(e.awaitRunning(team, "app=owned", 1))
	e.awaitLayout(1, "1g.10gb@6")
	e.awaitEvent(team, "ClaimUnservable", "cannot switch MIG on")
	for _, claim := range []string{"bare", "once", "named"} {
		e.awaitEvent(team, "ClaimUnservable", "Node node-1 cannot serve claim "+claim)
	}
	if evictions := strings.Count(e.kubectl("get", "events", "--namespace", team), "Evicted, because"); evictions != 1 {
		t.Errorf("%d pods were evicted", evictions)
	}
}

func TestAMissingDeviceNodeTaintsTheNodesGPUs(t *testing.T) {
	e := use(t)
	node := e.Nodes[0]
	// With this program, the plugin would make the node again.
	e.must(os.Remove(node.HostPath("/var/lib/kerf-sim/usr/bin/nvidia-modprobe")))
	path := node.HostPath("/var/lib/kerf-sim/dev/nvidia-uvm")
	e.must(os.Rename(path, path+".away"))
	e.awaitTaints(node, fmt.Sprintf("kerf.dev/driver-incomplete= on %d devices", 8*(devicesOfAnH100+1)))
	e.awaitEvent("default", "DriverIncomplete", "device node /var/lib/kerf-sim/dev/nvidia-uvm is missing")
	e.must(os.Rename(path+".away", path))
	e.awaitTaints(node)
}

func TestAForceDeletedPodKeepsItsGPUUntilItHasEnded(t *testing.T) {
	e := use(t)
	node, team := e.Nodes[0], e.namespace("forced")
	e.run(workload{namespace: team, name: "old", class: "mig.nvidia.com", selector: firstH100})
	// The node does not hear of the deletion, and the scheduler gives the GPU away.
	e.must(node.Disconnect())
	e.kubectl("delete", "pod", "old-0", "--namespace", team, "--force", "--grace-period=0")
	whole := workload{namespace: team, name: "new", class: "gpu.nvidia.com", selector: firstH100}
	e.apply(whole.manifests()...)
	e.kubectl("wait", "pod/new-0", "--namespace", team, "--for=condition=PodScheduled")
	e.awaitLayout(0, "1g.10gb@6")
	e.must(node.Reconnect())
	e.checkInside(e.awaitRunning(team, "app=new", 1))
	e.awaitLayout(0)
}

// restartKubelet waits until the slices that a new kubelet deletes are back.
func (e *env) restartKubelet(node *cluster.Node) {
	e.t.Helper()
	published, wiped := len(e.devices(node.Name)), e.slices()
	e.must(node.RestartKubelet(e.ctx()))
	e.eventually(func() error {
		if now := e.slices(); len(e.devices(node.Name)) != published || slices.EqualFunc(wiped, now, func(a, b resourceapi.ResourceSlice) bool { return a.UID == b.UID }) {
			return errors.New("the slices have not been deleted and restored")
		}
		return nil
	})
}

func TestPodsSurviveAKubeletRestartAndComeBackAfterAReboot(t *testing.T) {
	e := use(t)
	node, team := e.Nodes[0], e.namespace("reboot")
	pods := slices.Concat(
		e.run(workload{namespace: team, name: "small", class: "mig.nvidia.com", selector: firstH100, count: 2}),
		e.run(workload{namespace: team, name: "sharer", class: "shared.gpu.nvidia.com", selector: `a.architecture == "Hopper"`,
			devices: opaque("GpuConfig", "{strategy: TimeSlicing, timeSlicingConfig: {interval: Long}}")}),
	)
	carved := e.hardware()
	e.restartKubelet(node)
	e.checkUndisturbed(pods)

	e.must(node.Reboot(t.Context(), func() error {
		e.steer(node, func(m *sim.Machine) error { return errors.Join(m.Reboot(), m.RenumberMinors()) })
		return nil
	}))
	e.must(node.AwaitReady(t.Context()))
	e.eventually(func() error {
		for _, pod := range e.pods(team, "") {
			if status := pod.Status.ContainerStatuses[0]; status.RestartCount == 0 || status.State.Running == nil {
				return fmt.Errorf("pod %s has not come back", pod.Name)
			}
		}
		return nil
	})
	e.checkInside(pods)
	if got := e.hardware(); !slices.Equal(carved, got) {
		t.Errorf("the GPUs are %q, want %q", got, carved)
	}
	e.must(e.AwaitPlugin(t.Context()))
	e.must(e.AwaitController(t.Context()))
}

func TestThePluginRestartsItselfOnADriverSwap(t *testing.T) {
	e := use(t)
	node := e.Nodes[1]
	// The driver stays for later tests, which need its branch's limits on cgroups.
	e.steer(node, func(m *sim.Machine) error { return m.SwapDriver("615.80.01") })
	pods := e.run(workload{namespace: e.namespace("swapped"), name: "new", class: "gpu.nvidia.com", selector: `a.driverVersion == semver("615.80.1")`})
	if libraries := e.kubectl("exec", "--namespace=swapped", pods[0].Name, "--", "ls", "/usr/lib64"); !strings.Contains(libraries, "libcuda.so.615.80.01") {
		t.Errorf("the container has %s", libraries)
	}
}

func TestKerfStandsAsideForAnotherAllocator(t *testing.T) {
	e := use(t)
	node := e.Nodes[1]
	published := len(e.devices(node.Name))
	// A socket's path must be short.
	kubelet := filepath.Join(stateDir, "kubelet")
	e.must(os.Symlink(node.HostPath("/var/lib/kubelet"), kubelet))
	defer os.Remove(kubelet)
	for socket, reason := range map[string]string{"device-plugins/nvidia-gpu.sock": "DevicePluginFound", "plugins_registry/gpu.nvidia.com-reg.sock": "DRADriverFound"} {
		rival, err := net.Listen("unix", filepath.Join(kubelet, socket))
		e.must(err)
		e.awaitEvent("default", reason, "take one of the two off the node")
		e.eventually(func() error {
			for _, device := range e.devices(node.Name) {
				if _, err := os.Stat(filepath.Join(kubelet, "plugins_registry/kerf-gpu.nvidia.com.sock")); len(device.Taints) == 0 && err == nil {
					return fmt.Errorf("%s is on offer beside %s", device.Name, socket)
				}
			}
			return nil
		})
		e.must(rival.Close())
		e.kubectl("wait", "gpunode/"+node.Name, "--for=condition=Healthy", "--for=condition=Ready", "--timeout=2m")
		// Those conditions may still be the ones from before the rival came.
		e.eventually(func() error {
			if got := len(e.devices(node.Name)); got != published {
				return fmt.Errorf("%d of %d devices are back", got, published)
			}
			return nil
		})
		e.awaitTaints(node)
	}
}
