package sizes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/nodepools"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

// scaleUpDelay, at ten years, has Cluster Autoscaler add no node for a pod but the one that Kerf asks for.
const scaleUpDelay, tenYears = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay", "87600h"

// HandleUnsized is for the GPU pods that have no size. They change only where there are
// node pools, and are never refused, since they run as they are.
func (t *Translator) HandleUnsized(ctx context.Context, request admission.Request) admission.Response {
	if len(t.nodePools(ctx)) > 0 {
		if response := t.Handle(ctx, request); response.Allowed {
			return response
		}
	}
	return admission.Allowed("")
}

func (t *Translator) nodePools(ctx context.Context) []v1alpha1.GPUNodePool {
	var pools v1alpha1.GPUNodePoolList
	_ = t.Client.List(ctx, &pools, client.UnsafeDisableDeepCopy) // The cache fails only as the program ends.
	return pools.Items
}

// addNodePools counts the GPUs that could be added. It also has extended resources become
// claims: Karpenter would wait for a node to list them, and Cluster Autoscaler does not count them.
func (t *Translator) addNodePools(ctx context.Context, c *sizing.Cluster) error {
	pools := t.nodePools(ctx)
	if len(pools) == 0 {
		return nil
	}
	for i := range pools {
		offerings, _ := nodepools.GPUsOf(&pools[i]) // The pool's status says why it has none.
		for _, offering := range offerings {
			c.AddModel(offering.GPU.ProductName, offering.GPU.MemoryBytes)
		}
	}
	classes, err := nodepools.ReadClasses(ctx, t.Client)
	c.Counted = sizing.CountedBy(classes)
	return err
}

// holdScaleUp keeps Cluster Autoscaler from choosing a second node for a GPU pod, in a group of its own choice.
func (t *Translator) holdScaleUp(ctx context.Context, pod *corev1.Pod, namespace string) {
	_, chosen := pod.Annotations[scaleUpDelay]
	if !chosen && slices.ContainsFunc(t.nodePools(ctx), func(p v1alpha1.GPUNodePool) bool { return p.Spec.Autoscaler == v1alpha1.ClusterAutoscaler }) &&
		slices.ContainsFunc(pod.Spec.ResourceClaims, func(entry corev1.PodResourceClaim) bool { return t.isForGPUs(ctx, namespace, entry) }) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, scaleUpDelay, tenYears)
	}
}

func (t *Translator) isForGPUs(ctx context.Context, namespace string, entry corev1.PodResourceClaim) bool {
	var (
		template resourceapi.ResourceClaimTemplate
		claim    resourceapi.ResourceClaim
		err      error
	)
	switch {
	case sizing.IsOurs(entry):
		return true
	case entry.ResourceClaimTemplateName != nil:
		err = t.Server.Get(ctx, client.ObjectKey{Namespace: namespace, Name: *entry.ResourceClaimTemplateName}, &template)
		claim.Spec = template.Spec.Spec
	case entry.ResourceClaimName != nil:
		err = t.Server.Get(ctx, client.ObjectKey{Namespace: namespace, Name: *entry.ResourceClaimName}, &claim)
	}
	classes, listErr := nodepools.ReadClasses(ctx, t.Client)
	return err == nil && listErr == nil && nodepools.AsksForGPUs(claim.Spec.Devices, classes, t.Driver)
}
