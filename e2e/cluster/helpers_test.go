package cluster

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var must = testcheck.Must

func start(t *testing.T, config Config) *Cluster {
	t.Helper()
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	t.Cleanup(func() { must(t, Down(context.Background(), config.Dir)) })
	c, err := Start(t.Context(), config)
	must(t, err)
	return c
}

// runWebServer starts a pod on the node that answers with its own name.
func runWebServer(t *testing.T, node *Node, name string) *corev1.Pod {
	t.Helper()
	pods := node.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault)
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{corev1.LabelHostname: node.Name},
			Containers: []corev1.Container{{
				Name:    "server",
				Image:   image.WorkloadName,
				Command: []string{"sh", "-c", "hostname | tee /tmp/index.html && exec httpd -f -h /tmp"},
			}},
		},
	}, metav1.CreateOptions{})
	must(t, err)
	must(t, await(t.Context(), "pod "+name, func(ctx context.Context) error {
		if pod, err = pods.Get(ctx, name, metav1.GetOptions{}); err == nil && pod.Status.Phase != corev1.PodRunning {
			return fmt.Errorf("its status is %+v", pod.Status)
		}
		return err
	}))
	return pod
}

// awaitOutput repeats a kubectl command until it prints want.
func awaitOutput(t *testing.T, c *Cluster, want string, args ...string) {
	t.Helper()
	must(t, await(t.Context(), "kubectl to print "+want, func(ctx context.Context) error {
		got, err := c.Kubectl(ctx, args...)
		if err == nil && got != want {
			return fmt.Errorf("it printed %q", got)
		}
		return err
	}))
}
