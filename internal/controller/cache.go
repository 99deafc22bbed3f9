package controller

import (
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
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
			labels := o.Labels
			o.ObjectMeta = identity(o.ObjectMeta)
			o.Labels = labels
		case *v1alpha1.GPUNode:
			o.ObjectMeta, o.Status = identity(o.ObjectMeta), v1alpha1.GPUNodeStatus{
				GPUs: hardware(o.Status.GPUs), Unservable: o.Status.Unservable, Plugin: v1alpha1.PluginStatus{Certificate: o.Status.Plugin.Certificate},
			}
		case *corev1.Pod:
			*o = corev1.Pod{ObjectMeta: identity(o.ObjectMeta), Spec: corev1.PodSpec{ResourceClaims: o.Spec.ResourceClaims}, Status: corev1.PodStatus{
				Conditions: o.Status.Conditions, ResourceClaimStatuses: o.Status.ResourceClaimStatuses, ExtendedResourceClaimStatus: o.Status.ExtendedResourceClaimStatus,
			}}
		case *resourceapi.ResourceClaim:
			*o = resourceapi.ResourceClaim{
				ObjectMeta: identity(o.ObjectMeta),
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
