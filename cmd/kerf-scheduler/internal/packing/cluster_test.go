package packing

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// The tests run the plugins in kube-scheduler's own framework, on a fake
// clientset. They run under synctest, whose clock stands still unless a test
// sleeps, so no time budget runs out.

const driver = "gpu.nvidia.com"

var must = testcheck.Must

func TestMain(m *testing.M) {
	// The scheduler listens for a signal, and the goroutine for that must start outside synctest.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR2)
	klog.SetLogger(klog.Logger{})
	// One of these sleeps by the time of the last error, which under synctest is decades away.
	utilruntime.ErrorHandlers = nil
	m.Run()
}

func check[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// eachCase runs a table's cases under synctest.
func eachCase[T any](t *testing.T, cases map[string]T, run func(*testing.T, T)) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { run(t, test) }) })
	}
}

// gpuCounts has the number of GPUs of each node.
type gpuCounts map[string]int

// slicesOf publishes GPUs of four memory slices. The first offers itself whole as
// "gpu0", in halves as "gpu0-2g-0" and "gpu0-2g-2", and in quarters as "gpu0-1g-0" and so on.
func slicesOf(node string, gpus int) []runtime.Object {
	counters := func(start, size int) map[string]resourceapi.Counter {
		all := map[string]resourceapi.Counter{}
		for i := range size {
			all[fmt.Sprint(gpu.SliceCounterPrefix, start+i)] = resourceapi.Counter{Value: resource.MustParse("1")}
		}
		return all
	}
	slice := func(name string) *resourceapi.ResourceSlice {
		return &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node + name}, Spec: resourceapi.ResourceSliceSpec{
			Driver: driver, NodeName: &node, Pool: resourceapi.ResourcePool{Name: node, ResourceSliceCount: 2},
		}}
	}
	sets, devices := slice("-counters"), slice("-devices")
	for i := range gpus {
		name := fmt.Sprint("gpu", i)
		sets.Spec.SharedCounters = append(sets.Spec.SharedCounters, resourceapi.CounterSet{Name: name, Counters: counters(0, 4)})
		for _, size := range []int{1, 2, 4} {
			for start := 0; start < 4; start += size {
				device, form, profile := fmt.Sprintf("%s-%dg-%d", name, size, start), "mig", fmt.Sprint(size, "g")
				if size == 4 {
					device, form, profile = name, "gpu", "whole"
				}
				devices.Spec.Devices = append(devices.Spec.Devices, resourceapi.Device{
					Name: device,
					Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{
						"productName": {StringValue: new("model " + node)}, "type": {StringValue: &form}, "profile": {StringValue: &profile}, "parentUUID": {StringValue: new(node + name)},
						"uuid": {StringValue: new(node + name)}, "placementStart": {IntValue: new(int64(start))}, "placementSize": {IntValue: new(int64(size))},
					},
					Capacity:         map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{"memory": {Value: resource.MustParse(fmt.Sprint(6*size, "Gi"))}},
					ConsumesCounters: []resourceapi.DeviceCounterConsumption{{CounterSet: name, Counters: counters(start, size)}},
				})
			}
		}
	}
	return []runtime.Object{sets, devices}
}

// testPod is a pod with one claim, both of the same name.
type testPod struct {
	name string
	// namespace is team unless set. Each has the label name.
	namespace string
	// wants is a device class: 1g, 2g, whole, or mig for any partition. With "|" it is a firstAvailable list.
	wants, selector string
	// all asks for all matching devices, which only upstream can judge.
	all bool
	// holds is the node/device of a running pod. With gone, only its claim is left.
	holds       string
	gone        bool
	priority    int32
	annotations map[string]string
	owner       types.UID
	change      func(*corev1.PodSpec)
}

func (p testPod) in() string {
	if p.namespace == "" {
		return "team"
	}
	return p.namespace
}

func (p testPod) pod() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: p.name, Namespace: p.in(), UID: types.UID(p.name), Annotations: p.annotations, CreationTimestamp: metav1.Now()}}
	pod.Labels = map[string]string{"name": p.name}
	pod.Spec.Priority, pod.Spec.SchedulerName = &p.priority, "kerf"
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &p.name}}
	if node, _, running := strings.Cut(p.holds, "/"); running {
		bind(pod, node)
	}
	if p.change != nil {
		p.change(&pod.Spec)
	}
	if p.owner != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{UID: p.owner, Controller: new(true)}}
	}
	return pod
}

func (p testPod) claim() *resourceapi.ResourceClaim {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: p.name, Namespace: p.in(), UID: types.UID(p.name), ResourceVersion: "1"}}
	const exact = resourceapi.DeviceAllocationModeExactCount
	request := resourceapi.DeviceRequest{Name: "gpu"}
	switch classes := strings.Split(p.wants, "|"); {
	case len(classes) > 1:
		for _, class := range classes {
			request.FirstAvailable = append(request.FirstAvailable, resourceapi.DeviceSubRequest{Name: class, DeviceClassName: class, AllocationMode: exact, Count: 1})
		}
	case p.all:
		request.Exactly = &resourceapi.ExactDeviceRequest{DeviceClassName: p.wants, AllocationMode: resourceapi.DeviceAllocationModeAll}
	default:
		request.Exactly = &resourceapi.ExactDeviceRequest{DeviceClassName: p.wants, AllocationMode: exact, Count: 1, Selectors: selectors(p.selector)}
	}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{request}
	if node, device, running := strings.Cut(p.holds, "/"); running {
		claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: p.name, UID: types.UID(p.name)}}
		claim.Status.Allocation = &resourceapi.AllocationResult{
			Devices: resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{{Request: "gpu", Driver: driver, Pool: node, Device: device}}},
			NodeSelector: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
			}}},
		}
	}
	return claim
}

// selectors spells out "attr." as the driver's attributes.
func selectors(expression string) []resourceapi.DeviceSelector {
	if expression == "" {
		return nil
	}
	expression = strings.ReplaceAll(expression, "attr.", `device.attributes["`+driver+`"].`)
	return []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}}
}

// running returns a pod of priority 0 for each node/device, named after the device.
func running(devices ...string) (pods []testPod) {
	for _, device := range devices {
		pods = append(pods, testPod{name: strings.ReplaceAll(device, "/", "-"), holds: device})
	}
	return pods
}

type cluster struct {
	t         *testing.T
	ctx       context.Context
	client    *fake.Clientset
	scheduler *scheduler.Scheduler
	profile   framework.Framework
	snapshot  *schedcache.Snapshot
	plugin    *Plugin
	events    chan string
	log       strings.Builder
	pods      map[string]*corev1.Pod
	states    map[string]fwk.CycleState
}

func newCluster(t *testing.T, nodes gpuCounts, pods ...testPod) *cluster {
	c := &cluster{t: t, snapshot: schedcache.NewEmptySnapshot(), events: make(chan string, 100), pods: map[string]*corev1.Pod{}, states: map[string]fwk.CycleState{}}
	var objects []runtime.Object
	for class, expression := range map[string]string{"1g": `attr.profile == "1g"`, "2g": `attr.profile == "2g"`, "whole": `attr.type == "gpu"`, "mig": `attr.type == "mig"`} {
		objects = append(objects, &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: class}, Spec: resourceapi.DeviceClassSpec{Selectors: selectors(`device.driver == "` + driver + `" && ` + expression)}})
	}
	for name, gpus := range nodes {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}}}
		if inRack := strings.TrimRight(name, "0123456789"); inRack != name {
			node.Labels = map[string]string{rack: inRack}
		}
		if objects = append(objects, node); gpus > 0 {
			objects = append(objects, slicesOf(name, gpus)...)
		}
	}
	seen := map[string]bool{}
	for _, p := range pods {
		if !seen[p.in()] {
			seen[p.in()] = true
			objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.in(), Labels: map[string]string{"name": p.in()}}})
		}
		if objects = append(objects, p.claim()); !p.gone {
			c.pods[p.name] = p.pod()
			objects = append(objects, c.pods[p.name])
		}
	}
	c.client = fake.NewSimpleClientset(objects...)

	ctx, cancel := context.WithCancel(t.Context())
	c.ctx = ctx
	c.logAt(0)
	informers := scheduler.NewInformerFactory(c.client, 0, nil)
	var err error
	c.scheduler, err = scheduler.New(ctx, c.client, informers, nil,
		func(string) events.EventRecorderLogger { return &events.FakeRecorder{Events: c.events} },
		scheduler.WithNodeInfoSnapshot(c.snapshot),
		scheduler.WithFrameworkOutOfTreeRegistry(frameworkruntime.Registry{
			Name: func(ctx context.Context, args runtime.Object, handle fwk.Handle) (_ fwk.Plugin, err error) {
				c.plugin, err = newPlugin(ctx, args, handle, nil)
				return c.plugin, err
			},
			PreemptionName: NewPreemption, MovesName: NewMoves,
		}),
		scheduler.WithProfiles(config.KubeSchedulerProfile{
			SchedulerName: "kerf",
			Plugins: &config.Plugins{MultiPoint: config.PluginSet{Enabled: []config.Plugin{
				{Name: Name, Weight: 1}, {Name: PreemptionName}, {Name: MovesName, Weight: 10000}, {Name: "DefaultBinder"},
			}}},
			PluginConfig: []config.PluginConfig{{Name: Name, Args: &runtime.Unknown{Raw: []byte(`{"driverName": "` + driver + `"}`)}}},
		}))
	must(t, err)
	c.profile = c.scheduler.Profiles["kerf"]
	informers.Start(ctx.Done())
	t.Cleanup(func() {
		cancel()
		informers.Shutdown()
		// The scheduler's recorder of metrics sleeps between its looks at the context.
		time.Sleep(2 * time.Second)
	})
	synctest.Wait()
	return c
}

// logAt has the scheduling cycle write to c.log.
func (c *cluster) logAt(verbosity int) {
	logger := textlogger.NewLogger(textlogger.NewConfig(textlogger.Verbosity(verbosity), textlogger.Output(&c.log)))
	c.ctx = klog.NewContext(c.ctx, logger)
}

// outcome is what one scheduling cycle came to.
type outcome struct {
	// Got is a node/device.
	Got string
	// Victims are sorted, and Nominated is their node.
	Victims   []string
	Nominated string
}

// schedule takes a pod as far as Reserve, or through PostFilter if no node passes.
func (c *cluster) schedule(name string) (o outcome, refusal *framework.Diagnosis) {
	c.t.Helper()
	logger, state := klog.FromContext(c.ctx), framework.NewCycleState()
	c.states[name] = state
	must(c.t, c.scheduler.Cache.UpdateSnapshot(logger, c.snapshot))
	info, err := framework.NewPodInfo(c.pods[name])
	must(c.t, err)
	result, err := c.scheduler.SchedulePod(c.ctx, c.profile, state, &framework.QueuedPodInfo{PodInfo: info})
	if unfit, is := errors.AsType[*framework.FitError](err); is {
		c.client.ClearActions()
		nomination, status := c.profile.RunPostFilterPlugins(c.ctx, state, info.Pod, unfit.Diagnosis.NodeToStatus)
		synctest.Wait()
		for _, action := range c.client.Actions() {
			if deletion, is := action.(clienttesting.DeleteActionImpl); is {
				o.Victims = append(o.Victims, deletion.Name)
			}
		}
		slices.Sort(o.Victims)
		if status.IsSuccess() {
			o.Nominated = nomination.NominatedNodeName
			c.scheduler.SchedulingQueue.AddNominatedPod(logger, info, nomination.NominatingInfo)
		}
		unfit.Diagnosis.PostFilterMsg = status.Message()
		return o, &unfit.Diagnosis
	}
	must(c.t, err)
	must(c.t, c.profile.RunReservePluginsReserve(c.ctx, state, info.Pod, result.SuggestedHost).AsError())
	var got []string
	for _, device := range c.plugin.overlay.ResourceClaims().GetPendingAllocation(types.UID(name)).Devices.Results {
		got = append(got, device.Pool+"/"+device.Device)
	}
	return outcome{Got: strings.Join(got, " ")}, nil
}

func (c *cluster) expect(name string, want outcome) {
	c.t.Helper()
	got, _ := c.schedule(name)
	check(c.t, want, got)
}

func (c *cluster) unreserve(name, node string) {
	c.profile.RunReservePluginsUnreserve(c.ctx, c.states[name], c.pods[name], node)
}

// eventReasons returns those of the Events since the last call.
func (c *cluster) eventReasons() (reasons []string) {
	synctest.Wait()
	for len(c.events) > 0 {
		reasons = append(reasons, strings.Fields(<-c.events)[1])
	}
	return reasons
}

// waste is left out of logged lines, as its weights are for placement's tests to check.
var waste = regexp.MustCompile(`,"Waste":[-0-9.e]+`)

// logged returns the values of each line that has the message.
func (c *cluster) logged(message string) (lines []string) {
	for line := range strings.Lines(c.log.String()) {
		if _, values, found := strings.Cut(line, `"`+message+`" `); found {
			lines = append(lines, waste.ReplaceAllString(strings.TrimSpace(values), ""))
		}
	}
	return lines
}
