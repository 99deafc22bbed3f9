package consolidation

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var must = testcheck.Must

// TestAStepThatGoesWrongLeavesNoFence has faults that a real cluster cannot be
// made to have at the right moment. No replacement ever comes.
func TestAStepThatGoesWrongLeavesNoFence(t *testing.T) {
	spent, crash := apierrors.NewTooManyRequests("the budget is spent", 0), errors.New("the controller is gone")
	for name, c := range map[string]struct {
		faultAt string
		fault   error
		unowned bool
		// want has the evictions made, the fences that wait, and the moves at the time-out.
		want []string
	}{
		"the last dry run is refused":  {faultAt: "try b", fault: spent, want: []string{"0 fences"}},
		"the last eviction is refused": {faultAt: "evict b", fault: spent, want: []string{"evict a", "1 fences", "default/a TimedOut"}},
		"a crash behind the fence":     {faultAt: "evict a", fault: crash, want: []string{"0 fences"}},
		"no fence can be made":         {unowned: true, want: []string{"0 fences"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var got []string
			ctx, scheme := t.Context(), runtime.NewScheme()
			must(t, errors.Join(appsv1.AddToScheme(scheme), corev1.AddToScheme(scheme), rbacv1.AddToScheme(scheme), resourceapi.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
			api := fake.NewClientBuilder().WithScheme(scheme).WithInterceptorFuncs(interceptor.Funcs{
				SubResourceCreate: func(ctx context.Context, api client.Client, _ string, pod, _ client.Object, dryRun ...client.SubResourceCreateOption) error {
					call := "evict " + pod.GetName()
					if len(dryRun) > 0 {
						call = "try " + pod.GetName()
					}
					if call == c.faultAt {
						return c.fault
					} else if len(dryRun) > 0 {
						return nil
					}
					got = append(got, call)
					return api.Delete(ctx, pod)
				},
			}).Build()
			if !c.unowned {
				must(t, api.Create(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "kerf-fences"}}))
			}
			s, step := &cluster{movable: map[string]*pod{}}, consolidate.Step{Fence: consolidate.Fence{Node: "source"}}
			for _, name := range []string{"a", "b"} {
				p := &pod{key: client.ObjectKey{Namespace: "default", Name: name}, uid: types.UID(name), ownerName: "ReplicaSet/" + name}
				must(t, api.Create(ctx, read[appsv1.ReplicaSet](t, `metadata: {namespace: default, name: `+name+`}, spec: {replicas: 2}`)))
				s.movable[p.key.String()], step.Moves = p, append(step.Moves, consolidate.Move{Pod: p.key.String()})
				must(t, api.Create(ctx, p.stub()))
			}
			m := &Mover{Options: Options{FenceTimeout: time.Hour}, api: api, recorder: &events.FakeRecorder{}, refused: map[types.UID]refusal{}}
			m.pools, s.Mover = newPools(api, ""), m
			r := &record{}
			r.Name = v1alpha1.ConsolidationName
			if _, err := m.take(ctx, r, s, step); err == nil || m.isRefused("b") != errors.Is(c.fault, spent) {
				t.Fatalf("the step ended with %v, and these refusals: %v", err, m.refused)
			}

			// From here on, only what was saved counts.
			var saved v1alpha1.GPUConsolidation
			must(t, client.IgnoreNotFound(api.Get(ctx, client.ObjectKeyFromObject(r), &saved)))
			fencesAfterALook := func() int {
				var rules resourceapi.DeviceTaintRuleList
				_, err := m.follow(ctx, &saved.Status)
				must(t, errors.Join(err, api.List(ctx, &rules)))
				return len(rules.Items)
			}
			got = append(got, fmt.Sprint(fencesAfterALook(), " fences"))
			if step := saved.Status.InProgress; step != nil {
				step.BoundBy, step.ReadyBy = metav1.Time{}, metav1.Time{}
			}
			if fences := fencesAfterALook(); fences > 0 || saved.Status.InProgress != nil {
				t.Errorf("after the time-out there are %d fences, for %v", fences, saved.Status.InProgress)
			}
			for _, move := range saved.Status.RecentMoves {
				got = append(got, fmt.Sprint(move.Pod, " ", move.Outcome))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
