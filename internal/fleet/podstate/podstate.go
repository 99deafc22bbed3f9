// Package podstate says whether a pod or node is ready, whether a pod has ended, and what it names,
// for the plugin, the controller and the command line. Kubernetes keeps its own
// functions for this in a module that is not meant to be imported.
package podstate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
)

// Condition is empty if the pod has none of that type.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// Ready says that the pod serves, and is not being deleted.
func Ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// Ended says that none of the pod's containers will run again.
func Ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsPod says whether a claim's consumer is a pod, and not a group or another kind of object.
func IsPod(consumer resourceapi.ResourceClaimConsumerReference) bool {
	return consumer.APIGroup == "" && consumer.Resource == "pods"
}

// NodeReady is false for nil.
func NodeReady(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// ClaimNames also says whether all of the pod's claims have been made.
func ClaimNames(pod *corev1.Pod) (names []string, complete bool) {
	complete = true
	for _, podClaim := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &podClaim)
		if complete = complete && err == nil; name != nil {
			names = append(names, *name)
		}
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		names = append(names, extended.ResourceClaimName)
	}
	return names, complete
}

// RequiresPods says that a pod must be beside others, or apart from them.
func RequiresPods(a *corev1.Affinity) bool {
	return a != nil && (a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAntiAffinity != nil && len(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0)
}
