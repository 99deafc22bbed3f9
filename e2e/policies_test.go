package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/rig"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// govern puts the GPUs that a selector matches under settings, until the test ends.
func (e *env) govern(selector, settings string) {
	e.t.Helper()
	e.t.Cleanup(func() { e.kubectl("delete", "gpupolicy", "test", "--ignore-not-found") })
	policy := fmt.Sprintf(`{apiVersion: kerf.dev/v1alpha1, kind: GPUPolicy, metadata: {name: test}, spec: {selectors: [{cel: {expression: %q}}], %s}}`,
		fmt.Sprintf(`cel.bind(a, device.attributes[%q], %s)`, driver, selector), settings)
	// A test that cut the controller's node off may have cost it its lease, and so restarted it.
	e.eventually(func() error {
		_, err := e.Feed(e.ctx(), policy, "apply")
		if !strings.Contains(fmt.Sprint(err), "failed calling webhook") {
			e.must(err)
		}
		return err
	})
}

// awaitSomeDevice waits until a node publishes a device that matches.
func (e *env) awaitSomeDevice(node, description string, match func(resourceapi.Device) bool) {
	e.t.Helper()
	e.eventually(func() error {
		for _, device := range e.devices(node) {
			if match(device) {
				return nil
			}
		}
		return fmt.Errorf("no device of %s %s", node, description)
	})
}

// awaitOffers waits until the untainted devices of node-1's first GPU are
// of exactly the given forms and profiles.
func (e *env) awaitOffers(want ...string) {
	e.t.Helper()
	e.eventually(func() error {
		var got []string
		for _, device := range e.devices("node-1") {
			kind, ok := device.Attributes["profile"]
			if !ok {
				kind = device.Attributes["type"]
			}
			if *device.Attributes["index"].IntValue == 0 && len(device.Taints) == 0 {
				got = append(got, *kind.StringValue)
			}
		}
		if got = slices.Compact(slices.Sorted(slices.Values(got))); !slices.Equal(want, got) {
			return fmt.Errorf("the GPU offers %v, want %v", got, want)
		}
		return nil
	})
}

// awaitLayout waits until one of node-1's GPUs has exactly the given partitions.
func (e *env) awaitLayout(index int, want ...string) (g sim.GPU) {
	e.t.Helper()
	e.eventually(func() error {
		g = e.gpus(e.Nodes[0])[index]
		var got []string
		for _, instance := range g.Instances {
			if len(instance.Compute) > 0 {
				got = append(got, fmt.Sprintf("%s@%d", instance.Profile, instance.Start))
			}
		}
		if slices.Sort(got); !slices.Equal(want, got) {
			return fmt.Errorf("GPU %d has %v, want %v", index, got, want)
		}
		return nil
	})
	return g
}

func (e *env) gpuNode(name string) (node v1alpha1.GPUNode) {
	e.t.Helper()
	e.must(json.Unmarshal([]byte(e.kubectl("get", "gpunode", name, "--output=json")), &node))
	return node
}

// withoutController runs part of a test after killing the controller.
func (e *env) withoutController(run func()) {
	e.t.Helper()
	scale := func(replicas string) {
		e.kubectl("scale", "deployment/kerf-controller", "--namespace", cluster.Namespace, "--replicas", replicas)
	}
	replicas := e.kubectl("get", "deployment/kerf-controller", "--namespace", cluster.Namespace, "--output=jsonpath={.spec.replicas}")
	scale("0")
	e.kubectl("delete", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component=controller", "--grace-period=1")
	defer func() {
		scale(replicas)
		e.must(e.AwaitController(e.ctx()))
		e.must(e.AwaitPlugin(e.ctx()))
	}()
	run()
}

func (e *env) restartPlugin(node string) {
	e.t.Helper()
	e.replacePod(node, "plugin")
}

// awaitPluginPod asks the pod, since the DaemonSet's status may still count the old one.
func (e *env) awaitPluginPod(node string) {
	e.t.Helper()
	e.awaitOutput("True", "get", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component=plugin", "--field-selector=spec.nodeName="+node,
		`--output=jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}`)
}

func (e *env) replacePod(node, component string) {
	e.t.Helper()
	e.kubectl("delete", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component="+component, "--field-selector=spec.nodeName="+node)
}

// checkUndisturbed checks that pods are the same, have not restarted, and still have their devices.
func (e *env) checkUndisturbed(pods []corev1.Pod) {
	e.t.Helper()
	e.checkNotRestarted(pods)
	e.checkInside(pods)
	// The logs show the UUIDs from when the pods started.
	e.checkLogs(pods)
}

func (e *env) checkNotRestarted(pods []corev1.Pod) {
	e.t.Helper()
	for _, pod := range pods {
		now, err := e.Client.CoreV1().Pods(pod.Namespace).Get(e.ctx(), pod.Name, metav1.GetOptions{})
		e.must(err)
		if now.UID != pod.UID || now.Status.ContainerStatuses[0].ContainerID != pod.Status.ContainerStatuses[0].ContainerID {
			e.t.Errorf("pod %s was restarted", pod.Name)
		}
	}
}

func TestAPolicyTakesEffectWithoutDisturbingAPod(t *testing.T) {
	e := use(t)
	team := e.namespace("policy")
	running := workload{namespace: team, name: "running", class: "mig.nvidia.com", selector: firstH100 + ` && a.profile == "2g.20gb"`}
	pods := e.run(running)
	held := e.allocated(&pods[0], &pods[0].Spec.Containers[0])[0].Device

	e.govern(firstH100, `forms: [mig, shared], profiles: [3g.40gb], shares: 2`)
	e.awaitOffers("3g.40gb", "monitor", "shared")
	if taints := e.device("node-1", held).Taints; len(taints) != 1 || taints[0].Key != "kerf.dev/withdrawn" {
		t.Errorf("the allocated device has the taints %v", taints)
	}
	e.checkUndisturbed(pods)
	e.remove(running)

	sharers := workload{namespace: team, name: "sharer", class: "shared.gpu.nvidia.com", selector: firstH100, count: 3}
	e.apply(sharers.manifests()...)
	pods = e.awaitRunning(team, "app=sharer", 2)
	e.govern(firstH100, `withheld: true`)
	e.awaitOffers()
	// Admission cannot see that a class without selectors reaches Kerf's devices.
	e.apply(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: any}}`)
	defer e.kubectl("delete", "deviceclass", "any")
	tolerant := workload{namespace: team, name: "tolerant", class: "any", request: "tolerations: [{operator: Exists}]",
		selector: `a.architecture == "Hopper" && a.index <= 1 && a.type == "shared"`}
	pod := e.run(tolerant)[0]
	if got := e.allocated(&pod, &pod.Spec.Containers[0])[0].Device; got != rig.DeviceName(e.gpus(e.Nodes[0])[1], "shared") {
		t.Errorf("a claim that tolerates every taint got %s", got)
	}
	e.checkUndisturbed(pods)
	e.awaitRunning(team, "app=sharer", 2)
	e.kubectl("delete", "gpupolicy", "test")
	e.awaitOffers("1g.10gb", "1g.10gb+me", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb", "gpu", "monitor", "mps", "shared")
}

func TestKeptReadyPartitions(t *testing.T) {
	e := use(t)
	const last = `a.architecture == "Hopper" && a.index == 7`
	ready := []string{"1g.10gb@0", "1g.10gb@1", "3g.40gb@4"}
	e.govern(last, `keepReady: [{profile: 1g.10gb, count: 2}, {profile: 3g.40gb, count: 1}]`)
	before := e.awaitLayout(7, ready...)
	e.kubectl("wait", "gpunode/node-1", "--for=jsonpath={.status.summary.partitions}=3")
	// The scheduler takes the first that fits, and the slices are written apart from the status.
	e.eventually(func() error {
		for _, slice := range e.slicesOf("node-1") {
			if devices := slice.Spec.Devices; len(devices) > 0 {
				if *devices[0].Attributes["index"].IntValue != 7 {
					return fmt.Errorf("%s is offered before the ready partitions", devices[0].Name)
				}
				return nil
			}
		}
		return errors.New("no device is on offer")
	})

	team := e.namespace("ready")
	small := workload{namespace: team, name: "small", class: "mig.nvidia.com", selector: `a.architecture == "Hopper"`}
	pod := e.run(small)[0]
	partition := before.Instances[slices.IndexFunc(before.Instances, func(i sim.Instance) bool { return i.Start == 0 })]
	want := v1alpha1.PartitionStatus{Profile: "1g.10gb", PlacementSize: 1, UUID: partition.Compute[0].UUID}
	e.eventually(func() error {
		claim, err := e.Client.ResourceV1().ResourceClaims(team).Get(e.ctx(), *pod.Status.ResourceClaimStatuses[0].ResourceClaimName, metav1.GetOptions{})
		if err != nil || len(claim.Status.Devices) != 1 {
			return fmt.Errorf("the claim has no status.devices (error: %w)", err)
		}
		var got v1alpha1.PartitionStatus
		e.must(json.Unmarshal(claim.Status.Devices[0].Data.Raw, &got))
		status := e.gpuNode("node-1").Status.GPUs[7]
		if got != want || !slices.Contains(status.Partitions, want) || len(status.Holders) != 1 || status.Holders[0].UID != claim.UID {
			return fmt.Errorf("the claim says %+v and the GPUNode %+v, want %+v", got, status.Partitions, want)
		}
		return nil
	})
	e.remove(small)
	e.restartPlugin("node-1")
	e.awaitPluginPod("node-1")
	if diff := cmp.Diff(before, e.gpus(e.Nodes[0])[7]); diff != "" {
		t.Fatalf("a claim and a restart touched the hardware:\n%s", diff)
	}

	// The plugin needs no controller to clear the way, nor to carve again.
	e.withoutController(func() {
		for _, w := range []workload{
			{namespace: team, name: "large", class: "mig.nvidia.com", selector: last + ` && a.profile == "4g.40gb"`},
			{namespace: team, name: "whole", class: "gpu.nvidia.com", selector: last},
		} {
			e.run(w)
			e.remove(w)
			e.awaitLayout(7, ready...)
		}
	})
}

func TestCarvingStartsWhenTheSchedulerAllocates(t *testing.T) {
	e := use(t)
	// No pod uses this claim, so no kubelet asks for it.
	team, device := e.namespace("ahead"), rig.DeviceName(e.gpus(e.Nodes[0])[2], "2g.20gb@2")
	e.apply(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: early, namespace: %s},
  spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: mig.nvidia.com}}]}}}`, team))
	e.kubectl("patch", "resourceclaim", "early", "--namespace", team, "--subresource=status", "--type=merge", "--patch",
		fmt.Sprintf(`{"status": {"allocation": {"devices": {"results": [{"request": "gpu", "driver": %q, "pool": "node-1", "device": %q}]}}}}`, driver, device))
	e.awaitLayout(2, "2g.20gb@2")
}

func TestAFailedCarveSendsThePodToAnotherGPU(t *testing.T) {
	e := use(t)
	const two = `a.architecture == "Hopper" && a.index in [4, 5]`
	node := e.Nodes[0]
	spare := rig.DeviceName(e.gpus(node)[5], "1g.10gb@6")
	e.govern(two, `bindingConditions: true`)
	e.awaitSomeDevice(node.Name, "is "+spare+" with bindingConditions", func(d resourceapi.Device) bool {
		return d.Name == spare && len(d.BindingConditions) > 0
	})
	e.steer(node, func(m *sim.Machine) error {
		return m.Inject(sim.Fault{Call: "nvmlDeviceCreateGpuInstanceWithPlacement", GPUs: []int{4}, Return: hardware.ErrUnknown})
	})
	t.Cleanup(func() { e.heal(node) })

	team := e.namespace("binding")
	e.run(workload{namespace: team, name: "patient", class: "mig.nvidia.com", selector: two})
	e.awaitLayout(5, "1g.10gb@6")
	e.awaitEvent("default", "HardwareRefused", "cannot create partition")
	e.awaitEvent(team, "BindingConditionsPending", "")
	if events := e.kubectl("get", "events", "--namespace", team); strings.Contains(events, "FailedPrepare") {
		t.Errorf("the pod was bound before its partition existed:\n%s", events)
	}
}

// heal ends the injected faults, and makes the plugin forget what was refused.
func (e *env) heal(node *cluster.Node) {
	e.t.Helper()
	e.steer(node, (*sim.Machine).ClearFaults)
	e.restartPlugin(node.Name)
	e.awaitPluginPod(node.Name)
	e.awaitTaints(node)
}

func TestANewNodeNeverOffersAWithheldGPU(t *testing.T) {
	e := use(t)
	e.govern(`a.productName == "NVIDIA L4"`, `withheld: true`)
	var slicesSeen watch.Interface
	e.withoutController(func() {
		// The node becomes new: it has no plugin, no GPUNode and no slices.
		e.withoutPlugin(e.Nodes[1], func() {
			e.kubectl("delete", "gpunode", "node-2")
			e.kubectl("delete", "resourceslices", "--field-selector=spec.nodeName=node-2")
			var err error
			slicesSeen, err = e.Client.ResourceV1().ResourceSlices().Watch(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=node-2"})
			e.must(err)
		})
		e.awaitEvent("default", "AwaitingPlan", "kerf-controller")
		e.kubectl("wait", "gpunode/node-2", "--for=condition=Planned=False")
		if devices := e.devices("node-2"); len(devices) > 0 {
			t.Errorf("%d devices are published without a plan", len(devices))
		}
	})
	e.run(workload{namespace: e.namespace("planned"), name: "small", class: "mig.nvidia.com", selector: `a.architecture == "Ampere"`})

	// The watch is read until it has caught up with the present slices.
	defer slicesSeen.Stop()
	defer time.AfterFunc(*patience, slicesSeen.Stop).Stop()
	unseen, offered := map[string]bool{}, map[string]bool{}
	for _, slice := range e.slicesOf("node-2") {
		unseen[slice.ResourceVersion] = true
	}
	for len(unseen) > 0 {
		event, open := <-slicesSeen.ResultChan()
		if !open {
			t.Fatalf("the watch has ended before the versions %v", unseen)
		}
		if slice, ok := event.Object.(*resourceapi.ResourceSlice); ok {
			delete(unseen, slice.ResourceVersion)
			for _, device := range slice.Spec.Devices {
				offered[*device.Attributes["productName"].StringValue] = true
			}
		}
	}
	if diff := cmp.Diff(map[string]bool{"NVIDIA A100-SXM4-40GB": true}, offered); diff != "" {
		t.Error(diff)
	}
}
