package scaler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	testingclock "k8s.io/utils/clock/testing"

	pb "github.com/kerf-gpu/kerf/internal/controller/scaler/externalscaler"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var must = testcheck.Must

var (
	now     = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	longAgo = metav1.NewTime(now.Add(-time.Hour))
)

// world is a Deployment team/server with its ScaledObject, and the nodes' reports.
type world struct {
	*Scaler
	clock  *testingclock.FakeClock
	events chan string

	replicas int
	selector string
	// advanced is the inside of the ScaledObject's spec.advanced.
	advanced string
	pods     []*corev1.Pod

	mutex sync.Mutex
	nodes map[string][]report.Pod
}

func newWorld(t *testing.T, replicas int) *world {
	recorder := events.NewFakeRecorder(10)
	w := &world{clock: testingclock.NewFakeClock(now), events: recorder.Events, replicas: replicas, selector: "app=server", nodes: map[string][]report.Pod{}}
	api := http.NewServeMux()
	serve := func(path string, body func(*http.Request) string) {
		api.HandleFunc(path, func(response http.ResponseWriter, request *http.Request) {
			response.Header().Set("Content-Type", "application/json")
			fmt.Fprint(response, body(request))
		})
	}
	serve("/apis/keda.sh/v1alpha1/namespaces/team/scaledobjects/scaled", func(*http.Request) string {
		return `{"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"namespace": "team"},
			"spec": {"scaleTargetRef": {"name": "server"}, "advanced": {` + w.advanced + `}},
			"status": {"scaleTargetGVKR": {"group": "apps", "version": "v1", "resource": "deployments"}}}`
	})
	serve("/apis/apps/v1/namespaces/team/deployments/server/scale", func(*http.Request) string {
		return fmt.Sprintf(`{"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "server", "uid": "server"},
			"spec": {"replicas": %d}, "status": {"replicas": %d, "selector": %q}}`, w.replicas, min(len(w.pods), w.replicas+1), w.selector)
	})
	for name, owner := range map[string]string{"new": "Deployment server", "old": "Deployment server", "canary": "Deployment other", "loop": "ReplicaSet loop"} {
		var kind, parent string
		_, _ = fmt.Sscan(owner, &kind, &parent)
		serve("/apis/apps/v1/namespaces/team/replicasets/"+name, func(*http.Request) string {
			return fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"uid": %q,
				"ownerReferences": [{"apiVersion": "apps/v1", "kind": %q, "name": %q, "uid": %[3]q, "controller": true}]}}`, name, kind, parent)
		})
	}
	serve("/api/v1/namespaces/team/pods", func(request *http.Request) string {
		if got := request.FormValue("labelSelector"); got != w.selector {
			t.Errorf("pods were listed by %q", got)
		}
		items, _ := json.Marshal(w.pods)
		return fmt.Sprintf(`{"apiVersion": "v1", "kind": "PodList", "items": %s}`, items)
	})
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	config := &rest.Config{Host: server.URL, QPS: -1}
	w.Scaler = New(dynamic.NewForConfigOrDie(config), typedcorev1.NewForConfigOrDie(config), w, recorder, w.clock)
	return w
}

// add makes a replica that has long been ready. The node "down" does not answer.
func (w *world) add(node string, devices ...report.Device) *corev1.Pod {
	name := fmt.Sprint("pod-", len(w.pods))
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{NodeName: node},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: "127.0.0.1",
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: longAgo}},
			ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: longAgo}}}},
		},
	}
	ownBy(p, "new")
	w.pods = append(w.pods, p)
	w.nodes[node] = append(w.nodes[node], report.Pod{UID: p.UID, Devices: devices})
	return p
}

func ownBy(p *corev1.Pod, replicaSet string) {
	p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: replicaSet, UID: types.UID(replicaSet), Controller: new(true)}}
}

func setReady(p *corev1.Pod, status corev1.ConditionStatus, since time.Time) {
	p.Status.Conditions[0].Status, p.Status.Conditions[0].LastTransitionTime = status, metav1.NewTime(since)
}

// Report gives all of a node's pods, and not only those asked for.
func (w *world) Report(_ context.Context, node string, _ ...types.UID) (report.Node, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if node == "down" {
		return report.Node{}, errors.New("the plugin is down")
	}
	return report.Node{Pods: w.nodes[node]}, nil
}

func busy(percent float64) report.Device {
	return report.Device{Name: "gpu-0", UtilizationPercent: &percent}
}

func ref(metadata string) *pb.ScaledObjectRef {
	return &pb.ScaledObjectRef{Namespace: "team", Name: "scaled", ScalerMetadata: keys(metadata)}
}

// ask returns what KEDA would hear: a value and "active" or "inactive", or an error.
func (w *world) ask(t *testing.T, metadata string) string {
	values, err := w.GetMetrics(t.Context(), &pb.GetMetricsRequest{ScaledObjectRef: ref(metadata)})
	active, activeErr := w.IsActive(t.Context(), ref(metadata))
	if err != nil {
		if activeErr == nil && !active.GetResult() {
			t.Errorf("inactive, although %v", err)
		}
		return err.Error()
	}
	must(t, activeErr)
	value := "no value"
	for _, metric := range values.GetMetricValues() {
		value = fmt.Sprint(math.Round(100*metric.GetMetricValueFloat()) / 100)
	}
	return value + map[bool]string{true: " active", false: " inactive"}[active.GetResult()]
}
