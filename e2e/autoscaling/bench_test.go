package autoscaling

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/cluster"
	rig "github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/e2e/image"
	pb "github.com/kerf-gpu/kerf/internal/controller/scaler/externalscaler"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/node/usage/access"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const (
	replicas, replicaBusy = 8, 25.0
	moreNodes, morePods   = 500, 4000
	answers               = 200

	maxTimeRatio, maxMemoryRatio = 1.3, 1.3
)

// BenchmarkAnswer asks two controllers in turn about the same workload. One is in a
// cluster that has nothing else, and one among many nodes and other people's pods.
func BenchmarkAnswer(b *testing.B) {
	sites := []*site{newSite(b, 0, 0), newSite(b, moreNodes, morePods)}
	for i := range answers {
		for _, s := range sites {
			start := time.Now()
			testcheck.Must(b, s.ask(i))
			s.times = append(s.times, time.Since(start))
		}
	}
	small, large := sites[0], sites[1]
	timeRatio := large.medianMillis() / small.medianMillis()
	memoryRatio := float64(large.controller.PeakMiB()) / float64(small.controller.PeakMiB())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(small.medianMillis(), "small-ms")
	b.ReportMetric(large.medianMillis(), "large-ms")
	b.ReportMetric(float64(small.controller.PeakMiB()), "small-MiB")
	b.ReportMetric(float64(large.controller.PeakMiB()), "large-MiB")
	b.ReportMetric(timeRatio, "time-ratio")
	if timeRatio > maxTimeRatio || memoryRatio > maxMemoryRatio {
		b.Errorf("the large cluster takes %.2f times the time and %.2f times the memory; the budgets are %v and %v", timeRatio, memoryRatio, maxTimeRatio, maxMemoryRatio)
	}
}

// site is a real API server and controller. One HTTPS server plays every plugin.
type site struct {
	*rig.Rig
	b          *testing.B
	controller *rig.Controller
	scaler     pb.ExternalScalerClient
	times      []time.Duration
}

func newSite(b *testing.B, nodes, pods int) *site {
	s := &site{Rig: rig.Start(b), b: b}
	testcheck.Must(b, s.Cluster.DefineKEDA(b.Context()))
	_, err := s.Cluster.Helm(b.Context(), "upgrade", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--set", cluster.WithScaler)
	testcheck.Must(b, err)
	s.populate(nodes, pods)

	dir := b.TempDir()
	testcheck.Must(b, os.WriteFile(filepath.Join(dir, "token"), []byte("unchecked"), 0o600))
	address := harness.FreeAddress(b).String()
	s.controller = s.StartController(b, "bench", "--scaler-address="+address, "--keda-namespace="+cluster.KEDANamespace, "--usage-token-file="+filepath.Join(dir, "token"))
	s.scaler = connect(b, new(net.Dialer).DialContext, address, kedaTLS(b, s.Cluster))
	testcheck.Eventually(b, func() error { return s.ask(-1) })
	return s
}

func (s *site) populate(nodes, pods int) {
	ctx, b := s.b.Context(), s.b
	const namespace = "kerf-example-utilization"
	for _, args := range [][]string{
		{"create", "--validate=false", "--filename=deployments/autoscaling/utilization.yaml"},
		{"scale", "deployment/server", fmt.Sprint("--replicas=", replicas)},
		{"patch", "scaledobject/server", "--subresource=status", "--type=merge",
			`--patch={"status": {"scaleTargetGVKR": {"group": "apps", "version": "v1", "kind": "Deployment", "resource": "deployments"}}}`},
	} {
		_, err := s.Cluster.Kubectl(ctx, append(args, "--namespace", namespace)...)
		testcheck.Must(b, err)
	}
	deployment, err := s.Cluster.Client.AppsV1().Deployments(namespace).Get(ctx, "server", metav1.GetOptions{})
	testcheck.Must(b, err)
	ownedBy := func(owner metav1.Object, kind string) []metav1.OwnerReference {
		return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
	}
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "server", OwnerReferences: ownedBy(deployment, "Deployment")},
		Spec:       appsv1.ReplicaSetSpec{Selector: deployment.Spec.Selector, Template: deployment.Spec.Template},
	}
	testcheck.Must(b, s.Client.Create(ctx, set))

	plugin := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var usage report.Node
		for _, uid := range r.URL.Query()[report.PodParameter] {
			usage.Pods = append(usage.Pods, report.Pod{UID: types.UID(uid), Devices: []report.Device{{UtilizationPercent: new(replicaBusy)}}})
		}
		_ = json.NewEncoder(w).Encode(usage) // A failure shows in the answer.
	}))
	certificate, err := access.OpenCertificate(ctx, filepath.Join(b.TempDir(), "tls.pem"), "any")
	testcheck.Must(b, err)
	plugin.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.TLS}}
	plugin.StartTLS()
	b.Cleanup(plugin.Close)
	for i := range replicas {
		node := &v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}}
		testcheck.Must(b, s.Client.Create(ctx, node))
		node.Status.Plugin.Certificate = certificate.PEM
		testcheck.Must(b, s.Client.Status().Update(ctx, node))
	}
	port := corev1.ContainerPort{Name: report.PortName, ContainerPort: int32(plugin.Listener.Addr().(*net.TCPAddr).Port)}

	var group errgroup.Group
	group.SetLimit(8)
	add := func(count int, running bool, meta metav1.ObjectMeta) {
		for i := range count {
			group.Go(func() error {
				pod := &corev1.Pod{ObjectMeta: *meta.DeepCopy(), Spec: corev1.PodSpec{
					NodeName:   fmt.Sprint("node-", i%(replicas+nodes)),
					Containers: []corev1.Container{{Name: "main", Image: image.KerfName, Ports: []corev1.ContainerPort{port}}},
				}}
				pod.Name = fmt.Sprint("pod-", i)
				if err := s.Client.Create(ctx, pod); err != nil || !running {
					return err
				}
				pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, "127.0.0.1"
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
				return s.Client.Status().Update(ctx, pod)
			})
		}
	}
	add(replicas, true, metav1.ObjectMeta{Namespace: namespace, Labels: set.Spec.Template.Labels, OwnerReferences: ownedBy(set, "ReplicaSet")})
	add(replicas+nodes, true, metav1.ObjectMeta{Namespace: cluster.Namespace, Labels: map[string]string{"app.kubernetes.io/name": "kerf", "app.kubernetes.io/component": "plugin"}})
	add(pods, false, metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Labels: set.Spec.Template.Labels})
	testcheck.Must(b, group.Wait())
}

// ask gives each question a name of its own, so that no reading is reused.
func (s *site) ask(number int) error {
	answer, err := s.scaler.GetMetrics(s.b.Context(), &pb.GetMetricsRequest{ScaledObjectRef: &pb.ScaledObjectRef{
		Namespace: "kerf-example-utilization", Name: "server", ScalerMetadata: map[string]string{"metricName": fmt.Sprint("load", number)},
	}})
	if err == nil && answer.GetMetricValues()[0].GetMetricValueFloat() != replicas*replicaBusy {
		return fmt.Errorf("the answer is %v", answer)
	}
	return err
}

func (s *site) medianMillis() float64 {
	return harness.Median(s.times).Seconds() * 1000
}
