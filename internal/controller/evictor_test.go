package controller

import (
	"cmp"
	"context"
	"testing"

	"github.com/go-logr/logr/funcr"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func TestWhichStuckPodsAreEvicted(t *testing.T) {
	type outcome struct {
		Evicted, Failed bool
		Event           string
		Log             []string
	}
	const message = "Evicted, because node one cannot serve claim c: the GPU is lost"
	var (
		evicted = outcome{Evicted: true, Event: "Warning ClaimUnservable " + message, Log: []string{
			`"level"=0 "msg"="Evicted a pod" "pod"={"name"="p" "namespace"="a"} "node"="one" "reason"="ClaimUnservable" "message"="` + message + `"`,
		}}
		warned = outcome{Event: "Warning ClaimUnservable Node one cannot serve claim c, and nothing would recreate this pod with new devices; delete all pods of the claim, then create them again"}
	)
	for name, c := range map[string]struct {
		// Each replaces a part of the first case.
		podUID, owner, node, status, claim string
		budgetRefuses                      bool
		want                               outcome
	}{
		"a ReplicaSet's pod":          {want: evicted},
		"a Job with a retry":          {owner: `apiVersion: batch/v1, name: retries, controller: true`, want: evicted},
		"a Job without one":           {owner: `apiVersion: batch/v1, name: once, controller: true`, want: warned},
		"a pod without a controller":  {owner: `apiVersion: apps/v1`, want: warned},
		"an unknown controller":       {owner: `apiVersion: example.com/v1, controller: true`, want: warned},
		"a named claim":               {claim: `uid: c`, want: warned},
		"a budget refuses":            {budgetRefuses: true, want: outcome{Failed: true}},
		"a later claim of that name":  {claim: `uid: later`},
		"a later pod of that name":    {podUID: "later"},
		"a pod on another node":       {node: "two"},
		"a pod that has ended":        {status: `phase: Failed`},
		"a container runs":            {status: `containerStatuses: [{state: {running: {}}}]`},
		"only an init container runs": {status: `initContainerStatuses: [{state: {running: {}}}]`},
	} {
		t.Run(name, func(t *testing.T) {
			var got outcome
			api := fakeAPI().WithObjects(
				read[v1alpha1.GPUNode](t, `metadata: {name: one}, status: {unservable: [{namespace: a, name: c, uid: c, message: the GPU is lost}]}`),
				read[resourceapi.ResourceClaim](t, `metadata: {namespace: a, name: c, `+cmp.Or(c.claim, `uid: c, ownerReferences: [{uid: p, controller: true}]`)+`}`,
					`status: {reservedFor: [{resource: pods, name: p, uid: p}]}`),
				read[corev1.Pod](t, `metadata: {namespace: a, name: p, uid: `+cmp.Or(c.podUID, "p")+`, ownerReferences: [{`+cmp.Or(c.owner, `apiVersion: apps/v1, controller: true`)+`}]}`,
					`spec: {nodeName: `+cmp.Or(c.node, "one")+`}, status: {`+c.status+`}`),
				read[batchv1.Job](t, `metadata: {namespace: a, name: retries}, spec: {backoffLimit: 1}`),
				read[batchv1.Job](t, `metadata: {namespace: a, name: once}, spec: {backoffLimit: 0}`),
			).WithInterceptorFuncs(interceptor.Funcs{
				SubResourceCreate: func(context.Context, client.Client, string, client.Object, client.Object, ...client.SubResourceCreateOption) error {
					if c.budgetRefuses {
						return apierrors.NewTooManyRequests("the budget allows none", 0)
					}
					got.Evicted = true
					return nil
				},
			}).Build()
			ctx := klog.NewContext(t.Context(), funcr.New(func(_, line string) { got.Log = append(got.Log, line) }, funcr.Options{}))
			recorder := events.NewFakeRecorder(2)
			_, err := (&evictor{client: api, live: api, recorder: recorder}).Reconcile(ctx, request("one"))
			close(recorder.Events)
			got.Failed, got.Event = err != nil, <-recorder.Events
			expect(t, c.want, got)
		})
	}
}
