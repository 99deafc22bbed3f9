package scaler

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const vllmPage = `# HELP vllm:num_requests_waiting Number of requests waiting to be processed.
# TYPE vllm:num_requests_waiting gauge
vllm:num_requests_waiting{engine="0",model_name="a b}"} 3.0
vllm:num_requests_waiting{engine="1",model_name="a b}"} 4.0
vllm:num_requests_waiting_by_reason{engine="0",reason="capacity"} 50.0
vllm:kv_cache_usage_perc{engine="0"} 0.25
`

// portOf serves a handler, and returns the metadata that names its port.
func portOf(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return fmt.Sprint(" vllmPort=", server.Listener.Addr().(*net.TCPAddr).Port)
}

func page(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

func TestReadsVLLMFromEachPod(t *testing.T) {
	w := newWorld(t, 2)
	w.add("a")
	w.add("down")
	port := portOf(t, page(vllmPage))
	for metadata, want := range map[string]string{
		"profile=vllm-queue-depth": "8 active", "profile=vllm-queue-depth aggregation=sum": "14 active", "metricType=vllm_kv_cache_usage": "50 active",
	} {
		checkAnswer(t, metadata, w.ask(t, metadata+port), want)
	}
}

func TestTheWorkInHandBoundsAQueue(t *testing.T) {
	for load, want := range map[[3]float64]string{
		{0, 0, 0}: "0 inactive", {0, 16, 0.4}: "2.5 active", {0, 32, 1}: "5 active", {7, 32, 1}: "7 active", {20, 32, 1}: "10 active", {96, 32, 1}: "20 active",
	} {
		w := newWorld(t, 1)
		w.add("a")
		text := fmt.Sprintf("vllm:num_requests_waiting %v\nvllm:num_requests_running %v\nvllm:kv_cache_usage_perc %v\n", load[0], load[1], load[2])
		checkAnswer(t, text, w.ask(t, "profile=vllm-queue-depth"+portOf(t, page(text))), want)
	}
}

func TestRefusesWhatIsNotAPodsOwnMetrics(t *testing.T) {
	unwanted := func(http.ResponseWriter, *http.Request) { t.Error("a request went where it must not") }
	elsewhere := httptest.NewServer(http.HandlerFunc(unwanted))
	defer elsewhere.Close()
	for want, handler := range map[string]http.HandlerFunc{
		"status 302":     http.RedirectHandler(elsewhere.URL, http.StatusFound).ServeHTTP,
		"no such series": page("up 1\n"),
		"out of range":   page("vllm:num_requests_waiting NaN\n"),
		"expected float": page("vllm:num_requests_waiting many\n"),
		"at most 4 MiB":  page(vllmPage + strings.Repeat("# padding\n", maxPage/10)),
		"exceed 64 KiB":  page(strings.Repeat(vllmPage, 1000)),
		"hostNetwork":    unwanted,
	} {
		w := newWorld(t, 1)
		w.add("a").Spec.HostNetwork = want == "hostNetwork"
		checkAnswer(t, want, w.ask(t, "profile=vllm-queue-depth"+portOf(t, handler)), want)
	}
}
