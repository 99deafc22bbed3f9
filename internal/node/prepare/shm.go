package prepare

import (
	"context"
	"fmt"
	"math"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

const (
	// runtimeSharedMemory is what containerd and CRI-O give a pod without a volume there.
	runtimeSharedMemory = 64 * gpu.MiB
	// unlimited is more than a node has, and can still be added up.
	unlimited = math.MaxInt64 >> 10
)

// sharedMemoryOf adds up the sizes of the /dev/shm that MPS takes from a claim's pods.
func (p *Preparer) sharedMemoryOf(ctx context.Context, claim record.Claim) (total int64, _ error) {
	for _, consumer := range claim.Pods {
		pod, err := p.Core.Pods(claim.Namespace).Get(ctx, consumer.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return 0, fmt.Errorf("look up the size of /dev/shm in pod %s: %w", consumer.Name, err)
		case string(pod.UID) == consumer.UID:
			total += ownSharedMemory(pod)
		}
	}
	if total == 0 {
		return runtimeSharedMemory, nil
	}
	return total, nil
}

// ownSharedMemory is the largest /dev/shm among a pod's containers that have claims.
func ownSharedMemory(pod *corev1.Pod) (size int64) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		// An extended resource has no entry in claims.
		if len(container.Resources.Claims) == 0 && pod.Status.ExtendedResourceClaimStatus == nil {
			continue
		}
		i := slices.IndexFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == "/dev/shm" })
		switch {
		case i >= 0:
			size = max(size, volumeSize(pod, container.VolumeMounts[i].Name))
		case pod.Spec.HostIPC:
			size = unlimited
		default:
			size = max(size, runtimeSharedMemory)
		}
	}
	return size
}

// volumeSize follows the kubelet, which sizes an emptyDir in memory by the less
// of its own limit and its pod's.
func volumeSize(pod *corev1.Pod, name string) int64 {
	size := int64(unlimited)
	limits := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
	everyLimited := !slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool { return c.Resources.Limits.Memory().IsZero() })
	if limit := limits.Memory().Value(); limit > 0 && (everyLimited || pod.Spec.Resources != nil && !pod.Spec.Resources.Limits.Memory().IsZero()) {
		size = min(size, limit)
	}
	for _, volume := range pod.Spec.Volumes {
		if dir := volume.EmptyDir; volume.Name == name && dir != nil && dir.SizeLimit != nil && dir.SizeLimit.Value() > 0 {
			size = min(size, dir.SizeLimit.Value())
		}
	}
	return size
}
