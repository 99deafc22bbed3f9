package podstate

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// retryTime covers the scheduler's longest back-off, and the kubelet's clearing up.
const retryTime = 20 * time.Second

// PredecessorWait is how long the scheduler may refuse a replacement only because its step is not over: the old
// pod keeps its ports and volumes while it ends, and affinity and spread count other pods. It is zero for a pod with none of those.
func PredecessorWait(pod *corev1.Pod) time.Duration {
	hasClaim := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
	if !hasClaim && !RequiresPods(pod.Spec.Affinity) && !MustSpread(pod) && !HasHostPort(pod) {
		return 0
	}
	const day = 24 * 60 * 60 // A longer grace period might overflow.
	return time.Duration(min(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0), day))*time.Second + retryTime
}

// MustSpread says whether a topology spread constraint may keep the pod off a node.
func MustSpread(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
}

// HasHostPort says whether some container takes a port of its node.
func HasHostPort(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
	})
}
