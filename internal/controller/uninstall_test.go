package controller

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func TestWhichClaimsStopAnUninstall(t *testing.T) {
	var many []client.Object
	for _, name := range strings.Fields("a b c d e f g h i j k") {
		many = append(many, claimWith(t, name, driver+" one gpu-0"))
	}
	for name, c := range map[string]struct {
		claims []client.Object
		want   string
	}{
		"a pending claim":           {[]client.Object{claimWith(t, "c")}, "<nil>"},
		"another driver's":          {[]client.Object{claimWith(t, "c", "other one fpga")}, "<nil>"},
		"one of two drivers":        {[]client.Object{claimWith(t, "c", "other one fpga", driver+" one gpu-0")}, "claims still hold GPUs (1, among them a/c)"},
		"more than a message names": {many, "claims still hold GPUs (11, among them a/a, a/b, a/c, a/d, a/e, a/f, a/g, a/h, a/i, a/j)"},
	} {
		t.Run(name, func(t *testing.T) {
			got, _, _ := strings.Cut(fmt.Sprint(checkUnused(t.Context(), fakeAPI().WithObjects(c.claims...).Build(), driver)), ", and their pods")
			expect(t, c.want, got)
		})
	}
}

func TestUnrouteNamesThePodsThatStillWait(t *testing.T) {
	const waits = `spec: {schedulerName: kerf-scheduler}, status: {phase: Pending}`
	for name, c := range map[string]struct {
		objects []client.Object
		want    string
	}{
		"the routing has gone already": {nil, "None waits for it.\n"},
		"two pods wait": {[]client.Object{
			read[admissionv1.MutatingAdmissionPolicyBinding](t, `metadata: {name: kerf-scheduler}`),
			read[corev1.Pod](t, `metadata: {namespace: a, name: bare}`, waits),
			read[corev1.Pod](t, `metadata: {namespace: a, name: bound}, spec: {schedulerName: kerf-scheduler, nodeName: one}, status: {phase: Pending}`),
			read[corev1.Pod](t, `metadata: {namespace: a, name: unrouted}, status: {phase: Pending}`),
			read[corev1.Pod](t, `metadata: {namespace: a, name: owned, ownerReferences: [{kind: Job, name: j, controller: true}]}`, waits),
		}, "These wait for it, and no other scheduler will take them:\n  a/bare: delete it and create it again\n  a/owned: delete it, for Job j to replace\n"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				builder := fakeAPI().WithObjects(c.objects...)
				for field, value := range map[string]func(*corev1.Pod) string{
					"spec.nodeName":      func(p *corev1.Pod) string { return p.Spec.NodeName },
					"spec.schedulerName": func(p *corev1.Pod) string { return p.Spec.SchedulerName },
					"status.phase":       func(p *corev1.Pod) string { return string(p.Status.Phase) },
				} {
					builder.WithIndex(&corev1.Pod{}, field, func(p client.Object) []string { return []string{value(p.(*corev1.Pod))} })
				}
				api, out := builder.Build(), &strings.Builder{}
				must(t, unroute(t.Context(), api, "", out))
				expect(t, "New pods no longer go to kerf-scheduler. "+c.want, out.String())
				var bindings admissionv1.MutatingAdmissionPolicyBindingList
				must(t, api.List(t.Context(), &bindings))
				expect(t, 0, len(bindings.Items))
			})
		})
	}
}

func TestCleanUpWaitsForThePluginToGo(t *testing.T) {
	type state struct{ Refused, GPUNode, Lease, NodeLabel, PolicyStatus bool }
	for name, c := range map[string]struct {
		daemonSet string
		want      state
	}{
		"it has gone":         {daemonSet: `name: other`},
		"it is being deleted": {daemonSet: `name: kerf-plugin, deletionTimestamp: "2020-01-01T00:00:00Z", finalizers: [foregroundDeletion]`},
		"it is installed":     {`name: kerf-plugin`, state{true, true, true, true, true}},
	} {
		t.Run(name, func(t *testing.T) {
			var (
				gpuNode = read[v1alpha1.GPUNode](t, `metadata: {name: one}`)
				lease   = read[coordinationv1.Lease](t, `metadata: {namespace: kerf, name: kerf-scheduler}`)
				node    = read[corev1.Node](t, `metadata: {name: one, labels: {`+v1alpha1.InUseLabel+`: "true"}}`)
				policy  = read[v1alpha1.GPUPolicy](t, `metadata: {name: p}, status: {selectedGPUs: 1}`)
			)
			api := fakeAPI().WithObjects(gpuNode, lease, node, policy, read[appsv1.DaemonSet](t, `metadata: {namespace: kerf, `+c.daemonSet+`}`)).Build()
			err := cleanUp(t.Context(), api, driver, "kerf", "")
			exists := func(object client.Object) bool {
				return api.Get(t.Context(), client.ObjectKeyFromObject(object), object) == nil
			}
			if !exists(node) || !exists(policy) {
				t.Fatal("the Node or the policy was deleted")
			}
			expect(t, c.want, state{err != nil, exists(gpuNode), exists(lease), len(node.Labels) > 0, policy.Status.SelectedGPUs > 0})
		})
	}
}
