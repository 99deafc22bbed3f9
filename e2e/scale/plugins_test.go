package scale

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	rig "github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/e2e/schedulerrig"
	"github.com/kerf-gpu/kerf/internal/fleet/installed"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/node/usage/access"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// controlPlaneIP is where the API server can reach a listener in its own network.
const controlPlaneIP = "10.200.0.1"

// addPlugins gives each node a plugin's pod, and a server that says that its GPUs are a tenth busy.
// It has the plugin's TLS and reviews, which load the API server.
func addPlugins(t testing.TB, r *rig.Rig, nodes int) {
	podLabels, err := labels.ConvertSelectorToLabelsMap(installed.PluginLabels)
	testcheck.Must(t, err)
	account, err := r.Cluster.Account(t.Context(), installed.Plugin)
	testcheck.Must(t, err)
	account.ContentType, account.QPS = runtime.ContentTypeProtobuf, -1
	api := kubernetes.NewForConfigOrDie(account)
	certificate, err := access.OpenCertificate(t.Context(), filepath.Join(t.TempDir(), "tls.pem"), "any")
	testcheck.Must(t, err)
	var pods []*corev1.Pod
	for i := range nodes {
		server := httptest.NewUnstartedServer(access.NewGuard(access.Reviewer{
			Tokens: api.AuthenticationV1().TokenReviews(), Access: api.AuthorizationV1().SubjectAccessReviews(), Node: nodeName(i),
		}, clock.RealClock{}).Protect(usageOf(nodeName(i))))
		server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.TLS}}
		testcheck.Must(t, server.Listener.Close())
		testcheck.Must(t, r.Cluster.ControlPlane().InNetwork(func() (err error) {
			server.Listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", controlPlaneIP+":0")
			return err
		}))
		server.StartTLS()
		t.Cleanup(server.Close)
		port := corev1.ContainerPort{Name: report.PortName, ContainerPort: int32(server.Listener.Addr().(*net.TCPAddr).Port)}
		pods = append(pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: "plugin-" + nodeName(i), Labels: podLabels},
			Spec: corev1.PodSpec{NodeName: nodeName(i), ServiceAccountName: installed.Plugin,
				Containers: []corev1.Container{{Name: "plugin", Image: image.KerfName, Ports: []corev1.ContainerPort{port}}}},
		})
	}
	schedulerrig.Each(t, pods, func(ctx context.Context, pod *corev1.Pod) error {
		if err := r.Client.Create(ctx, pod); err != nil {
			return err
		}
		pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, controlPlaneIP
		return r.Client.Status().Update(ctx, pod)
	})
}

func usageOf(node string) http.HandlerFunc {
	var usage report.Node
	for i := range gpusPerNode {
		usage.GPUs = append(usage.GPUs, report.GPUUsage{UUID: rig.UUID(node, i), Index: i, UtilizationRatio: new(0.1)})
	}
	for i := range claimsPerNode {
		usage.Claims = append(usage.Claims, report.Claim{Namespace: metav1.NamespaceDefault, Name: fmt.Sprint(node, "-claim-", i), GPUUUID: rig.UUID(node, i%gpusPerNode)})
	}
	return func(w http.ResponseWriter, _ *http.Request) {
		// Each real plugin is another host, to which the API server has no connection yet.
		w.Header().Set("Connection", "close")
		_ = json.NewEncoder(w).Encode(usage)
	}
}
