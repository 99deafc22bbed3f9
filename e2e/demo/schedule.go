package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/cli/status"
)

const (
	pollInterval = 100 * time.Millisecond
	patience     = 3 * time.Minute
	// exitNo is kerf's exit code for a pod that does not fit.
	exitNo = 3
)

// outcome is what one scheduler made of the workload.
type outcome struct {
	scheduler string
	running   int
	pending   []string
	status    status.Overview
}

func createTemplates(ctx context.Context, c *cluster.Cluster) error {
	for _, j := range jobs {
		if _, err := c.Client.ResourceV1().ResourceClaimTemplates(namespace).Create(ctx, j.template(), metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// schedule creates each pod once the one before has its verdict, so that every
// scheduler meets them in the same order.
func schedule(ctx context.Context, c *cluster.Cluster) (o outcome, err error) {
	var names []string
	numbers := map[*job]int{}
	for _, j := range arrivals {
		numbers[j]++
		pod, err := c.Client.CoreV1().Pods(namespace).Create(ctx, j.pod(numbers[j]), metav1.CreateOptions{})
		if err != nil {
			return o, err
		}
		if o.scheduler != "" && o.scheduler != pod.Spec.SchedulerName {
			return o, fmt.Errorf("pod %s went to %s, and those before it to %s", pod.Name, pod.Spec.SchedulerName, o.scheduler)
		}
		o.scheduler, names = pod.Spec.SchedulerName, append(names, pod.Name)
		if _, err := awaitPod(ctx, c, pod.Name, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" || isRefused(pod) }); err != nil {
			return o, err
		}
	}
	for _, name := range names {
		pod, err := awaitPod(ctx, c, name, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning || isRefused(pod) })
		if err != nil {
			return o, err
		}
		if isRefused(pod) {
			o.pending = append(o.pending, name)
		} else {
			o.running++
		}
	}
	printed, err := c.Kerf(ctx, "status", "--output=json")
	if err != nil {
		return o, err
	}
	return o, json.Unmarshal([]byte(printed), &o.status)
}

func isRefused(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	})
}

func awaitPod(ctx context.Context, c *cluster.Cluster, name string, done func(*corev1.Pod) bool) (pod *corev1.Pod, err error) {
	err = wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(ctx context.Context) (bool, error) {
		pod, err = c.Client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
		return err == nil && done(pod), err
	})
	if err != nil {
		events, _ := c.Kubectl(ctx, "events", "--for=pod/"+name)
		return nil, fmt.Errorf("wait for pod %s: %w\n%s", name, err, events)
	}
	return pod, nil
}

// explain quotes kerf explain on the first of some pending pods.
func explain(ctx context.Context, c *cluster.Cluster, pending []string) (string, error) {
	if len(pending) == 0 {
		return "", nil
	}
	text, err := c.Kerf(ctx, "explain", pending[0])
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitNo {
		err = nil
	}
	return "\nUnder the stock scheduler, kubectl kerf explain " + pending[0] + " said:\n" + glimpse(text), err
}

func deletePods(ctx context.Context, c *cluster.Cluster) error {
	if err := c.Client.CoreV1().Pods(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(ctx context.Context) (bool, error) {
		pods, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return false, err
		}
		claims, err := c.Client.ResourceV1().ResourceClaims(namespace).List(ctx, metav1.ListOptions{Limit: 1})
		return err == nil && len(pods.Items)+len(claims.Items) == 0, err
	})
	if err != nil {
		return fmt.Errorf("wait for the pods and their claims to go: %w", err)
	}
	return nil
}
