package faults

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	dto "github.com/prometheus/client_model/go"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const replicaSet = `apiVersion: apps/v1, kind: ReplicaSet, controller: true`

// read makes an object from its fields, in YAML's flow style.
func read[T any](t *testing.T, format string, args ...any) *T {
	t.Helper()
	object := new(T)
	testcheck.Must(t, yaml.UnmarshalStrict([]byte("{"+fmt.Sprintf(format, args...)+"}"), object))
	return object
}

func expect[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// site is a node whose one GPU has failed under one pod. Each field replaces a part of that.
type site struct {
	ready, plan, claim, request, device, owner, meta, spec, phase, second string
	healthy                                                               bool
}

// objects all have the node's name, but for a second pod.
func (s site) objects(t *testing.T, name string) []client.Object {
	t.Helper()
	failure := fmt.Sprintf(`{uuid: %s, taintKey: xid, taintValue: "79", message: XID 79, holders: [{namespace: a, name: %[1]s, uid: %[1]s, device: gpu-0}]}`, name)
	if s.healthy {
		failure = ""
	}
	pod := func(name, owner string) client.Object {
		return read[corev1.Pod](t, `metadata: {namespace: a, name: %s, uid: %[1]s, ownerReferences: [{%s}], %s}, spec: {%s}, status: {phase: %s}`,
			name, owner, s.meta, s.spec, cmp.Or(s.phase, "Running"))
	}
	objects, reserved := []client.Object{pod(name, cmp.Or(s.owner, replicaSet))}, ""
	if s.second != "" {
		objects, reserved = append(objects, pod("second", s.second)), `{resource: pods, name: second, uid: second}`
	}
	return append(objects,
		read[corev1.Node](t, `metadata: {name: %s}, status: {conditions: [{type: Ready, status: %q}]}`, name, cmp.Or(s.ready, "True")),
		read[v1alpha1.GPUNode](t, `metadata: {name: %s}, spec: {gpus: [{uuid: %[1]s, policy: %s}]}, status: {gpus: [{uuid: %[1]s}], failures: [%[3]s]}`, name, cmp.Or(s.plan, "evict"), failure),
		read[resourceapi.ResourceClaim](t, `metadata: {namespace: a, name: %s, %s}, spec: {devices: {requests: [{name: r, exactly: {%s}}]}},
 status: {allocation: {devices: {results: [{request: r, driver: d, pool: %[1]s, device: %[4]s}]}}, reservedFor: [{resource: pods, name: %[1]s, uid: %[1]s}, %[5]s]}`,
			name, cmp.Or(s.claim, `uid: `+name+`, ownerReferences: [{apiVersion: v1, kind: Pod, controller: true}]`), s.request, cmp.Or(s.device, "gpu-0"), reserved),
	)
}

// world runs an evictor on a fake API server. It needs a synctest bubble.
type world struct {
	*evictor
	t       *testing.T
	start   time.Time
	refuses map[string]bool
	// evicted has "POD at TIME within GRACE".
	evicted   []string
	liveReads int
	// refusalTakes is how long the API server needs to refuse.
	refusalTakes time.Duration
}

func newWorld(t *testing.T, objects ...client.Object) *world {
	t.Helper()
	scheme := runtime.NewScheme()
	testcheck.Must(t, clientscheme.AddToScheme(scheme))
	testcheck.Must(t, v1alpha1.AddToScheme(scheme))
	w := &world{t: t, start: time.Now(), refuses: map[string]bool{}}
	api := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&v1alpha1.GPUPolicy{}).WithIndex(&resourceapi.ResourceClaim{}, byClosed, closedIndex).
		WithObjects(objects...).WithObjects(
		read[v1alpha1.GPUPolicy](t, `metadata: {name: evict}, spec: {onFault: Evict}`),
		read[v1alpha1.GPUPolicy](t, `metadata: {name: keep}`),
		read[batchv1.Job](t, `metadata: {namespace: a, name: retries}, spec: {backoffLimit: 1, activeDeadlineSeconds: 60}`),
		read[batchv1.Job](t, `metadata: {namespace: a, name: once}, spec: {backoffLimit: 0}`),
	).WithInterceptorFuncs(interceptor.Funcs{SubResourceCreate: w.evict}).Build()
	live := interceptor.NewClient(api, interceptor.Funcs{Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
		w.liveReads++
		return c.Get(ctx, key, into)
	}})
	w.evictor = &evictor{driver: "d", client: api, live: live, recorder: events.NewFakeRecorder(100)}
	return w
}

func (w *world) evict(ctx context.Context, c client.Client, _ string, pod, request client.Object, _ ...client.SubResourceCreateOption) error {
	if w.refuses[pod.GetName()] {
		time.Sleep(w.refusalTakes)
		return apierrors.NewTooManyRequests("the budget allows none", 0)
	}
	w.evicted = append(w.evicted, fmt.Sprintf("%s at %s within %d", pod.GetName(), time.Since(w.start), *request.(*policyv1.Eviction).DeleteOptions.GracePeriodSeconds))
	return c.Delete(ctx, pod)
}

// run reconciles as often as the evictor asks, for a time.
func (w *world) run(d time.Duration) {
	w.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		result, err := w.Reconcile(w.t.Context(), reconcile.Request{})
		testcheck.Must(w.t, err)
		time.Sleep(min(cmp.Or(result.RequeueAfter, d), time.Until(end)))
	}
}

func (w *world) events() (all string) {
	for recorded := w.recorder.(*events.FakeRecorder).Events; len(recorded) > 0; {
		all += <-recorded + "\n"
	}
	return all
}

func (w *world) heal(name string) {
	w.t.Helper()
	var node v1alpha1.GPUNode
	testcheck.Must(w.t, w.client.Get(w.t.Context(), client.ObjectKey{Name: name}, &node))
	node.Status.Failures = nil
	testcheck.Must(w.t, w.client.Update(w.t.Context(), &node))
}

func (w *world) closed(name string) string {
	w.t.Helper()
	var claim resourceapi.ResourceClaim
	testcheck.Must(w.t, w.client.Get(w.t.Context(), client.ObjectKey{Namespace: "a", Name: name}, &claim))
	return claim.Annotations[leaving.ClosedAnnotation]
}

func TestWhichPodsLeaveAFailedGPU(t *testing.T) {
	const (
		evicted = "GPUFailed Evicted, because device gpu-0 of node p has failed (XID 79)"
		job     = `apiVersion: batch/v1, kind: Job, controller: true, name: `
		// A bubble's clock starts in the year 2000.
		ending = `finalizers: [kubelet], deletionGracePeriodSeconds: %d, deletionTimestamp: "%s"`
	)
	once := []string{"p at 10s within 30"}
	for name, c := range map[string]struct {
		site
		evicted       []string
		event, closed string
	}{
		"a ReplicaSet's pod":       {evicted: once, event: evicted},
		"a long grace period":      {site: site{spec: `terminationGracePeriodSeconds: 3600`}, evicted: once, event: evicted},
		"a short one":              {site: site{spec: `terminationGracePeriodSeconds: 5`}, evicted: []string{"p at 10s within 5"}, event: evicted},
		"a long one that is begun": {site: site{meta: fmt.Sprintf(ending, 3600, "2000-01-01T01:00:00Z")}},
		"a pod that is ending":     {site: site{meta: fmt.Sprintf(ending, 30, "2000-01-01T00:00:20Z")}},
		"a pod that cannot end":    {site: site{meta: fmt.Sprintf(ending, 30, "1999-12-31T23:59:00Z")}, event: "StuckOnFailedGPU The pod does not end"},
		"a pod that has ended":     {site: site{phase: "Failed"}},
		"a Job with a retry":       {site: site{owner: job + "retries"}, evicted: once, event: evicted},
		"a Job without one":        {site: site{owner: job + "once"}, event: "Job once might fail or end"},
		"no controller":            {site: site{owner: `apiVersion: apps/v1`}, event: "no controller would recreate this pod"},
		"an unknown controller":    {site: site{owner: `apiVersion: example.com/v1, kind: Notebook, controller: true`}, event: "a Notebook is not known to recreate this pod"},
		"the fault is tolerated":   {site: site{request: `tolerations: [{key: xid, operator: Exists}]`}},
		"another XID is tolerated": {site: site{request: `tolerations: [{key: xid, value: "48"}]`}, evicted: once, event: evicted},
		"the policy keeps pods":    {site: site{plan: "keep"}},
		"the policy is gone":       {site: site{plan: "gone"}},
		"the node is unreachable":  {site: site{ready: "Unknown"}},
		"the claim has moved":      {site: site{device: "gpu-1"}},
		"a later claim":            {site: site{claim: "uid: later"}},
		"a shared claim": {
			site: site{claim: "uid: p", second: replicaSet}, evicted: []string{"p at 10s within 30", "second at 10s within 30"}, event: evicted, closed: "failure of p: p second",
		},
		"shared with a pod that must stay": {site: site{claim: "uid: p", second: `apiVersion: v1`}, event: "no controller would recreate pod second of the shared claim p"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, c.objects(t, "p")...)
				w.run(pace + time.Second)
				expect(t, c.evicted, w.evicted)
				expect(t, c.closed, w.closed("p"))
				if got := w.events(); !strings.Contains(got, c.event) || c.event == "" && got != "" {
					t.Errorf("the Events are %q, want %q", got, c.event)
				}
			})
		})
	}
}

// fleetOf has a node for each letter. Those in capitals have failed.
func fleetOf(t *testing.T, letters string) (objects []client.Object) {
	t.Helper()
	for letter := range strings.SplitSeq(letters, "") {
		name := strings.ToLower(letter)
		objects = append(objects, site{healthy: name == letter}.objects(t, name)...)
	}
	return objects
}

func TestNodesTakeTurnsAcrossARestartAndABudgetHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, fleetOf(t, "ABCDefgh")...)
		w.refuses["a"] = true
		w.run(25 * time.Second)
		if got := w.events(); !strings.Contains(got, "EvictionRefused") || !strings.Contains(got, "the budget allows none") {
			t.Errorf("the Events are %q", got)
		}
		w.evictor = &evictor{driver: w.driver, client: w.client, live: w.live, recorder: w.recorder}
		w.run(15 * time.Second)
		clear(w.refuses)
		w.run(time.Minute)
		expect(t, []string{"b at 10s within 30", "c at 20s within 30", "d at 35s within 30", "a at 45s within 30"}, w.evicted)
	})
}

func TestANodesPodsGoTogetherOnceTheirBudgetAllows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects := append(site{}.objects(t, "p"), site{healthy: true}.objects(t, "q")...)
		status := &objects[2].(*v1alpha1.GPUNode).Status
		status.Failures[0].Holders = append(status.Failures[0].Holders, *read[v1alpha1.Holder](t, `namespace: a, name: q, uid: q, device: gpu-0`))
		objects[7].(*resourceapi.ResourceClaim).Status.Allocation.Devices.Results[0].Pool = "p"
		w := newWorld(t, objects...)
		w.refuses, w.refusalTakes = map[string]bool{"p": true, "q": true}, time.Second
		w.run(15 * time.Second)
		clear(w.refuses)
		w.run(time.Minute)
		expect(t, []string{"p at 21s within 30", "q at 21s within 30"}, w.evicted)
	})
}

func TestEvictionsHaltWhileMuchOfTheFleetHasFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, fleetOf(t, "ABCde")...)
		check := func(value float64, reason, event string) {
			t.Helper()
			var policies v1alpha1.GPUPolicyList
			testcheck.Must(t, w.client.List(t.Context(), &policies))
			expect(t, reason, meta.FindStatusCondition(policies.Items[0].Status.Conditions, v1alpha1.PolicyEvictionsHalted).Reason)
			expect(t, 0, len(policies.Items[1].Status.Conditions))
			var metric dto.Metric
			testcheck.Must(t, halted.WithLabelValues().Write(&metric))
			expect(t, value, metric.GetGauge().GetValue())
			if got := w.events(); strings.Count(got, event) != 1 {
				t.Errorf("the Events are %q, want %q once", got, event)
			}
		}
		w.run(time.Minute)
		w.run(time.Minute)
		check(1, "TooManyFailures", "EvictionsHalted 3 of the cluster's 5 GPUs have failed")
		w.heal("a")
		w.run(time.Minute)
		check(0, "WithinLimit", "EvictionsResumed")
		expect(t, []string{"b at 2m10s within 30", "c at 2m20s within 30"}, w.evicted)
	})
}

func TestAPassingFailureEvictsNothingAndAHealthyFleetCostsNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, fleetOf(t, "Ab")...)
		w.run(pace - time.Second)
		w.heal("a")
		w.run(time.Hour)
		expect(t, 0, len(w.evicted)+w.liveReads+len(w.due))
	})
}

func TestAClaimIsReopenedWhenItsGPURecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, site{claim: "uid: p"}.objects(t, "p")...)
		w.refuses["p"] = true
		w.run(time.Minute)
		expect(t, "failure of p: p", w.closed("p"))
		w.heal("p")
		w.run(time.Second)
		expect(t, "", w.closed("p"))
	})
}

func TestAGPUCountsOnceHoweverManyFaultsItHasAndAlsoWhenItHasVanished(t *testing.T) {
	s := surveyOf([]v1alpha1.GPUNode{*read[v1alpha1.GPUNode](t, `status: {gpus: [{uuid: A}, {uuid: B}], failures: [{uuid: A}, {uuid: A}, {uuid: C}]}`)}, nil)
	expect(t, [2]int{2, 3}, [2]int{s.failed, s.gpus})
}
