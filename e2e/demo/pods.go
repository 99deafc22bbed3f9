package demo

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

const (
	namespacePrefix = "kerf-example-"
	startTimeout    = 3 * time.Minute
)

// awaitPods returns the examples' pods once all of them are running.
func awaitPods(ctx context.Context, c *cluster.Cluster) ([]corev1.Pod, error) {
	var pods []corev1.Pod
	var waiting []string
	err := wait.PollUntilContextTimeout(ctx, time.Second, startTimeout, false, func(ctx context.Context) (bool, error) {
		all, err := c.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		pods, waiting = nil, nil
		for _, pod := range all.Items {
			if !strings.HasPrefix(pod.Namespace, namespacePrefix) || pod.DeletionTimestamp != nil {
				continue
			}
			pods = append(pods, pod)
			if reason, stuck := unmetCondition(&pod); stuck {
				waiting = append(waiting, fmt.Sprintf("\n  %s/%s: %s", pod.Namespace, pod.Name, reason))
			}
		}
		return len(pods) > 0 && len(waiting) == 0, nil
	})
	if err != nil {
		return nil, fmt.Errorf("wait for the examples, which need the boards of the default NODES: %w%s", err, strings.Join(waiting, ""))
	}
	return pods, nil
}

func unmetCondition(pod *corev1.Pod) (reason string, unmet bool) {
	for _, condition := range pod.Status.Conditions {
		if condition.Status != corev1.ConditionTrue {
			return strings.TrimSpace("not " + string(condition.Type) + ". " + condition.Message), true
		}
	}
	return string(pod.Status.Phase), pod.Status.Phase != corev1.PodRunning
}
