package controller

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func TestWhatThePlannerWrites(t *testing.T) {
	type objects = []client.Object
	node := func(pool string) client.Object {
		return read[corev1.Node](t, `metadata: {name: one, labels: {pool: `+pool+`}}`)
	}
	policy := func(generation string) client.Object {
		return read[v1alpha1.GPUPolicy](t, `metadata: {name: p, uid: p, generation: `+generation+`}, spec: {shares: 2, nodeSelector: {matchLabels: {pool: east}}}`)
	}
	const (
		kept = `gpus: [{uuid: A, policy: old}]`
		held = `, allocations: [{namespace: a, name: c, devices: [gpu-0]}]`
	)
	claim := claimWith(t, "c", driver+" one gpu-0")
	for name, c := range map[string]struct {
		cached, live objects
		want         string
		retries      bool
	}{
		"a policy selects the node":  {cached: objects{node("east"), policy("1")}, live: objects{node("east"), policy("1")}, want: `gpus: [{uuid: A, policy: p, shares: 2}]`},
		"no policy selects the node": {cached: objects{node("west"), policy("1")}, live: objects{node("west"), policy("1")}, want: `gpus: [{uuid: A}]`},
		"the cache lacks a policy":   {objects{node("east"), claim}, objects{node("east"), policy("1")}, kept + held, true},
		"the cache has an old spec":  {objects{node("east"), policy("1")}, objects{node("east"), policy("2")}, kept, true},
		"the cache has an old label": {objects{node("west"), policy("1")}, objects{node("east"), policy("1")}, kept, true},
		"the Node has not arrived":   {cached: objects{policy("1"), claim}, want: kept + held},
		"claims are sorted, and only this node's devices count": {
			cached: objects{claim, claimWith(t, "b", driver+" one y", driver+" two z", driver+" one x", driver+" one x"), claimWith(t, "far", driver+" two z"), claimWith(t, "pending")},
			want:   kept + `, allocations: [{namespace: a, name: b, devices: [x, "y"]}, {namespace: a, name: c, devices: [gpu-0]}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			gpuNode := read[v1alpha1.GPUNode](t, `metadata: {name: one}, spec: {`+kept+`}, status: {gpus: [{uuid: A}]}`)
			cached := fakeAPI().WithObjects(c.cached...).WithObjects(gpuNode).Build()
			p := &planner{client: cached, server: fakeAPI().WithObjects(c.live...).Build(), compiler: &compiler{driver: driver}}
			result, err := p.Reconcile(t.Context(), request("one"))
			must(t, err)
			expect(t, c.retries, result != reconcile.Result{})
			var got v1alpha1.GPUNode
			must(t, cached.Get(t.Context(), client.ObjectKeyFromObject(gpuNode), &got))
			expect(t, *read[v1alpha1.GPUNodeSpec](t, c.want), got.Spec)
		})
	}
}

func TestAVanishedGPUKeepsItsPlanWhileItHasFailed(t *testing.T) {
	node := read[v1alpha1.GPUNode](t, `spec: {gpus: [{uuid: A}, {uuid: B, policy: p}, {uuid: C}]}, status: {gpus: [{uuid: A}], failures: [{uuid: A}, {uuid: B}]}`)
	expect(t, []v1alpha1.GPUPlan{{UUID: "B", Policy: "p"}}, plansOfVanished(node))
}
