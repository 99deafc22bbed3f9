package nodepools

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/policy"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// world has a clock that the test moves. The test plays the scheduler, the autoscaler and the plugins.
type world struct {
	*testing.T
	api       client.Client
	requester *requester
	recorder  *events.FakeRecorder
	now       time.Time
	created   int
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), recorder: events.NewFakeRecorder(1000)}
	kinds := runtime.NewScheme()
	testcheck.Must(t, errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)))
	w.api = fake.NewClientBuilder().WithScheme(kinds).WithTypeConverters(managedfields.NewDeducedTypeConverter()).WithStatusSubresource(&v1alpha1.GPUNodePool{}).
		WithIndex(&corev1.Pod{}, "spec.nodeName", func(o client.Object) []string { return []string{o.(*corev1.Pod).Spec.NodeName} }).
		WithIndex(&corev1.Event{}, "involvedObject.kind", func(client.Object) []string { return []string{"Pod"} }).
		WithIndex(&resourceapi.ResourceSlice{}, "spec.driver", func(client.Object) []string { return []string{gpu.DefaultDriver} }).
		WithIndex(&resourceapi.ResourceSlice{}, "spec.nodeName", func(o client.Object) []string { return []string{o.(*resourceapi.ResourceSlice).Spec.Pool.Name} }).
		WithInterceptorFuncs(interceptor.Funcs{Create: func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.CreateOption) error {
			w.created++
			object.SetUID(types.UID(fmt.Sprintf("%05d", w.created)))
			object.SetCreationTimestamp(metav1.NewTime(w.now))
			return api.Create(ctx, object, options...)
		}}).Build()
	for _, class := range fleet.ChartClasses(gpu.DefaultDriver) {
		testcheck.Must(t, w.api.Create(t.Context(), class))
	}
	w.restart()
	return w
}

func (w *world) restart() {
	w.requester = newRequester(Options{
		Driver: gpu.DefaultDriver, Namespace: "kerf-system", Overlap: true, TopologyLevels: []string{corev1.LabelTopologyRegion, corev1.LabelTopologyZone, "rack"},
		Policies: func(policies []v1alpha1.GPUPolicy) *policy.Set { return policy.Compile(gpu.DefaultDriver, policies) },
	}, w.api, w.api, w.recorder)
	w.requester.now = func() time.Time { return w.now }
}

func (w *world) create(object client.Object, format string, args ...any) {
	w.Helper()
	testcheck.Must(w, yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), object))
	testcheck.Must(w, w.api.Create(w.Context(), object))
}

func (w *world) addPool(name, spec string) {
	w.Helper()
	if !strings.Contains(spec, "autoscaler") {
		spec += ", autoscaler: Karpenter"
	}
	w.create(&v1alpha1.GPUNodePool{}, `{metadata: {name: %s}, spec: {nodeSelector: {pool: %[1]s}, %s}}`, name, spec)
}

func (w *world) pool(name string) (pool v1alpha1.GPUNodePool) {
	testcheck.Must(w, w.api.Get(w.Context(), client.ObjectKey{Name: name}, &pool))
	return pool
}

// addPods adds refused pods with some limits, and any more fields.
func (w *world) addPods(count int, limits, spec string) {
	w.Helper()
	if spec != "" {
		spec = ", " + spec
	}
	for range count {
		w.create(&corev1.Pod{}, `{metadata: {namespace: team, name: pod-%d, labels: {app: model}}, spec: {containers: [{name: main, resources: {requests: {%s}}}]%s},
		  status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}}`, w.created, limits, spec)
	}
}

func (w *world) removePods() {
	testcheck.Must(w, w.api.DeleteAllOf(w.Context(), &corev1.Pod{}, client.InNamespace("team")))
}

func (w *world) standIns() []corev1.Pod {
	var list corev1.PodList
	testcheck.Must(w, w.api.List(w.Context(), &list, client.InNamespace("kerf-system")))
	return list.Items
}

// register adds a node for a stand-in, and binds that.
func (w *world) register(name string, standIn corev1.Pod, more labels.Set, taints string) {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels.Merge(labels.Merge(standIn.Spec.NodeSelector, more), labels.Set{corev1.LabelHostname: "host-" + name})}}
	w.create(n, `{metadata: {name: %s}, spec: {taints: [%s]}, status: {allocatable: {cpu: 16, memory: 64Gi}}}`, name, taints)
	if standIn.Spec.NodeName = name; standIn.Name != "" {
		testcheck.Must(w, w.api.Update(w.Context(), &standIn))
	}
}

func (w *world) publish(name, model string) {
	offerings, err := supply.Declared(v1alpha1.PoolGPUs{Model: model, Count: 1})
	testcheck.Must(w, err)
	for _, slice := range supply.Slices(supply.Pool(offerings, true), gpu.DefaultDriver, name) {
		testcheck.Must(w, w.api.Create(w.Context(), slice))
	}
	whole := offerings[0].Whole()
	testcheck.Must(w, w.api.Create(w.Context(), &v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.GPUNodeStatus{
		GPUs:       []v1alpha1.GPUStatus{{Name: whole.Name, UUID: offerings[0].GPU.UUID, Attributes: whole.Attributes, Memory: whole.Capacity["memory"].Value}},
		Conditions: []metav1.Condition{{Type: v1alpha1.NodeReady, Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.now)}},
	}}))
}

func (w *world) setClaims(name string, count int) {
	var gpuNode v1alpha1.GPUNode
	testcheck.Must(w, w.api.Get(w.Context(), client.ObjectKey{Name: name}, &gpuNode))
	gpuNode.Spec.Allocations = make([]v1alpha1.Allocation, count)
	testcheck.Must(w, w.api.Update(w.Context(), &gpuNode))
}

func (w *world) node(name string) (n corev1.Node) {
	testcheck.Must(w, w.api.Get(w.Context(), client.ObjectKey{Name: name}, &n))
	return n
}

// expect lets some time pass, runs rounds, and compares the pools of the stand-ins that have no GPUs yet.
func (w *world) expect(after time.Duration, want string) {
	w.Helper()
	w.now = w.now.Add(after)
	var pools v1alpha1.GPUNodePoolList
	for range 3 {
		testcheck.Must(w, w.api.List(w.Context(), &pools))
		testcheck.Must(w, w.requester.round(w.Context(), pools.Items))
	}
	var got []string
	for _, standIn := range w.standIns() {
		if w.api.Get(w.Context(), client.ObjectKey{Name: standIn.Spec.NodeName}, &v1alpha1.GPUNode{}) != nil {
			got = append(got, strings.Join(append([]string{standIn.Labels[v1alpha1.NodePoolLabel]}, zoneRequirement(&standIn).Values...), "@"))
		}
	}
	if strings.Join(got, " ") != want {
		w.Fatalf("requested %q, want %q; the Events are\n%s", got, want, w.events())
	}
}

func (w *world) events() (all string) {
	for len(w.recorder.Events) > 0 {
		all += <-w.recorder.Events + "\n"
	}
	return all
}

func (w *world) expectEvent(words string) {
	w.Helper()
	if all := w.events(); !strings.Contains(all, words) {
		w.Errorf("no Event says %q:\n%s", words, all)
	}
}
