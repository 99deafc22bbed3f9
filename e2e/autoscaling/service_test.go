package autoscaling

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// service is one of the examples, running.
type service struct {
	*cluster.Cluster
	t         *testing.T
	namespace string
}

// deploy applies an example as it stands, and then shortens its periods.
func deploy(t *testing.T, c *cluster.Cluster, example string, patches ...string) service {
	s := service{c, t, "kerf-example-" + example}
	s.kubectl("create", "--validate=false", "--filename=deployments/autoscaling/"+example+".yaml")
	s.arrive()
	patches = append(patches, `{"op": "add", "path": "/spec/pollingInterval", "value": 1}`, `{"op": "add", "path": "/spec/cooldownPeriod", "value": 3}`)
	s.kubectl("patch", "scaledobject/server", "--type=json", "--patch=["+strings.Join(patches, ",")+"]")
	return s
}

func (s service) kubectl(args ...string) string {
	s.t.Helper()
	output, err := s.Kubectl(s.t.Context(), append(args, "--namespace", s.namespace)...)
	testcheck.Must(s.t, err)
	return output
}

func (s service) create(manifests string) {
	s.t.Helper()
	_, err := s.Feed(s.t.Context(), manifests, "create", "--validate=false", "--namespace", s.namespace)
	testcheck.Must(s.t, err)
}

// arrive makes a client for the waking trigger to count. It need not run.
func (s service) arrive() {
	s.t.Helper()
	testcheck.Eventually(s.t, func() error {
		_, err := s.Client.CoreV1().Pods(s.namespace).Create(s.t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "client", Labels: map[string]string{"app": "client"}},
			Spec:       corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "main", Image: image.WorkloadName}}},
		}, metav1.CreateOptions{})
		return err
	})
}

func (s service) leave() {
	s.t.Helper()
	testcheck.Must(s.t, s.Client.CoreV1().Pods(s.namespace).Delete(s.t.Context(), "client", metav1.DeleteOptions{}))
}

func (s service) pods(namespace, selector string) []corev1.Pod {
	s.t.Helper()
	list, err := s.Client.CoreV1().Pods(namespace).List(s.t.Context(), metav1.ListOptions{LabelSelector: selector})
	testcheck.Must(s.t, err)
	return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool {
		return p.DeletionTimestamp != nil || len(p.Status.ContainerStatuses) == 0 || !p.Status.ContainerStatuses[0].Ready
	})
}

// ready lists the replicas that serve.
func (s service) ready() []corev1.Pod { return s.pods(s.namespace, "app=server,pod-template-hash") }

func (s service) checkReplicas(want int) error {
	scale, err := s.Client.AppsV1().Deployments(s.namespace).GetScale(s.t.Context(), "server", metav1.GetOptions{})
	if ready := len(s.ready()); err == nil && (int(scale.Spec.Replicas) != want || ready != want) {
		return fmt.Errorf("%s has %d replicas, of which %d are ready; want %d", s.namespace, scale.Spec.Replicas, ready, want)
	}
	return err
}

func (s service) call(method string, pod corev1.Pod, port, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+net.JoinHostPort(pod.Status.PodIP, port)+path, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Transport{DialContext: s.ControlPlane().DialContext, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s: %s", pod.Name, response.Status, body)
	}
	return body, err
}

// balance plays the load balancer: it spreads a load evenly over the ready replicas.
func (s service) balance(busy, waiting int) error {
	pods := s.ready()
	for _, pod := range pods {
		load := fmt.Sprintf("/load?busy=%d&waiting=%d", min(busy/len(pods), 100), waiting/len(pods))
		if _, err := s.call(http.MethodPost, pod, "8000", load); err != nil {
			return err
		}
	}
	return nil
}

// device is what the plugin says of a pod's one device.
func (s service) device(pod corev1.Pod) (report.Device, error) {
	account, err := s.Account(s.t.Context(), report.Reader, "--audience="+report.Audience)
	if err != nil {
		return report.Device{}, err
	}
	plugins := s.pods(cluster.Namespace, "app.kubernetes.io/component=plugin")
	i := slices.IndexFunc(plugins, func(p corev1.Pod) bool { return p.Spec.NodeName == pod.Spec.NodeName })
	if i < 0 {
		return report.Device{}, fmt.Errorf("%s has no ready plugin", pod.Spec.NodeName)
	}
	body, err := s.Client.CoreV1().RESTClient().Get().Namespace(cluster.Namespace).Resource("pods").Name("https:"+plugins[i].Name+":8443").SubResource("proxy").
		Suffix(report.Path).Param(report.PodParameter, string(pod.UID)).SetHeader(report.TokenHeader, account.BearerToken).DoRaw(s.t.Context())
	var usage report.Node
	if err != nil || json.Unmarshal(body, &usage) != nil || len(usage.Pods) != 1 || len(usage.Pods[0].Devices) != 1 {
		return report.Device{}, fmt.Errorf("the usage of %s is %s: %w", pod.Name, body, err)
	}
	return usage.Pods[0].Devices[0], nil
}

// checkMetric asks KEDA's adapter as the HPA does.
func (s service) checkMetric(name string, want float64) error {
	body, err := s.Client.Discovery().RESTClient().Get().AbsPath("/apis/external.metrics.k8s.io/v1beta1/namespaces", s.namespace, name).
		Param("labelSelector", "scaledobject.keda.sh/name=server").DoRaw(s.t.Context())
	var list struct {
		Items []struct{ Value resource.Quantity }
	}
	if err != nil || json.Unmarshal(body, &list) != nil || len(list.Items) != 1 || math.Abs(list.Items[0].Value.AsApproximateFloat64()-want) > 2 {
		return fmt.Errorf("%s is %s, want %v: %w", name, body, want, err)
	}
	return nil
}
