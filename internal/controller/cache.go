package controller

import (
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/nodepools"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
)

// cacheOptions keeps only what the controller reads, so that its memory does
// not follow the size of other people's objects. A cached GPUNode must therefore
// be patched, and never updated. Of the pods, it has only those without a node.
func cacheOptions(driver string) cache.Options {
	unscheduled := map[client.Object]cache.ByObject{&corev1.Pod{}: {
		Field: fields.SelectorFromSet(fields.Set{"spec.nodeName": "", "status.phase": string(corev1.PodPending)}),
	}}
	return cache.Options{ByObject: unscheduled, DefaultTransform: func(object any) (any, error) {
		switch o := object.(type) {
		case *metav1.PartialObjectMetadata:
			kept := identity(o.ObjectMeta)
			kept.Labels, kept.Annotations, kept.CreationTimestamp, kept.DeletionTimestamp = o.Labels, nodepools.Marks(o.Annotations), o.CreationTimestamp, o.DeletionTimestamp
			o.ObjectMeta = kept
		case *v1alpha1.GPUNode:
			o.ObjectMeta, o.Status = identity(o.ObjectMeta), v1alpha1.GPUNodeStatus{
				GPUs: hardware(o.Status.GPUs), Unservable: o.Status.Unservable, Plugin: v1alpha1.PluginStatus{Certificate: o.Status.Plugin.Certificate},
				Conditions: readiness(o.Status.Conditions), Failures: o.Status.Failures,
			}
		case *corev1.Pod:
			kept := identity(o.ObjectMeta)
			kept.DeletionTimestamp = o.DeletionTimestamp
			*o = corev1.Pod{ObjectMeta: kept, Spec: corev1.PodSpec{ResourceClaims: o.Spec.ResourceClaims}, Status: corev1.PodStatus{
				Conditions: o.Status.Conditions, ResourceClaimStatuses: o.Status.ResourceClaimStatuses, ExtendedResourceClaimStatus: o.Status.ExtendedResourceClaimStatus,
				NominatedNodeName: o.Status.NominatedNodeName,
			}}
		case *resourceapi.ResourceClaim:
			kept := identity(o.ObjectMeta)
			if closed, ok := o.Annotations[leaving.ClosedAnnotation]; ok {
				kept.Annotations = map[string]string{leaving.ClosedAnnotation: closed}
			}
			*o = resourceapi.ResourceClaim{
				ObjectMeta: kept,
				Status:     resourceapi.ResourceClaimStatus{Allocation: heldAllocation(driver, o)},
			}
		}
		return object, nil
	}}
}

func identity(m metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion}
}

// hardware leaves out all that changes as claims come and go.
func hardware(gpus []v1alpha1.GPUStatus) []v1alpha1.GPUStatus {
	kept := make([]v1alpha1.GPUStatus, len(gpus))
	for i, g := range gpus {
		kept[i] = v1alpha1.GPUStatus{Name: g.Name, UUID: g.UUID, Attributes: g.Attributes, Memory: g.Memory, Profiles: g.Profiles}
	}
	return kept
}

// readiness keeps a node's condition Ready while it is true.
func readiness(conditions []metav1.Condition) []metav1.Condition {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.NodeReady); ready != nil && ready.Status == metav1.ConditionTrue {
		return []metav1.Condition{{Type: ready.Type, Status: ready.Status, LastTransitionTime: ready.LastTransitionTime}}
	}
	return nil
}

// heldAllocation is the part of a claim's allocation that holds devices of the driver, or nil.
func heldAllocation(driver string, claim *resourceapi.ResourceClaim) *resourceapi.AllocationResult {
	var held []resourceapi.DeviceRequestAllocationResult
	for _, r := range fleet.HeldOf(driver, claim) {
		held = append(held, resourceapi.DeviceRequestAllocationResult{Driver: r.Driver, Pool: r.Pool, Device: r.Device, ShareID: r.ShareID, ConsumedCapacity: r.ConsumedCapacity})
	}
	if len(held) == 0 {
		return nil
	}
	return &resourceapi.AllocationResult{
		Devices:             resourceapi.DeviceAllocationResult{Results: held},
		AllocationTimestamp: claim.Status.Allocation.AllocationTimestamp,
	}
}

// nodeMetadata is an empty Node, of which only the metadata is ever fetched.
func nodeMetadata() *metav1.PartialObjectMetadata {
	node := &metav1.PartialObjectMetadata{}
	node.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Node"))
	return node
}
