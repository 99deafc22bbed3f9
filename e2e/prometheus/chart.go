package prometheus

import (
	"context"
	"strings"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

// PodMonitors returns those that the chart makes, given more values for --set.
func PodMonitors(ctx context.Context, c *cluster.Cluster, values ...string) ([]monitoringv1.PodMonitor, error) {
	return render[monitoringv1.PodMonitor](ctx, c, "monitoring-pods.yaml", append(values, "monitoring.podMonitor.enabled=true"))
}

// Rules returns the chart's PrometheusRule, given more values for --set.
func Rules(ctx context.Context, c *cluster.Cluster, values ...string) (monitoringv1.PrometheusRule, error) {
	rules, err := render[monitoringv1.PrometheusRule](ctx, c, "monitoring-rules.yaml", append(values, "monitoring.rules.enabled=true"))
	if err != nil {
		return monitoringv1.PrometheusRule{}, err
	}
	return rules[0], nil
}

// render refuses a field that the operator's types do not have.
func render[T any](ctx context.Context, c *cluster.Cluster, template string, values []string) ([]T, error) {
	output, err := c.Helm(ctx, "template", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--kube-version=1.37.2",
		"--show-only", "templates/"+template, "--set", strings.Join(values, ","))
	if err != nil {
		return nil, err
	}
	var objects []T
	for document := range strings.SplitSeq(output, "\n---\n") {
		var object T
		if err := yaml.UnmarshalStrict([]byte(document), &object); err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}
