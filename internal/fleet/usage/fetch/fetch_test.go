package fetch

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/features"
	featurestesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/node/usage/access"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestAsksTheRunningPluginWithTheCurrentToken(t *testing.T) {
	own, err := access.OpenCertificate(t.Context(), filepath.Join(t.TempDir(), "tls.pem"), "a")
	testcheck.Must(t, err)
	other, err := access.OpenCertificate(t.Context(), filepath.Join(t.TempDir(), "tls.pem"), "a")
	testcheck.Must(t, err)
	published := func(_ context.Context, node string) (string, error) {
		return map[string]string{"a": own.PEM, "other": other.PEM}[node], nil
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != report.Path || r.Header.Get("Authorization") != "Bearer second" {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		var node report.Node
		for _, uid := range r.URL.Query()[report.PodParameter] {
			node.Pods = append(node.Pods, report.Pod{UID: types.UID(uid)})
		}
		_ = json.NewEncoder(w).Encode(node)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{own.TLS}}
	server.StartTLS()
	defer server.Close()
	pod := func(node, component string, phase corev1.PodPhase) *corev1.Pod {
		port := corev1.ContainerPort{Name: "https", ContainerPort: int32(server.Listener.Addr().(*net.TCPAddr).Port)}
		if node == "plain" {
			port.Name = "http"
		}
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kerf", Name: fmt.Sprint(node, component, phase),
				Labels: map[string]string{"app.kubernetes.io/name": "kerf", "app.kubernetes.io/component": component}},
			Spec:   corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Ports: []corev1.ContainerPort{port}}}},
			Status: corev1.PodStatus{Phase: phase, PodIP: "127.0.0.1"},
		}
	}
	// The fake API cannot stream a list.
	featurestesting.SetFeatureDuringTest(t, features.WatchListClient, false)
	api := fake.NewClientset(pod("a", "plugin", corev1.PodFailed), pod("a", "plugin", corev1.PodRunning),
		pod("b", "plugin", corev1.PodFailed), pod("b", "mps", corev1.PodRunning),
		pod("other", "plugin", corev1.PodRunning), pod("unpublished", "plugin", corev1.PodRunning), pod("plain", "plugin", corev1.PodRunning))
	tokenFile := filepath.Join(t.TempDir(), "token")
	client, err := NewClient(api.CoreV1().Pods("kerf"), published, tokenFile)
	if err != nil {
		t.Fatal(err)
	}
	expect := func(token, node, want string) {
		t.Helper()
		if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
			t.Fatal(err)
		}
		usage, err := client.Report(t.Context(), node, "x", "y")
		if got := fmt.Sprint(len(usage.Pods), " pods, ", err); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect("second", "a", "not yet listed")
	go func() { _ = client.Start(t.Context()) }()
	cache.WaitForCacheSync(t.Context().Done(), client.plugins.HasSynced)
	expect("first", "a", "kerf-plugin of a: 401 Unauthorized: wrong token")
	expect("second\n", "a", "2 pods, <nil>")
	expect("second", "b", "no kerf-plugin runs on b")
	expect("second", "other", "failed to verify certificate")
	expect("second", "unpublished", "no certificate yet")
	expect("second", "plain", "yet to be upgraded")
}
