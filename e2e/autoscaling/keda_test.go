//go:build interop

package autoscaling

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/e2e/image"
	pb "github.com/kerf-gpu/kerf/internal/controller/scaler/externalscaler"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// neighbour has the server's namespace and label, and all of a partition's time.
const neighbour = `{apiVersion: v1, kind: Pod, metadata: {name: neighbour, labels: {app: server, role: neighbour}}, spec: {
  nodeSelector: {kubernetes.io/hostname: %s}, resourceClaims: [{name: gpu, resourceClaimTemplateName: server}],
  containers: [{name: main, image: %q, command: [kerf-sim, work, --busy=100], resources: {claims: [{name: gpu}]}}]}}`

// TestKEDAScalesTheExamples takes both examples through each stage together.
func TestKEDAScalesTheExamples(t *testing.T) {
	began := time.Now()
	stage := func(name string, check func() error) {
		t.Helper()
		testcheck.Eventually(t, check)
		t.Logf("%2.0f s: %s", time.Since(began).Seconds(), name)
	}
	c := start(t)
	web := deploy(t, c, "utilization")
	llm := deploy(t, c, "vllm", `{"op": "replace", "path": "/spec/triggers/1/metadata/idleAfterSeconds", "value": "2"}`)
	checkCallers(web)
	stage("a client wakes each", func() error { return errors.Join(web.checkReplicas(1), llm.checkReplicas(1)) })

	testcheck.Must(t, errors.Join(web.balance(20, 0), llm.balance(50, 0)))
	first := web.ready()[0]
	web.create(fmt.Sprintf(neighbour, first.Spec.NodeName, image.KerfName))
	checkNeighbour := func() error {
		pods := web.pods(web.namespace, "role=neighbour")
		if len(pods) == 0 {
			return errors.New("the neighbour does not run")
		}
		device, err := web.device(pods[0])
		if busy := ptr.Deref(device.UtilizationPercent, 0); err == nil && busy < 98 {
			return fmt.Errorf("the neighbour is %v%% busy", busy)
		}
		return err
	}
	stage("the neighbour is busy", checkNeighbour)
	own, ownErr := web.device(first)
	other, otherErr := web.device(web.pods(web.namespace, "role=neighbour")[0])
	if err := errors.Join(ownErr, otherErr); err != nil || own.GPUUUID != other.GPUUUID {
		t.Fatalf("the server is on %s and its neighbour on %s: %v", own.GPUUUID, other.GPUUUID, err)
	}
	stage("only the servers' own use counts", func() error {
		return errors.Join(web.checkMetric("s0-gpu_utilization", 20), llm.checkMetric("s1-memory_used_percent", 89))
	})
	testcheck.Must(t, errors.Join(web.checkReplicas(1), llm.checkReplicas(1)))

	// From here, Kerf's triggers alone keep them up.
	web.leave()
	llm.leave()
	stage("replicas follow the load", func() error {
		return errors.Join(web.balance(220, 0), llm.balance(100, 8),
			web.checkReplicas(4), llm.checkReplicas(2))
	})
	if !slices.ContainsFunc(web.ready(), func(p corev1.Pod) bool { return p.Spec.NodeName != first.Spec.NodeName }) {
		t.Error("all replicas are on one node")
	}
	stage("the values are sums over the nodes", func() error {
		return errors.Join(web.balance(220, 0), llm.balance(100, 8),
			web.checkMetric("s0-gpu_utilization", 220), llm.checkMetric("s0-vllm_queue_depth", 8), web.checkReplicas(4))
	})

	stage("idle, with their memory held, they go to zero", func() error {
		return errors.Join(web.balance(0, 0), llm.balance(0, 0), web.checkReplicas(0), llm.checkReplicas(0))
	})
	stage("zero is no error, beside a neighbour that is still busy", func() error {
		return errors.Join(web.checkMetric("s0-gpu_utilization", 0), checkNeighbour())
	})
	web.arrive()
	llm.arrive()
	stage("a client wakes each again", func() error { return errors.Join(web.checkReplicas(1), llm.checkReplicas(1)) })
}

func start(t *testing.T) *cluster.Cluster {
	// An H100 has room for three of the example's partitions.
	c := harness.StartCluster(t, cluster.Config{
		Nodes: []string{"H100-80GB:1,L4:1", "H100-80GB:1,L4:1"}, KEDA: true,
		ControllerManagerFlags: []string{"--horizontal-pod-autoscaler-sync-period=1s", "--horizontal-pod-autoscaler-downscale-stabilization=2s"},
	})
	harness.LogOnFailure(t, c,
		"get pods,hpa,scaledobjects --all-namespaces --output=wide",
		"events --all-namespaces --types=Warning",
		"logs keda --namespace=keda --all-containers --tail=15",
	)
	testcheck.Must(t, c.InstallKEDA(t.Context(), "controller.replicas=2", "metrics.sampleInterval=250ms"))
	return c
}

// checkCallers tries each replica of the controller, with and without KEDA's certificate.
func checkCallers(s service) {
	t := s.t
	trusted, anonymous := kedaTLS(t, s.Cluster), kedaTLS(t, s.Cluster)
	anonymous.Certificates = nil
	controllers := s.pods(cluster.Namespace, "app.kubernetes.io/component=controller")
	if len(controllers) != 2 {
		t.Fatalf("%d controllers are ready", len(controllers))
	}
	for _, pod := range controllers {
		address, dial := net.JoinHostPort(pod.Status.PodIP, "6000"), s.ControlPlane().DialContext
		ref := &pb.ScaledObjectRef{Namespace: s.namespace, Name: "server"}
		if _, err := connect(t, dial, address, anonymous).GetMetricSpec(t.Context(), ref); status.Code(err) != codes.Unavailable {
			t.Errorf("%s, without the certificate: got %v", pod.Name, err)
		}
		keda := connect(t, dial, address, trusted)
		_, err := keda.GetMetricSpec(t.Context(), ref)
		testcheck.Must(t, err)
		ref.ScalerMetadata = map[string]string{"targetValu": "1"}
		if _, err := keda.GetMetricSpec(t.Context(), ref); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%s, with a wrong key: got %v", pod.Name, err)
		}
	}
	testcheck.Eventually(t, func() error {
		if events := s.kubectl("events", "--for=scaledobject/server"); !strings.Contains(events, `unknown key "targetValu"`) {
			return fmt.Errorf("no Event names the wrong key:\n%s", events)
		}
		return nil
	})

	issued := secret(t, s.Cluster, cluster.KEDANamespace, "kerf-scaler-client-tls")["tls.crt"]
	_, err := s.Helm(t.Context(), "upgrade", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--reuse-values")
	testcheck.Must(t, err)
	if !bytes.Equal(issued, secret(t, s.Cluster, cluster.KEDANamespace, "kerf-scaler-client-tls")["tls.crt"]) {
		t.Error("an upgrade replaced KEDA's certificate")
	}
}
