package snapshot

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestGPUQuotasMayBeMissingOrHidden(t *testing.T) {
	for code, want := range map[int]int{http.StatusOK: 1, http.StatusNotFound: 0, http.StatusForbidden: 0} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if w.WriteHeader(code); code == http.StatusOK {
				_, _ = io.WriteString(w, `{"items": [{"metadata": {"name": "vision"}}]}`)
			}
		}))
		t.Cleanup(server.Close)
		quotas, err := GPUQuotas(t.Context(), kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}))
		if hidden := code == http.StatusForbidden; len(quotas) != want || (err != nil) != hidden || apierrors.IsForbidden(err) != hidden {
			t.Errorf("for %d, got %v and %v", code, quotas, err)
		}
	}
}
