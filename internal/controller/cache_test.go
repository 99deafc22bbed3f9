package controller

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func TestWhatTheCacheKeeps(t *testing.T) {
	const (
		whole   = `metadata: {name: x, uid: u, resourceVersion: "1", labels: {a: b}, annotations: {c: d}}`
		trimmed = `metadata: {name: x, uid: u, resourceVersion: "1"}`
		ours    = `driver: ` + driver + `, pool: one, device: gpu-0`
		when    = `allocationTimestamp: "2020-01-01T00:00:00Z"`
	)
	claim, node := read[resourceapi.ResourceClaim], read[v1alpha1.GPUNode]
	for name, c := range map[string]struct{ given, want client.Object }{
		"a Node keeps its labels": {
			read[metav1.PartialObjectMetadata](t, whole),
			read[metav1.PartialObjectMetadata](t, `metadata: {name: x, uid: u, resourceVersion: "1", labels: {a: b}}`),
		},
		"a GPUNode loses what changes with claims": {
			node(t, whole, `spec: {gpus: [{uuid: A}]}, status: {summary: {claims: 1}, unservable: [{name: c}], plugin: {version: v1, certificate: pem}`,
				`gpus: [{name: gpu-0, uuid: A, memory: 1Gi, profiles: [1g.5gb], attributes: {index: {int: 0}}, migEnabled: true, holders: [{name: c}]}]}`),
			node(t, trimmed, `spec: {gpus: [{uuid: A}]}, status: {unservable: [{name: c}], plugin: {certificate: pem}`,
				`gpus: [{name: gpu-0, uuid: A, memory: 1Gi, profiles: [1g.5gb], attributes: {index: {int: 0}}}]}`),
		},
		"a claim keeps the driver's devices": {
			claim(t, whole, `spec: {devices: {requests: [{name: r}]}}, status: {allocation: {`+when+`, devices: {results: [{request: r, `+ours+`}, {driver: other}]}}}`),
			claim(t, trimmed, `status: {allocation: {`+when+`, devices: {results: [{`+ours+`}]}}}`),
		},
		"admin access holds nothing": {claim(t, whole, `status: {allocation: {devices: {results: [{adminAccess: true, `+ours+`}]}}}`), claim(t, trimmed)},
		"a pending claim":            {claim(t, whole), claim(t, trimmed)},
		"a policy stays whole":       {read[v1alpha1.GPUPolicy](t, whole, `spec: {shares: 2}`), read[v1alpha1.GPUPolicy](t, whole, `spec: {shares: 2}`)},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := cacheOptions(driver).DefaultTransform(c.given)
			must(t, err)
			expect(t, c.want, got.(client.Object))
		})
	}
}

func TestWhichUpdatesOfANodeStartAPlan(t *testing.T) {
	for name, c := range map[string]struct {
		metadata string
		want     bool
	}{
		"nothing changes":      {`uid: u, labels: {pool: east}`, false},
		"a claim arrives":      {`uid: u, labels: {pool: east, ` + v1alpha1.InUseLabel + `: "true"}`, false},
		"a label changes":      {`uid: u, labels: {` + corev1.LabelHostname + `: one}`, true},
		"the Node is replaced": {`uid: new, labels: {pool: east}`, true},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, c.want, labelsChanged.Update(event.UpdateEvent{
				ObjectOld: read[metav1.PartialObjectMetadata](t, `metadata: {uid: u, labels: {pool: east}}`),
				ObjectNew: read[metav1.PartialObjectMetadata](t, `metadata: {`+c.metadata+`}`),
			}))
		})
	}
}
