package consolidation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

const testDriver = "gpu.nvidia.com"

// racks has nodes of one GPU, whose rack is the first letter of their name. A gang of two
// requires a rack, and could have rack a if the two replicas there went to b1 and c1.
type racks struct {
	t       *testing.T
	objects map[string]client.Object
	device  string
	status  v1alpha1.GPUConsolidationStatus
}

func newRacks(t *testing.T) *racks {
	r := &racks{t: t, objects: map[string]client.Object{}}
	r.add(read[resourceapi.DeviceClass](t, `metadata: {name: gpu}, spec: {selectors: [
	  {cel: {expression: 'device.driver == "gpu.nvidia.com" && device.attributes["gpu.nvidia.com"].type == "gpu"'}}]}`))
	offerings, err := supply.Declared(v1alpha1.PoolGPUs{Model: "L4", Count: 1})
	must(t, err)
	r.device = offerings[0].Whole().Name
	for _, name := range []string{"a1", "a2", "b1", "c1"} {
		r.addNode(name)
		for _, slice := range supply.Slices(supply.Pool(offerings, true), testDriver, name) {
			r.add(slice)
		}
	}
	r.add(read[schedulingv1beta1.PodGroup](t, `metadata: {namespace: ns, name: train}, spec: {schedulingPolicy: {gang: {minCount: 2}}, schedulingConstraints: {topology: [{key: rack}]}}`))
	r.addReplica("web-1", "a1")
	r.addReplica("web-2", "a2")
	r.addPod("rank-0", member)
	r.addPod("rank-1", member)
	return r
}

const member = `spec: {schedulingGroup: {podGroupName: train}}, status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}`

func (r *racks) add(object client.Object) {
	r.objects[fmt.Sprintf("%T %s", object, object.GetName())] = object
}

func (r *racks) pod(name string) *corev1.Pod { return r.objects["*v1.Pod "+name].(*corev1.Pod) }

func (r *racks) addNode(name string) {
	r.add(read[corev1.Node](r.t, fmt.Sprintf(`metadata: {name: %s, labels: {rack: %s}}, status: {allocatable: {cpu: 8, pods: 8}}`, name, name[:1])))
}

func (r *racks) addPod(name string, changes ...string) *resourceapi.ResourceClaim {
	named := strings.NewReplacer("NAME", name).Replace
	r.add(read[corev1.Pod](r.t, append([]string{named(`metadata: {namespace: ns, name: NAME, uid: NAME, creationTimestamp: "2026-01-01T12:00:00Z"},
	  spec: {schedulerName: kerf-scheduler, containers: [{name: main}], resourceClaims: [{name: gpu, resourceClaimName: NAME}]}`)}, changes...)...))
	c := read[resourceapi.ResourceClaim](r.t, named(`metadata: {namespace: ns, name: NAME, ownerReferences: [{uid: NAME, controller: true}]},
	  spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu, allocationMode: ExactCount, count: 1}}]}}`))
	r.add(c)
	return c
}

func (r *racks) addReplica(name, node string) {
	c := r.addPod(name, `metadata: {ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]},
	  spec: {nodeName: `+node+`}, status: {conditions: [{type: Ready, status: "True"}]}`)
	c.Status.Allocation = read[resourceapi.AllocationResult](r.t, fmt.Sprintf(`devices: {results: [{request: gpu, driver: %s, pool: %s, device: %s}]}`, testDriver, node, r.device))
}

// moveFirst is the first step, as if it had been taken for something a minute ago.
func (r *racks) moveFirst(reason string) {
	r.addReplica("web-1", "b1")
	r.pod("web-1").CreationTimestamp = metav1.Now()
	r.status.RecentMoves = []v1alpha1.RecentMove{{OwnerUID: "web", From: "a1", For: reason, At: metav1.NewTime(time.Now().Add(-time.Minute))}}
}

// addLauncher makes the gang one of Kueue's, with a third member that has no GPU and runs only in rack z.
func (r *racks) addLauncher() {
	r.addPod("launcher", member, `spec: {resourceClaims: null, nodeSelector: {rack: z}}`)
	for _, name := range []string{"rank-0", "rank-1", "launcher"} {
		pod := r.pod(name)
		pod.Spec.SchedulingGroup, pod.Annotations = nil, map[string]string{"kueue.x-k8s.io/pod-group-name": "train", "kueue.x-k8s.io/pod-group-total-count": "3"}
		if name != "launcher" {
			pod.Annotations["kueue.x-k8s.io/podset-required-topology"] = "rack"
		}
	}
}

// plan gives the trial of each opening, and the warnings about the gang.
func (r *racks) plan() string {
	builder := fake.NewClientBuilder().
		WithIndex(&resourceapi.ResourceSlice{}, resourceapi.ResourceSliceSelectorDriver, func(client.Object) []string { return []string{testDriver} }).
		WithIndex(&resourceapi.ResourceSlice{}, resourceapi.ResourceSliceSelectorNodeName, func(slice client.Object) []string {
			return []string{*slice.(*resourceapi.ResourceSlice).Spec.NodeName}
		})
	for _, object := range r.objects {
		builder.WithObjects(object)
	}
	api := builder.Build()
	m := &Mover{
		Options: Options{MovesPerHour: 10, MovesPerStep: 8, Interval: time.Minute, Cooldown: time.Hour, FenceTimeout: time.Minute},
		driver:  testDriver, api: api, pools: newPools(api, testDriver),
	}
	s, err := m.readCluster(r.t.Context(), &r.status)
	must(r.t, err)
	plan, _, err := s.makePlan(r.t.Context())
	must(r.t, err)
	describe(&r.status, s, plan)
	var words []string
	for _, step := range plan.Steps {
		if step.Goal == consolidate.OpenPlacement {
			words = append(words, step.Pending+":")
			for _, move := range s.trialOf(step).Moves {
				words = append(words, fmt.Sprintf("%s>%s@%d", strings.TrimPrefix(move.Pod, "ns/"), move.To, move.Turn))
			}
		}
	}
	return strings.Join(append(words, r.status.Warnings...), " ")
}

func TestWhichGangsGetAnOpening(t *testing.T) {
	const (
		opened   = "gang ns/train: web-1>b1@0 web-2>c1@1 rank-0>a1@2 rank-1>a2@2"
		hopeless = "gang ns/train: nothing is moved for it, as it would not fit even if every pod left that may move and has room elsewhere"
	)
	for name, c := range map[string]struct {
		change func(*racks)
		want   string
	}{
		"a PodGroup":          {func(*racks) {}, opened},
		"no PodGroup":         {func(r *racks) { delete(r.objects, "*v1beta1.PodGroup train") }, ""},
		"a member is missing": {func(r *racks) { delete(r.objects, "*v1.Pod rank-1") }, ""},
		"a member is untried": {func(r *racks) { r.pod("rank-1").Status.Conditions = nil }, ""},
		"the gang preempts":   {func(r *racks) { r.pod("rank-1").Status.NominatedNodeName = "gone" }, ""},
		"a claim is shared":   {func(r *racks) { r.addPod("rank-1", member).OwnerReferences = nil }, ""},
		"a quota refuses it": {func(r *racks) {
			r.pod("rank-1").Status.Conditions[0].Message = "gang ns/train: GPUQuota team has no room"
		}, ""},
		"a rank is in its way": {func(r *racks) { r.pod("web-2").Labels = map[string]string{"scheduling.x-k8s.io/pod-group": "other"} }, hopeless},
		"the stock scheduler": {func(r *racks) {
			r.pod("rank-0").Spec.SchedulerName, r.pod("rank-1").Spec.SchedulerName = corev1.DefaultSchedulerName, corev1.DefaultSchedulerName
		}, ""},
		"a pod has nowhere to go": {func(r *racks) { r.pod("web-2").Spec.NodeSelector = map[string]string{"rack": "a"} },
			"gang ns/train: nothing is moved for it, as ns/web-2 is in its way and has nowhere to go"},
		"a member without a GPU runs in the rack": {func(r *racks) {
			r.addNode("a3")
			r.addPod("rank-0", member, `spec: {nodeName: a3, resourceClaims: null}`)
			r.pod("web-2").OwnerReferences = nil
		}, "gang ns/train: web-1>b1@0 rank-1>a1@1"},
		"a launcher without a node": {(*racks).addLauncher, hopeless},
		"a launcher with one":       {func(r *racks) { r.addLauncher(); r.addNode("z1") }, opened},
		"the second step":           {func(r *racks) { r.moveFirst("gang ns/train") }, "gang ns/train: web-2>c1@0 rank-0>a1@1 rank-1>a2@1"},
		"another step's cooldown":   {func(r *racks) { r.moveFirst("") }, hopeless},
		"a pod that has come since": {func(r *racks) {
			r.moveFirst("gang ns/train")
			r.pod("web-2").CreationTimestamp = metav1.Now()
		}, hopeless},
	} {
		r := newRacks(t)
		c.change(r)
		if got := r.plan(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARefusalGoesWithTheMoveThatMayHaveCausedIt(t *testing.T) {
	r := &review{GPUMoveReview: *read[v1alpha1.GPUMoveReview](t, `status: {refusals: [{trial: t, pod: second}]},
	  spec: {nodes: [a, b], trials: [{id: t, moves: [{pod: first, to: a}, {pod: second, to: a}, {pod: member, to: c}]}]}`)}
	r.Status.Refusals[0].AddNode(0)
	r.Status.Refusals[0].AddNode(1)
	b := barredBy(r, r.Spec.Trials, sets.New("member"))
	bars := func(node, firstTo string) bool {
		return b.barsAfter("second", node, []consolidate.Move{{Pod: "first", To: firstTo}})
	}
	if got, want := [3]bool{bars("a", "a"), bars("a", "b"), bars("b", "b")}, [3]bool{true, false, true}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
