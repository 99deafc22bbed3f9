package nodepools

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestWhatAPoolHasSeenOutlastsItsDeclaration(t *testing.T) {
	declared := &v1alpha1.PoolGPUs{Model: "L4", Count: 1}
	for name, test := range map[string]struct {
		gpus  *v1alpha1.PoolGPUs
		holds bool
	}{
		"kept":    {declared, true},
		"removed": {nil, true},
		"changed": {&v1alpha1.PoolGPUs{Model: "L4", Count: 2}, false},
	} {
		pool := &v1alpha1.GPUNodePool{Spec: v1alpha1.GPUNodePoolSpec{GPUs: test.gpus}, Status: v1alpha1.GPUNodePoolStatus{Seen: &v1alpha1.SeenNode{Declared: declared}}}
		if holds := stillHolds(pool); holds != test.holds {
			t.Errorf("with spec.gpus %s, stillHolds is %t", name, holds)
		}
	}
}

func TestNothingIsLearntFromHalfWrittenSlices(t *testing.T) {
	w := newWorld(t)
	w.addPool("any", "price: 1")
	w.register("one", corev1.Pod{}, labels.Set{"pool": "any"}, "")
	w.publish("one", "H100-80GB")
	var pool resourceapi.ResourceSliceList
	testcheck.Must(t, w.api.List(t.Context(), &pool))
	for i := range pool.Items {
		pool.Items[i].Spec.Pool.Generation++
		testcheck.Must(t, w.api.Update(t.Context(), &pool.Items[i]))
		w.expect(0, "")
		if learnt, written := w.pool("any").Status.Seen != nil, i+1; learnt != (written == len(pool.Items)) {
			t.Errorf("with %d of %d slices written, learnt is %t", written, len(pool.Items), learnt)
		}
	}
}
