package controller

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func TestWhatTheReporterWrites(t *testing.T) {
	for name, c := range map[string]struct{ spec, want string }{
		"a GPUNode without a Node does not count": {`priority: 2`, "3 selected, 3 governed, Applied at 7, Prevails at 7"},
		"another policy wins":                     {`priority: 0`, "3 selected, 1 governed, Applied at 7, Overridden at 7"},
		"the labels are the Node's":               {`nodeSelector: {matchLabels: {pool: west}}`, "1 selected, 1 governed, Applied at 7, NoOverlap at 7"},
	} {
		t.Run(name, func(t *testing.T) {
			p := read[v1alpha1.GPUPolicy](t, `metadata: {name: p, uid: p, generation: 7}, spec: {`+c.spec+`}`)
			api := fakeAPI().WithObjects(p,
				read[v1alpha1.GPUPolicy](t, `metadata: {name: other, uid: other}, spec: {priority: 1, nodeSelector: {matchLabels: {pool: east}}}`),
				read[corev1.Node](t, `metadata: {name: east, labels: {pool: east}}`),
				read[corev1.Node](t, `metadata: {name: west, labels: {pool: west}}`),
				read[v1alpha1.GPUNode](t, `metadata: {name: east}, status: {gpus: [{uuid: A}, {uuid: B}]}`),
				read[v1alpha1.GPUNode](t, `metadata: {name: west}, status: {gpus: [{uuid: C}]}`),
				read[v1alpha1.GPUNode](t, `metadata: {name: gone}, status: {gpus: [{uuid: D}]}`),
			).Build()
			r := &reporter{client: api, compiler: &compiler{driver: driver}}
			report := func() (version string) {
				_, err := r.Reconcile(t.Context(), request("all"))
				must(t, err)
				must(t, api.Get(t.Context(), client.ObjectKeyFromObject(p), p))
				return p.ResourceVersion
			}
			if first := report(); report() != first {
				t.Error("a status that had not changed was written again")
			}
			got := fmt.Sprintf("%d selected, %d governed", p.Status.SelectedGPUs, p.Status.GovernedGPUs)
			for _, condition := range p.Status.Conditions {
				got += fmt.Sprintf(", %s at %d", condition.Reason, condition.ObservedGeneration)
			}
			expect(t, c.want, got)
		})
	}
}
