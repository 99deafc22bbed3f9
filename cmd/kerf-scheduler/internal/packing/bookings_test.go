package packing

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func TestAStartingSchedulerKnowsTheBookingsBeforeItsWatchAnswers(t *testing.T) {
	plan := v1alpha1.GPUConsolidation{Status: v1alpha1.GPUConsolidationStatus{Emptying: "a", StaleAt: metav1.NewTime(time.Now().Add(time.Hour))}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") {
			<-r.Context().Done()
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(v1alpha1.GPUConsolidationList{Items: []v1alpha1.GPUConsolidation{plan}})
	}))
	t.Cleanup(server.Close)

	var b bookings
	must(t, b.watch(t.Context(), &rest.Config{Host: server.URL}))
	check(t, "a", b.nodeBeingEmptied(time.Now()))
}
