package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

// report sets what the scheduler allocated to each pod beside what the pod sees.
func report(ctx context.Context, c *cluster.Cluster, pods []corev1.Pod) (string, error) {
	claims, err := c.Client.ResourceV1().ResourceClaims("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", fmt.Errorf("list claims: %w", err)
	}
	var text strings.Builder
	for i, pod := range pods {
		if i == 0 || pods[i-1].Namespace != pod.Namespace {
			fmt.Fprintf(&text, "\n%s\n", pod.Namespace)
		}
		fmt.Fprintf(&text, "  %s got %s on %s\n", pod.Name, strings.Join(devicesOf(&pod, claims.Items), ", "), pod.Spec.NodeName)
		for _, container := range pod.Spec.Containers {
			if len(container.Resources.Claims) == 0 && !requestsGPU(&container) {
				continue
			}
			seen, err := c.Kubectl(ctx, "exec", "--namespace", pod.Namespace, pod.Name, "--container", container.Name, "--", "nvidia-smi", "-L")
			if err != nil {
				return "", err
			}
			prefix := "    | "
			if len(pod.Spec.Containers) > 1 {
				prefix = "    " + container.Name + " | "
			}
			for line := range strings.Lines(seen) {
				text.WriteString(prefix + line)
			}
		}
	}
	return text.String(), nil
}

func requestsGPU(container *corev1.Container) bool {
	_, ok := container.Resources.Limits["nvidia.com/gpu"]
	return ok
}

func devicesOf(pod *corev1.Pod, claims []resourcev1.ResourceClaim) []string {
	isPod := func(consumer resourcev1.ResourceClaimConsumerReference) bool { return consumer.UID == pod.UID }
	var devices []string
	for _, claim := range claims {
		if claim.Status.Allocation == nil || !slices.ContainsFunc(claim.Status.ReservedFor, isPod) {
			continue
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			if result.ShareID != nil {
				devices = append(devices, "a share of "+result.Device)
			} else {
				devices = append(devices, result.Device)
			}
		}
	}
	return devices
}
