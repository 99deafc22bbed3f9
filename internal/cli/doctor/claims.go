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

// claims is what is kept of the cluster's ResourceClaims.
type claims struct {
	// created leaves out those that are being deleted.
	created        map[types.NamespacedName]time.Time
	foreignDevices []foreignDevice
}

// foreignDevice is one that a claim has from another driver than the one examined.
type foreignDevice struct {
	claim string
	resourceapi.DeviceRequestAllocationResult
}

func readClaims(ctx context.Context, client kubernetes.Interface, driver string) (claims, error) {
	kept := claims{created: map[types.NamespacedName]time.Time{}}
	err := snapshot.Each(ctx, client.ResourceV1().ResourceClaims(metav1.NamespaceAll).List, metav1.ListOptions{}, func(claim *resourceapi.ResourceClaim) {
		kept.add(claim, driver)
	})
	return kept, err
}

func (c *claims) add(claim *resourceapi.ResourceClaim, driver string) {
	name := types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}
	if claim.DeletionTimestamp == nil {
		c.created[name] = claim.CreationTimestamp.Time
	}
	if claim.Status.Allocation == nil {
		return
	}
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.Driver != driver {
			c.foreignDevices = append(c.foreignDevices, foreignDevice{name.String(), result})
		}
	}
}

// awaitsClaim says that a pod lacks a claim, or did until lately. A scheduler does not queue such a pod.
func (c *cluster) awaitsClaim(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.ResourceClaims, func(entry corev1.PodResourceClaim) bool {
		name, _, err := resourceclaim.Name(pod, &entry)
		if name == nil {
			return err != nil
		}
		made, exists := c.claims.value.created[types.NamespacedName{Namespace: pod.Namespace, Name: *name}]
		return !exists || c.now.Sub(made) <= firstVerdict
	})
}
