package consolidation

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func TestWhatAMoveComesTo(t *testing.T) {
	const (
		made = `metadata: {namespace: a, name: new, creationTimestamp: "2020-01-01T00:00:05Z", ownerReferences: [{uid: owner, controller: true}]},
		  spec: {resourceClaims: [{name: gpu, resourceClaimName: gpu}]}`
		planned = `spec: {nodeName: planned}`
		ready   = `status: {conditions: [{type: Ready, status: "True", lastTransitionTime: "2020-01-01T00:00:09Z"}]}`
	)
	justReady := fmt.Sprintf(`status: {conditions: [{type: Ready, status: "True", lastTransitionTime: %q}]}`, time.Now().Add(time.Hour).Format(time.RFC3339))
	for name, c := range map[string]struct {
		replacement []string
		device      string
		scaledDown  bool
		// want is the state at once, and then when time is up.
		want string
	}{
		"ready as planned":  {[]string{made, planned, ready}, "gpu-1", false, "Replaced; Replaced"},
		"on another node":   {[]string{made, `spec: {nodeName: empty}`, ready}, "gpu-1", false, "Missed; Missed"},
		"on another device": {[]string{made, planned, ready}, "gpu-0", false, "Missed; Missed"},
		"only just ready":   {[]string{made, planned, justReady}, "gpu-1", false, "InProgress; NotReady halted"},
		"crashing":          {[]string{made, planned, `status: {containerStatuses: [{restartCount: 2}]}`}, "gpu-1", false, "NotReady halted; NotReady halted"},
		"not yet tried":     {[]string{made}, "", false, "InProgress fenced; TimedOut halted"},
		"unschedulable":     {[]string{made, `status: {conditions: [{type: PodScheduled, reason: Unschedulable}]}`}, "", false, "InProgress; TimedOut halted"},
		"never made":        {nil, "", false, "InProgress fenced; TimedOut halted"},
		"scaled down":       {nil, "", true, "Abandoned; Abandoned"},
	} {
		set := read[appsv1.ReplicaSet](t, `metadata: {namespace: a, name: web, uid: owner}, spec: {replicas: 1}`)
		if c.scaledDown {
			*set.Spec.Replicas = 0
		}
		builder := fake.NewClientBuilder().WithObjects(set,
			read[resourceapi.DeviceTaintRule](t, `metadata: {name: fence, labels: {`+fenceKey+`: ""}}`),
			read[resourceapi.ResourceClaim](t, `metadata: {namespace: a, name: gpu}, status: {allocation: {devices: {results: [{device: "`+c.device+`"}]}}}`))
		if c.replacement != nil {
			builder.WithObjects(read[corev1.Pod](t, c.replacement...))
		}
		m := &Mover{api: builder.Build()}
		status := read[v1alpha1.GPUConsolidationStatus](t, `inProgress: {startedAt: "2020-01-01T00:00:00Z", boundBy: "2120-01-01T00:00:00Z", readyBy: "2120-01-01T00:00:00Z"},
		  recentMoves: [{pod: a/old, podUID: old, owner: ReplicaSet/web, ownerUID: owner, plannedTo: planned, booking: {devices: [{name: gpu-1}]}, outcome: InProgress}]`)
		look := func() string {
			var fences resourceapi.DeviceTaintRuleList
			_, err := m.follow(t.Context(), status)
			must(t, errors.Join(err, m.resume(t.Context(), status), m.api.List(t.Context(), &fences)))
			state := string(status.RecentMoves[0].Outcome)
			if len(fences.Items) > 0 {
				state += " fenced"
			}
			if status.Halted != nil {
				state += " halted"
			}
			return state
		}
		got := look()
		if step := status.InProgress; step != nil {
			step.BoundBy, step.ReadyBy = metav1.Time{}, metav1.Time{}
		}
		if got += "; " + look(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		must(t, m.api.Create(t.Context(), read[corev1.Pod](t, made, `metadata: {name: later}`, planned, ready)))
		if look(); status.Halted != nil {
			t.Errorf("%s: the halt outlasts the workload's trouble", name)
		}
	}
}
