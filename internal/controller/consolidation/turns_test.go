package consolidation

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

// TestReplicasMoveOneAtATime has a new controller make each round, as after a restart.
func TestReplicasMoveOneAtATime(t *testing.T) {
	const (
		ready    = `status: {conditions: [{type: Ready, status: "True", lastTransitionTime: "1990-01-01T00:00:00Z"}]}`
		crashing = `status: {containerStatuses: [{restartCount: 2}]}`
		emptied  = "web1 db1 fenced; fenced; web2 fenced; fenced; web3 fenced; ; Replaced Replaced Replaced Replaced"
		stopped  = "web1 db1 fenced; fenced; Replaced Replaced"
	)
	for name, c := range map[string]struct {
		becomes string
		// meanwhile happens while the first replacements start.
		meanwhile func(context.Context, client.Client, *v1alpha1.GPUConsolidation) error
		want      string
	}{
		"all start":   {becomes: ready, want: emptied},
		"one crashes": {becomes: crashing, want: "web1 db1 fenced; fenced; NotReady NotReady halted"},
		"the start outlasts the fence's time-out": {ready, func(ctx context.Context, api client.Client, o *v1alpha1.GPUConsolidation) error {
			o.Status.InProgress.BoundBy = metav1.NewTime(time.Now().Add(-time.Minute))
			return api.Update(ctx, o)
		}, emptied},
		"the bookings lapse": {ready, func(ctx context.Context, api client.Client, o *v1alpha1.GPUConsolidation) error {
			o.Status.InProgress.ReadyBy = metav1.Time{}
			return api.Update(ctx, o)
		}, "web1 db1 fenced; NotReady NotReady halted"},
		"the fence is lifted by hand": {ready, func(ctx context.Context, api client.Client, _ *v1alpha1.GPUConsolidation) error {
			return api.DeleteAllOf(ctx, &resourceapi.DeviceTaintRule{})
		}, "web1 db1; ; Replaced Replaced"},
		"the scheduler would no longer have the next replica": {ready, func(ctx context.Context, api client.Client, _ *v1alpha1.GPUConsolidation) error {
			return api.Create(ctx, read[corev1.Node](t, `metadata: {name: target, labels: {full: "true"}}`))
		}, stopped},
		"a replica gets protection": {ready, func(ctx context.Context, api client.Client, _ *v1alpha1.GPUConsolidation) error {
			return api.Patch(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "web3"}},
				client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"`+doNotDisrupt+`": "true"}}}`)))
		}, stopped},
	} {
		run := func(t *testing.T) {
			var logged, wantLogged []string
			scheme, ctx := runtime.NewScheme(), klog.NewContext(t.Context(), funcr.New(func(_, line string) {
				if strings.Contains(line, `"msg"="Evicted a pod"`) {
					logged = append(logged, line)
				}
			}, funcr.Options{}))
			must(t, errors.Join(appsv1.AddToScheme(scheme), corev1.AddToScheme(scheme), rbacv1.AddToScheme(scheme),
				resourceapi.AddToScheme(scheme), coordinationv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
			var evicted []string
			var starting []*corev1.Pod
			podOf := func(name string, made time.Time, rest string) *corev1.Pod {
				return read[corev1.Pod](t, fmt.Sprintf(`metadata: {namespace: a, name: %[1]s, uid: %[1]s, creationTimestamp: %q, ownerReferences: [{uid: %s, controller: true}]}`,
					name, made.Format(time.RFC3339), strings.TrimRight(name, "123x")), rest)
			}
			api := fake.NewClientBuilder().WithScheme(scheme).WithObjects(
				&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "kerf-fences"}},
				read[corev1.Node](t, `metadata: {name: source}`),
				read[v1alpha1.GPUMoveReview](t, `metadata: {name: cluster}`),
				read[appsv1.ReplicaSet](t, `metadata: {namespace: a, name: web, uid: web}, spec: {replicas: 3}`),
				read[appsv1.ReplicaSet](t, `metadata: {namespace: a, name: db, uid: db}, spec: {replicas: 1}`),
				read[coordinationv1.Lease](t, `metadata: {name: `+fleet.SchedulerName+`}, spec: {holderIdentity: one, renewTime: "2120-01-01T00:00:00.000000Z"}`),
			).WithInterceptorFuncs(interceptor.Funcs{
				// The scheduler refuses any pod a node that has the label "full".
				Update: func(ctx context.Context, api client.WithWatch, object client.Object, _ ...client.UpdateOption) error {
					var target corev1.Node
					if review, is := object.(*v1alpha1.GPUMoveReview); is && api.Get(ctx, client.ObjectKey{Name: "target"}, &target) == nil && target.Labels["full"] != "" {
						review.Status.Refusals = []v1alpha1.MoveRefusal{{Trial: review.Spec.Trials[0].ID}}
					}
					return api.Update(ctx, object)
				},
				SubResourceCreate: func(ctx context.Context, api client.Client, _ string, pod, _ client.Object, dryRun ...client.SubResourceCreateOption) error {
					if len(dryRun) > 0 {
						return nil
					}
					replacement := podOf(pod.GetName()+"x", time.Now(), `spec: {nodeName: target}`)
					evicted, starting = append(evicted, pod.GetName()), append(starting, replacement)
					wantLogged = append(wantLogged, fmt.Sprintf(`"level"=0 "msg"="Evicted a pod" "pod"={"name"=%q "namespace"="a"} "node"="source" "reason"="Consolidated" `+
						`"message"="Evicted to empty node source; the replacement has a place on node target"`, pod.GetName()))
					return errors.Join(api.Delete(ctx, pod), api.Create(ctx, replacement))
				},
			}).Build()
			restarted := func() *Mover {
				return &Mover{
					Options: Options{Mode: v1alpha1.ConsolidationAct, FenceTimeout: time.Hour},
					api:     api, pools: newPools(api, ""), recorder: &events.FakeRecorder{}, refused: map[types.UID]refusal{},
				}
			}
			s, step := &cluster{Mover: restarted(), movable: map[string]*pod{}}, consolidate.Step{Fence: consolidate.Fence{Node: "source"}}
			for _, name := range []string{"web1", "web2", "web3", "db1"} {
				object := podOf(name, time.Now().Add(-time.Hour), ready)
				p := &pod{key: client.ObjectKeyFromObject(object), uid: object.UID, owner: ownerOf(object), ownerName: "ReplicaSet/" + string(ownerOf(object))}
				s.movable[p.key.String()], step.Moves = p, append(step.Moves, consolidate.Move{Pod: p.key.String(), From: "source", To: "target"})
				must(t, api.Create(ctx, object))
			}
			r := &record{}
			r.Name = v1alpha1.ConsolidationName
			_, err := s.take(ctx, r, s, step)
			must(t, err)
			if c.meanwhile != nil {
				must(t, c.meanwhile(ctx, api, &r.GPUConsolidation))
			}

			var got []string
			note := func() {
				var fences resourceapi.DeviceTaintRuleList
				var saved v1alpha1.GPUConsolidation
				must(t, errors.Join(api.List(ctx, &fences), api.Get(ctx, client.ObjectKeyFromObject(r), &saved)))
				words := evicted
				if r.Status, evicted = saved.Status, nil; r.Status.InProgress == nil {
					for _, move := range r.Status.RecentMoves {
						words = append(words, string(move.Outcome))
					}
				}
				if len(fences.Items) > 0 {
					words = append(words, "fenced")
				}
				if r.Status.Halted != nil {
					words = append(words, "halted")
				}
				got = append(got, strings.Join(words, " "))
			}
			// Replacements start in every other round.
			for note(); r.Status.InProgress != nil && len(got) < 10; note() {
				if len(got)%2 == 0 {
					for _, replacement := range starting {
						replacement.Status = read[corev1.Pod](t, c.becomes).Status
						must(t, api.Status().Update(ctx, replacement))
					}
					starting = nil
				}
				_, _ = restarted().round(ctx) // The plan that follows the step finds no cluster to read.
			}
			if diff := cmp.Diff(wantLogged, logged); diff != "" {
				t.Errorf("each eviction must be logged once, and no dry run:\n%s", diff)
			}
			if got := strings.Join(got, "; "); got != c.want {
				t.Errorf("got  %q\nwant %q", got, c.want)
			}
		}
		t.Run(name, func(t *testing.T) { synctest.Test(t, run) })
	}
}
