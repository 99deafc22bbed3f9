package assess

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestTheResourceAPIIsOptional(t *testing.T) {
	for _, hasDriver := range []bool{false, true} {
		lists := map[string]runtime.Object{
			"/api/v1/nodes": &corev1.NodeList{Items: []corev1.Node{*testNode("n", a100, oneGPU)}},
			"/api/v1/pods":  &corev1.PodList{Items: []corev1.Pod{*testPod("p", "n", oneGPU), *testPod("orphan", "gone", oneGPU)}},
		}
		if hasDriver {
			lists["/apis/resource.k8s.io/v1/resourceslices"] = &resourceapi.ResourceSliceList{Items: make([]resourceapi.ResourceSlice, 1)}
		}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if lists[r.URL.Path] == nil || r.Method != http.MethodGet {
				http.NotFound(w, r)
				return
			}
			w.Header().Set("Content-Type", runtime.ContentTypeJSON)
			_ = json.NewEncoder(w).Encode(lists[r.URL.Path]) // The client reports a broken answer.
		}))
		t.Cleanup(server.Close)
		c, err := Read(t.Context(), kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}), gpu.DefaultDriver, Unlabelled{}, func() {})
		testcheck.Must(t, err)
		if c.UsesDRA() != hasDriver || allocated(c.pods) != 1 {
			t.Errorf("with a driver %v: got %v, and %v GPUs allocated", hasDriver, c.UsesDRA(), allocated(c.pods))
		}
	}
}
