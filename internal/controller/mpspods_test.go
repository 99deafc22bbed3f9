package controller

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

const ofMPS = `ownerReferences: [{uid: set, controller: true}]`

// mpsPod is on the node of its own name.
func mpsPod(t *testing.T, name, hash, ready string) client.Object {
	t.Helper()
	return read[corev1.Pod](t, fmt.Sprintf(`metadata: {name: %s, labels: {controller-revision-hash: %s}, %s}, spec: {nodeName: %[1]s}, status: {conditions: [{type: Ready, status: %[4]q}]}`, name, hash, ofMPS, ready))
}

// podsAfterRenewal reconciles twice, with no pod replaced in between.
func podsAfterRenewal(t *testing.T, nodes int, objects ...client.Object) (names string) {
	t.Helper()
	api := fakeAPI().WithObjects(objects...).WithObjects(
		read[appsv1.DaemonSet](t, fmt.Sprintf(`metadata: {name: mps, uid: set}, spec: {selector: {}}, status: {desiredNumberScheduled: %d, currentNumberScheduled: %[1]d}`, nodes)),
		read[appsv1.ControllerRevision](t, `metadata: {name: a, labels: {controller-revision-hash: new}, `+ofMPS+`}, revision: 3`),
		read[appsv1.ControllerRevision](t, `metadata: {name: b, labels: {controller-revision-hash: old}, `+ofMPS+`}, revision: 2`),
	).Build()
	for range 2 {
		result, err := (&mpsRenewer{driver: driver, client: api, live: api}).Reconcile(t.Context(), request("mps"))
		must(t, err)
		expect(t, mpsRecheck, result.RequeueAfter)
	}
	var pods corev1.PodList
	must(t, api.List(t.Context(), &pods))
	for _, pod := range pods.Items {
		names += pod.Name
	}
	return names
}

func TestAnOutdatedMPSPodStaysWhileItMayHaveClients(t *testing.T) {
	for name, c := range map[string]struct{ device, sharing, holder, left string }{
		"no claim":                      {},
		"a whole GPU":                   {device: "gpu-0", sharing: "TimeSlicing", holder: "gpu-0"},
		"an allocated share":            {device: "gpu-0-mps", left: "a"},
		"a whole GPU under MPS":         {device: "gpu-0", sharing: "MPS", left: "a"},
		"a prepared claim that is gone": {holder: "gpu-0", left: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			objects := []client.Object{mpsPod(t, "a", "old", "True")}
			if c.device != "" {
				objects = append(objects, read[resourceapi.ResourceClaim](t, fmt.Sprintf(`metadata: {namespace: a, name: c, uid: c}, status: {allocation: {devices: {
 results: [{driver: %s, pool: a, device: %s}], config: [{opaque: {driver: %[1]s, parameters: {sharing: {strategy: %[3]q}}}}]}}}`, driver, c.device, c.sharing)))
			}
			if c.holder != "" {
				objects = append(objects, read[v1alpha1.GPUNode](t, `metadata: {name: a}, status: {gpus: [{holders: [{namespace: a, name: c, uid: c, device: `+c.holder+`}]}]}`))
			}
			expect(t, c.left, podsAfterRenewal(t, 1, objects...))
		})
	}
}

func TestFewNodesLackAnMPSPodAtOnce(t *testing.T) {
	expect(t, "abde", podsAfterRenewal(t, 6, mpsPod(t, "a", "new", "True"), mpsPod(t, "b", "new", "False"),
		mpsPod(t, "c", "old", "True"), mpsPod(t, "d", "old", "True"), mpsPod(t, "e", "old", "True"), mpsPod(t, "f", "old", "False")))
}

func TestCurrentMPSPodsCostNoRequest(t *testing.T) {
	// Without a live reader, any request panics.
	cached := fakeAPI().WithObjects(read[appsv1.DaemonSet](t, `metadata: {name: mps}, status: {currentNumberScheduled: 2, updatedNumberScheduled: 2}`)).Build()
	result, err := (&mpsRenewer{client: cached}).Reconcile(t.Context(), request("mps"))
	must(t, err)
	expect(t, true, result.IsZero())
}
