package prometheus

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

// These are the parts of Prometheus's configuration that a PodMonitor of Kerf's needs.
type (
	config struct {
		Jobs []job `json:"scrape_configs"`
	}
	job struct {
		Name          string         `json:"job_name"`
		Interval      model.Duration `json:"scrape_interval"`
		Path          string         `json:"metrics_path"`
		Scheme        string         `json:"scheme"`
		TLS           tlsConfig      `json:"tls_config"`
		HonorLabels   bool           `json:"honor_labels"`
		Authorization *authorization `json:"authorization,omitempty"`
		Targets       []target       `json:"static_configs"`
		Relabelings   []relabeling   `json:"relabel_configs"`
	}
	tlsConfig struct {
		SkipVerify bool `json:"insecure_skip_verify"`
	}
	authorization struct {
		Credentials string `json:"credentials"`
	}
	target struct {
		Addresses []string       `json:"targets"`
		Labels    model.LabelSet `json:"labels"`
	}
	relabeling struct {
		Action       string                   `json:"action,omitempty"`
		SourceLabels []monitoringv1.LabelName `json:"source_labels,omitempty"`
		TargetLabel  string                   `json:"target_label,omitempty"`
		Regex        string                   `json:"regex,omitempty"`
		Replacement  *string                  `json:"replacement,omitempty"`
	}
)

// scrapeJobs does the operator's work. It lists the pods itself, because
// Debian builds Prometheus without Kubernetes discovery.
func scrapeJobs(ctx context.Context, c *cluster.Cluster) ([]job, error) {
	monitors, err := PodMonitors(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := applyToken(ctx, c); err != nil {
		return nil, err
	}
	var jobs []job
	for _, monitor := range monitors {
		pods, err := c.Client.CoreV1().Pods(monitor.Namespace).List(ctx, metav1.ListOptions{
			LabelSelector: metav1.FormatLabelSelector(&monitor.Spec.Selector), FieldSelector: "status.phase=Running",
		})
		if err != nil {
			return nil, err
		}
		for i, endpoint := range monitor.Spec.PodMetricsEndpoints {
			j := job{
				Name: fmt.Sprintf("%s/%s/%d", monitor.Namespace, monitor.Name, i), Interval: model.Duration(Interval),
				Path: endpoint.Path, HonorLabels: endpoint.HonorLabels, Targets: targets(pods.Items, *endpoint.Port),
				Scheme: endpoint.Scheme.String(), TLS: tlsConfig{*endpoint.TLSConfig.InsecureSkipVerify},
			}
			for _, r := range endpoint.RelabelConfigs {
				j.Relabelings = append(j.Relabelings, relabeling{r.Action, r.SourceLabels, r.TargetLabel, r.Regex, r.Replacement})
			}
			if a := endpoint.Authorization; a != nil {
				token, err := awaitSecret(ctx, c, monitor.Namespace, a.Credentials)
				if err != nil {
					return nil, err
				}
				j.Authorization = &authorization{token}
			}
			jobs = append(jobs, j)
		}
	}
	return jobs, nil
}

// awaitSecret gives Kubernetes time to fill it.
func awaitSecret(ctx context.Context, c *cluster.Cluster, namespace string, key *corev1.SecretKeySelector) (value string, err error) {
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		secret, err := c.Client.CoreV1().Secrets(namespace).Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		value = string(secret.Data[key.Key])
		return value != "", nil
	})
	return value, err
}

// targets have the labels that the operator sets before a PodMonitor's own relabelings.
func targets(pods []corev1.Pod, portName string) (found []target) {
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			for _, port := range container.Ports {
				if port.Name != portName || pod.DeletionTimestamp != nil {
					continue
				}
				found = append(found, target{
					Addresses: []string{net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port.ContainerPort)))},
					Labels: model.LabelSet{
						"namespace": model.LabelValue(pod.Namespace), "pod": model.LabelValue(pod.Name),
						"container": model.LabelValue(container.Name), "endpoint": model.LabelValue(portName),
						"__meta_kubernetes_pod_node_name": model.LabelValue(pod.Spec.NodeName),
					},
				})
			}
		}
	}
	return found
}
