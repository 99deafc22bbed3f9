package nodeusage

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

const driver = "gpu.nvidia.com"

func reply[T any](w http.ResponseWriter, code int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value)
}

func fail(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.Kind, status.APIVersion = "Status", "v1"
	reply(w, int(status.Code), status)
}

// serve is an API server with a plugin on each node, which behaves as the node's name says.
func serve(t testing.TB, nodes ...string) kubernetes.Interface {
	var pods corev1.PodList
	for _, node := range nodes {
		pod := corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "gpus", Name: node},
			Spec: corev1.PodSpec{NodeName: node, ServiceAccountName: "kerf-plugin", Containers: []corev1.Container{{
				Args: []string{"--driver-name=" + driver}, Ports: []corev1.ContainerPort{{Name: "https", ContainerPort: 8443}},
			}}},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "192.0.2.1"},
		}
		switch node {
		case "ended":
			pod.Status.Phase = corev1.PodFailed
		case "plain":
			pod.Spec.Containers[0].Ports[0].Name = "http"
		case "lookalike":
			pod.Spec.ServiceAccountName = "default"
		}
		pods.Items = append(pods.Items, pod)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kerf-plugin", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, rbacv1.ClusterRoleBinding{Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "kerf-plugin", Namespace: "gpus"}}})
	})
	mux.HandleFunc("POST /api/v1/namespaces/gpus/serviceaccounts/kerf-usage-reader/token", func(w http.ResponseWriter, r *http.Request) {
		var request authenticationv1.TokenRequest
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			t.Error(err)
		}
		request.Status.Token = fmt.Sprint(request.Spec.Audiences, *request.Spec.ExpirationSeconds)
		reply(w, http.StatusCreated, request)
	})
	mux.HandleFunc("/api/v1/namespaces/gpus/pods", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, pods) })
	mux.HandleFunc("/api/v1/namespaces/gpus/pods/{pod}/proxy/usage", func(w http.ResponseWriter, r *http.Request) {
		node := strings.TrimPrefix(strings.TrimSuffix(r.PathValue("pod"), ":8443"), "https:")
		switch kind, _, _ := strings.Cut(node, "-"); {
		case kind == "ended", kind == "lookalike", kind == "plain":
			t.Errorf("the token was sent to %s", node)
		case kind == "old", r.Header.Get(report.TokenHeader) != "[kerf.dev/usage] 600":
			http.Error(w, "send the token", http.StatusUnauthorized)
		case kind == "dead":
			<-r.Context().Done()
		case kind == "crashed":
			fail(w, apierrors.NewServiceUnavailable("error trying to reach service: connection refused"))
		case kind == "forbidden":
			fail(w, apierrors.NewForbidden(corev1.Resource("pods/proxy"), node, fmt.Errorf("no")))
		case kind == "off":
			http.Error(w, report.SamplingOff, http.StatusServiceUnavailable)
		case kind == "stale":
			http.Error(w, "no recent sample", http.StatusServiceUnavailable)
		default:
			reply(w, http.StatusOK, report.Node{GPUs: []report.GPUUsage{{UUID: node}}})
		}
	})
	server := httptest.NewUnstartedServer(mux)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	client, err := kubernetes.NewForConfigAndClient(&rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}, server.Client())
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestEachNodeAnswersOrSaysWhyNot(t *testing.T) {
	nodes := []string{"ended", "lookalike", "old", "crashed", "off", "stale", "plain"}
	want := Usage{Nodes: map[string]report.Node{}, Silent: map[string]string{
		"ended": NotRunning, "old": errRefused.Error(), "crashed": errUnreachable.Error(), "off": report.SamplingOff, "stale": "no recent sample",
		"plain": outdated,
	}}
	// More nodes are dead than there are turns.
	for i := range turns + 1 {
		dead, sound := fmt.Sprint("dead-", i), fmt.Sprint("sound-", i)
		nodes = append(nodes, dead, sound)
		want.Silent[dead], want.Nodes[sound] = errLate.Error(), report.Node{GPUs: []report.GPUUsage{{UUID: sound}}}
	}
	want.Running = sets.New(nodes...).Delete("ended", "lookalike")
	got, err := Read(t.Context(), serve(t, nodes...), driver)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestAPluginInACrashLoopDoesNotRun(t *testing.T) {
	pod := func(node string, state corev1.ContainerState) corev1.Pod {
		return corev1.Pod{Spec: corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{State: state}}}}
	}
	got := runningOn([]corev1.Pod{pod("up", corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}), pod("looping", corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}})})
	if !got.Equal(sets.New("up")) {
		t.Error(got)
	}
}

func TestAsksOnlyTheWantedNodes(t *testing.T) {
	got, err := ReadNodes(t.Context(), serve(t, "a", "b", "forbidden"), driver, []string{"a", "gone"})
	if err != nil || !slices.Equal(slices.Collect(maps.Keys(got.Nodes)), []string{"a"}) || !maps.Equal(got.Silent, map[string]string{"gone": NotRunning}) {
		t.Error(got, err)
	}
}

func TestFailsForACauseThatIsNotOneNodes(t *testing.T) {
	for want, tc := range map[string]struct {
		driver string
		nodes  []string
	}{
		"is forbidden":                      {driver, []string{"a", "forbidden"}},
		"metrics.sampleInterval":            {driver, []string{"off", "crashed"}},
		"no node has a kerf-plugin pod":     {driver, []string{"lookalike"}},
		"give --driver-name=gpu.nvidia.com": {"gpu.example.com", []string{"a"}},
	} {
		if _, err := Read(t.Context(), serve(t, tc.nodes...), tc.driver); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// BenchmarkRead has the server in the same process, and no delay on the network.
func BenchmarkRead(b *testing.B) {
	nodes := make([]string, 1000)
	for i := range nodes {
		nodes[i] = fmt.Sprint("sound-", i)
	}
	client := serve(b, nodes...)
	for b.Loop() {
		if usage, err := Read(b.Context(), client, driver); err != nil || len(usage.Nodes) != len(nodes) {
			b.Fatal(len(usage.Nodes), err)
		}
	}
}
