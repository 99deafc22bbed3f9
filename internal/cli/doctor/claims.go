package doctor

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
)

// claimDates say when each ResourceClaim was made. One that is being deleted is left out.
type claimDates map[types.NamespacedName]time.Time

// readClaims reads nothing unless the claims could excuse a scheduler's silence.
func (c *cluster) readClaims(ctx context.Context, client kubernetes.Interface) {
	if !slices.ContainsFunc(c.unbound.value, func(pod *corev1.Pod) bool { return c.isUnjudged(pod) && len(pod.Spec.ResourceClaims) > 0 }) {
		return
	}
	c.claims.value = claimDates{}
	c.claims.err = snapshot.Each(ctx, client.ResourceV1().ResourceClaims(metav1.NamespaceAll).List, metav1.ListOptions{}, func(claim *resourceapi.ResourceClaim) {
		if claim.DeletionTimestamp == nil {
			c.claims.value[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim.CreationTimestamp.Time
		}
	})
}

// awaitsClaim says that a pod lacks a claim, or did until lately. A scheduler does not queue such a pod.
func (c *cluster) awaitsClaim(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.ResourceClaims, func(entry corev1.PodResourceClaim) bool {
		name, _, err := resourceclaim.Name(pod, &entry)
		if name == nil {
			return err != nil
		}
		made, exists := c.claims.value[types.NamespacedName{Namespace: pod.Namespace, Name: *name}]
		return !exists || c.now.Sub(made) <= firstVerdict
	})
}
